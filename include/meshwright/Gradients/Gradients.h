//===- Gradients.h - Gradient rules -----------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_GRADIENTS_GRADIENTS_H
#define MESHWRIGHT_GRADIENTS_GRADIENTS_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace mlir::mw {

/// Attaches `GradientOpInterface` to the ops of the arith, linalg, math, mw,
/// scf and tensor dialects.
void registerGradientRules(DialectRegistry &registry);

} // namespace mlir::mw

#endif // MESHWRIGHT_GRADIENTS_GRADIENTS_H
