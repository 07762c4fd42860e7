//===- Formula.h - Derivatives of scalar ops --------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Lets the derivative of a scalar op be written as a textbook would.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_GRADIENTS_FORMULA_H
#define MESHWRIGHT_LIB_GRADIENTS_FORMULA_H

#include "Gradients/Models.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::mw {

/// A scalar whose operators build ops.
class Formula {
public:
  Formula(OpBuilder &builder, Location loc, Value value)
      : builder(&builder), loc(loc), value(value) {}

  operator Value() const { return value; }

  /// A constant of this formula's type.
  Formula constant(double number) const;

  /// The result of `OpT` with this formula as its first operand.
  template <typename OpT, typename... Rest>
  Formula apply(Rest... rest) const {
    return {*builder, loc, OpT::create(*builder, loc, value, Value(rest)...)};
  }

  /// The result of the cast `OpT` to `type`.
  template <typename OpT>
  Formula convert(Type type) const {
    return {*builder, loc, OpT::create(*builder, loc, type, value)};
  }

  /// This float or signed integer as a float of `type`.
  Formula castTo(Type type) const;

  Formula compare(arith::CmpFPredicate predicate, Formula other) const;
  Formula equals(Formula other) const {
    return compare(arith::CmpFPredicate::OEQ, other);
  }
  Formula equals(double number) const { return equals(constant(number)); }

  /// For a condition: `ifTrue` where it holds, else `ifFalse` or zero.
  Formula select(Formula ifTrue, Formula ifFalse) const {
    return apply<arith::SelectOp>(ifTrue, ifFalse);
  }
  Formula select(Formula ifTrue) const {
    return select(ifTrue, ifTrue.constant(0));
  }

  Formula squared() const { return *this * *this; }
  Formula operator-() const { return apply<arith::NegFOp>(); }
  Formula operator+(Formula rhs) const { return apply<arith::AddFOp>(rhs); }
  Formula operator-(Formula rhs) const { return apply<arith::SubFOp>(rhs); }
  Formula operator*(Formula rhs) const { return apply<arith::MulFOp>(rhs); }
  Formula operator/(Formula rhs) const { return apply<arith::DivFOp>(rhs); }
  Formula operator+(double rhs) const { return *this + constant(rhs); }
  Formula operator-(double rhs) const { return *this - constant(rhs); }
  Formula operator*(double rhs) const { return *this * constant(rhs); }
  friend Formula operator-(double lhs, Formula rhs) {
    return rhs.constant(lhs) - rhs;
  }

private:
  OpBuilder *builder;
  Location loc;
  Value value;
};

/// One operand of a scalar op, whose cotangent is wanted. The backward pass
/// keeps or recomputes only the primals that are asked for.
struct Partial {
  ReverseSweep &sweep;
  Operation *op;
  unsigned index;
  /// The cotangent of the result.
  Formula dy;

  Formula operand(unsigned number) const {
    return getPrimal(op->getOperand(number));
  }
  Formula x() const { return operand(index); }
  /// The other one of the first two operands.
  Formula other() const { return operand(1 - index); }
  Formula y() const { return getPrimal(op->getResult(0)); }
  Type getType() const { return op->getOperand(index).getType(); }

  Formula getPrimal(Value value) const {
    return {sweep.getBuilder(), op->getLoc(), sweep.getPrimal(value)};
  }
};

using PartialFn = Formula (*)(const Partial &);

/// Applies `partial` to each active operand of `op`.
LogicalResult buildPartials(Operation *op, ReverseSweep &sweep,
                            PartialFn partial);

namespace detail {
template <typename PartialT>
LogicalResult buildPartialsBy(Operation *op, ReverseSweep &sweep) {
  return buildPartials(op, sweep, PartialT());
}
} // namespace detail

/// Gives scalar ops the derivative that a lambda without captures computes.
template <typename... OpTs, typename PartialT>
void attachFormula(MLIRContext &context, PartialT) {
  (attachGradient<OpTs, detail::buildPartialsBy<PartialT>>(context), ...);
}

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_GRADIENTS_FORMULA_H
