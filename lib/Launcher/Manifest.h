//===- Manifest.h - The folder of a compiled program ------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_LAUNCHER_MANIFEST_H
#define MESHWRIGHT_LIB_LAUNCHER_MANIFEST_H

#include "Launcher/Program.h"

namespace meshwright::execution {

constexpr std::string_view manifestName = "manifest.json";

/// A program's library exports these beside its entry point: the names of the
/// runtime functions that it calls, up to a null, and a slot for each address.
constexpr std::string_view importNamesSymbol = "mw_import_names";
constexpr std::string_view importsSymbol = "mw_imports";

/// Describes `bundle`, whose libraries are in `folder` already.
Status writeManifest(const std::string &folder, const Bundle &bundle);

/// Whether `folder` has a manifest, in any version or state.
bool hasManifest(const std::string &folder);

/// Returns the bundle without its code. Fails if the manifest or a library has
/// changed since it was written.
Result<Bundle> readManifest(const std::string &folder);

/// Sets the entry points. For CUDA, the back end must have been loaded.
Status loadCode(const std::string &folder, Bundle &bundle);

} // namespace meshwright::execution

#endif // MESHWRIGHT_LIB_LAUNCHER_MANIFEST_H
