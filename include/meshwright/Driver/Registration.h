//===- Registration.h - Everything that a tool needs ------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DRIVER_REGISTRATION_H
#define MESHWRIGHT_DRIVER_REGISTRATION_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace mlir::mw {

/// Registers the `mw` dialect and Meshwright's models for upstream dialects.
void registerMeshwright(DialectRegistry &registry);

/// Registers Meshwright's passes and pipelines by name.
void registerMeshwrightPasses();

/// `registerMeshwright`, and all of upstream's dialects and extensions.
void registerWithUpstream(DialectRegistry &registry);

} // namespace mlir::mw

#endif // MESHWRIGHT_DRIVER_REGISTRATION_H
