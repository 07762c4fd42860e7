//===- Math.cpp - Gradients of the math dialect ---------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Where a function has a kink, the derivative there is the one JAX takes.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Math/IR/Math.h"
#include "Gradients/Formula.h"

#include <numbers>

using namespace mlir;
using namespace mlir::mw;
using arith::CmpFPredicate;
using P = const Partial &;

static void attachExponentials(MLIRContext &context) {
  using std::numbers::ln10, std::numbers::ln2;
  attachFormula<math::ExpOp>(context, [](P p) { return p.dy * p.y(); });
  attachFormula<math::Exp2Op>(context, [](P p) { return p.dy * p.y() * ln2; });
  attachFormula<math::ExpM1Op>(context, [](P p) { return p.dy * (p.y() + 1); });
  attachFormula<math::LogOp>(context, [](P p) { return p.dy / p.x(); });
  attachFormula<math::Log1pOp>(context, [](P p) { return p.dy / (p.x() + 1); });
  attachFormula<math::Log2Op>(context,
                              [](P p) { return p.dy / (p.x() * ln2); });
  attachFormula<math::Log10Op>(context,
                               [](P p) { return p.dy / (p.x() * ln10); });
}

static Formula deriveErf(P p) {
  Formula gaussian = (-p.x().squared()).apply<math::ExpOp>();
  return p.dy * gaussian * (2 * std::numbers::inv_sqrtpi);
}

static void attachPowers(MLIRContext &context) {
  attachFormula<math::SqrtOp>(context, [](P p) { return p.dy / (p.y() * 2); });
  attachFormula<math::RsqrtOp>(
      context, [](P p) { return p.dy * (p.y() / p.x()) * -0.5; });
  attachFormula<math::CbrtOp>(context,
                              [](P p) { return p.dy / (p.y().squared() * 3); });
  // The selects keep 0^0 and 0^y from multiplying zero by infinity.
  attachFormula<math::PowFOp>(context, [](P p) {
    Formula base = p.operand(0), zero = p.dy.constant(0);
    if (p.index == 1)
      return base.equals(zero).select(zero,
                                      p.dy * p.y() * base.apply<math::LogOp>());
    Formula power = p.operand(1);
    return power.equals(zero).select(
        zero, p.dy * power * base.apply<math::PowFOp>(power - 1));
  });
  attachFormula<math::FPowIOp>(context, [](P p) {
    Formula power = p.operand(1), zero = p.dy.constant(0);
    Formula factor = power.castTo(p.getType());
    Formula lower = power.apply<arith::SubIOp>(power.constant(1));
    return factor.equals(zero).select(
        zero, p.dy * factor * p.x().apply<math::FPowIOp>(lower));
  });
}

static void attachTrigonometry(MLIRContext &context) {
  attachFormula<math::SinOp>(
      context, [](P p) { return p.dy * p.x().apply<math::CosOp>(); });
  attachFormula<math::CosOp>(
      context, [](P p) { return -p.dy * p.x().apply<math::SinOp>(); });
  attachFormula<math::TanOp>(context,
                             [](P p) { return p.dy * (p.y().squared() + 1); });
  attachFormula<math::AsinOp>(context, [](P p) {
    return p.dy * (1 - p.x().squared()).apply<math::RsqrtOp>();
  });
  attachFormula<math::AcosOp>(context, [](P p) {
    return -p.dy * (1 - p.x().squared()).apply<math::RsqrtOp>();
  });
  attachFormula<math::AtanOp>(context,
                              [](P p) { return p.dy / (p.x().squared() + 1); });
  attachFormula<math::Atan2Op>(context, [](P p) {
    Formula slope = p.dy * p.other() / (p.x().squared() + p.other().squared());
    return p.index == 0 ? slope : -slope;
  });
}

static void attachHyperbolics(MLIRContext &context) {
  attachFormula<math::SinhOp>(
      context, [](P p) { return p.dy * p.x().apply<math::CoshOp>(); });
  attachFormula<math::CoshOp>(
      context, [](P p) { return p.dy * p.x().apply<math::SinhOp>(); });
  attachFormula<math::TanhOp>(context,
                              [](P p) { return p.dy * (1 - p.y().squared()); });
  attachFormula<math::AsinhOp>(context, [](P p) {
    return p.dy * (p.x().squared() + 1).apply<math::RsqrtOp>();
  });
  attachFormula<math::AcoshOp>(context, [](P p) {
    return p.dy * (p.x().squared() - 1).apply<math::RsqrtOp>();
  });
  attachFormula<math::AtanhOp>(
      context, [](P p) { return p.dy / (1 - p.x().squared()); });
}

static void attachPiecewise(MLIRContext &context) {
  attachZeroGradient<math::CeilOp, math::FloorOp, math::RoundOp,
                     math::RoundEvenOp, math::TruncOp>(context);
  attachFormula<math::AbsFOp>(context, [](P p) {
    Formula isPositive = p.x().compare(CmpFPredicate::OGE, p.dy.constant(0));
    return isPositive.select(p.dy, -p.dy);
  });
  attachFormula<math::CopySignOp>(context, [](P p) {
    if (p.index == 1)
      return p.dy.constant(0);
    return p.x().equals(p.y()).select(p.dy, -p.dy);
  });
  // A bound gets the cotangent unless the value lies strictly inside it.
  attachFormula<math::ClampFOp>(context, [](P p) {
    Formula value = p.operand(0);
    if (p.index != 0)
      return value
          .compare(p.index == 1 ? CmpFPredicate::OLE : CmpFPredicate::OGE,
                   p.x())
          .select(p.dy);
    Formula isAbove = value.compare(CmpFPredicate::OGT, p.operand(1));
    Formula isBelow = value.compare(CmpFPredicate::OLT, p.operand(2));
    return isAbove.apply<arith::AndIOp>(isBelow).select(p.dy);
  });
}

void mw::attachMathGradients(MLIRContext &context) {
  attachExponentials(context);
  attachPowers(context);
  attachTrigonometry(context);
  attachHyperbolics(context);
  attachPiecewise(context);
  attachFormula<math::ErfOp>(context, [](P p) { return deriveErf(p); });
  attachFormula<math::ErfcOp>(context, [](P p) { return -deriveErf(p); });
  attachFormula<math::FmaOp>(
      context, [](P p) { return p.index == 2 ? p.dy : p.dy * p.other(); });
}
