//===- Rules.h - Sharding rules for upstream dialects -----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_RULES_RULES_H
#define MESHWRIGHT_RULES_RULES_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace mlir::mw {

/// Attaches the sharding interfaces to ops of the arith, builtin, complex,
/// linalg, math, scf, tensor and tosa dialects, as each is loaded.
void registerShardingRules(DialectRegistry &registry);

} // namespace mlir::mw

#endif // MESHWRIGHT_RULES_RULES_H
