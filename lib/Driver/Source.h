//===- Source.h - Reading IR files ------------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_DRIVER_SOURCE_H
#define MESHWRIGHT_LIB_DRIVER_SOURCE_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::mw {

/// Reads an IR file, or standard input for "-", as MLIR's parser wants it: a
/// byte-order mark is removed and UTF-16 text becomes UTF-8.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> readSource(StringRef path);

/// Parses `source` in a context of its own, whose diagnostics quote it, and
/// hands the module to `use` unless it is invalid.
void withModule(std::unique_ptr<llvm::MemoryBuffer> source,
                function_ref<void(ModuleOp)> use);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_DRIVER_SOURCE_H
