//===- Linearity.h - Ops that can work on a pending sum ---------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Only floats count, and only finite constant multipliers: with an infinite
// one, terms of both signs would give NaN where their sum gives an infinity.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RULES_LINEARITY_H
#define MESHWRIGHT_LIB_RULES_LINEARITY_H

#include "meshwright/Dialect/ShardingRule.h"

namespace mlir::mw {

/// For an op that only moves the elements of its operands.
void addLinearFactorToMove(ShardingRule &rule);

/// For an elementwise or structured op, if its arithmetic is linear.
void addLinearFactorIfAny(ShardingRule &rule, Operation *op);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_RULES_LINEARITY_H
