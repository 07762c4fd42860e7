//===- Combiners.h - Combiners as scalar arithmetic -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_DIALECT_COMBINERS_H
#define MESHWRIGHT_LIB_DIALECT_COMBINERS_H

#include "meshwright/Dialect/Dialect.h"
#include "mlir/IR/Builders.h"

namespace mlir::mw {

/// The combiner that the scalar op `op` computes, if it is one.
std::optional<Combiner> matchCombiner(Operation *op);

/// Combines two scalars of a signless, float or complex type.
Value buildCombine(OpBuilder &builder, Location loc, Combiner combiner,
                   Value lhs, Value rhs);

/// The integer or float that `combiner` ignores.
TypedAttr getNeutralElement(Combiner combiner, Type type);

/// The same as a constant, for complex types too.
Value buildNeutralElement(OpBuilder &builder, Location loc, Combiner combiner,
                          Type type);

/// Whether combining `value` in more than once changes nothing, so that every
/// device may start a reduction from it.
bool canCombineRepeatedly(Combiner combiner, Attribute value);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_DIALECT_COMBINERS_H
