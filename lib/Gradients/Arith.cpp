//===- Arith.cpp - Gradients of the arith dialect -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Gradients/Formula.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::mw;
using arith::CmpFPredicate;

/// The operand that `beats` the other gets the cotangent, and a tie halves it.
/// An operand beats a NaN, which is right for `maxnumf` and `minnumf`; the
/// other two then return NaN, which has no gradient to get wrong.
static Formula shareWithWinner(const Partial &p, CmpFPredicate beats) {
  Formula x = p.x(), other = p.other();
  Formula isNumber = x.equals(x);
  Formula wins = x.compare(beats, other).apply<arith::AndIOp>(isNumber);
  return wins.select(p.dy, x.equals(other).select(p.dy * 0.5));
}

void mw::attachArithGradients(MLIRContext &context) {
  using P = const Partial &;
  attachFormula<arith::AddFOp>(context, [](P p) { return p.dy; });
  attachFormula<arith::NegFOp>(context, [](P p) { return -p.dy; });
  attachFormula<arith::SubFOp>(context,
                               [](P p) { return p.index == 0 ? p.dy : -p.dy; });
  attachFormula<arith::MulFOp>(context, [](P p) { return p.dy * p.other(); });
  attachFormula<arith::DivFOp>(context, [](P p) {
    return (p.index == 0 ? p.dy : -p.dy * p.y()) / p.operand(1);
  });
  attachFormula<arith::RemFOp>(context, [](P p) {
    if (p.index == 0)
      return p.dy;
    return -p.dy * (p.operand(0) / p.x()).apply<math::TruncOp>();
  });
  attachFormula<arith::MaximumFOp, arith::MaxNumFOp>(
      context, [](P p) { return shareWithWinner(p, CmpFPredicate::UGT); });
  attachFormula<arith::MinimumFOp, arith::MinNumFOp>(
      context, [](P p) { return shareWithWinner(p, CmpFPredicate::ULT); });
  attachFormula<arith::ExtFOp, arith::TruncFOp>(
      context, [](P p) { return p.dy.castTo(p.getType()); });
  attachFormula<arith::SelectOp>(context, [](P p) {
    Formula zero = p.dy.constant(0);
    return p.index == 1 ? p.operand(0).select(p.dy, zero)
                        : p.operand(0).select(zero, p.dy);
  });
}
