//===- Arithmetic.cpp - What ops make of partial results ------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// After a fault, each function goes on with the facts that the author must have
// meant, so that one mistake gives one error. None of them makes an axis
// `unknown` for that purpose: in a loop that would hide the fault from the next
// iteration.
//
//===----------------------------------------------------------------------===//

#include "Builders/Scalars.h"
#include "Dialect/Combiners.h"
#include "Transforms/Partition/VerifySpmd/Checker.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::mw;

/// `contents` as the operand of something that is not linear in it.
Contents SpmdChecker::requireComplete(Operation *op, Contents contents,
                                      AxisSet along) {
  // Right programs compute with partial maxima and products: an online softmax,
  // their own gradients, and the encoding of floats as ordered integers.
  if (contents.combiner != Combiner::Sum && !isa<CollectiveOpInterface>(op))
    contents.unknown |= contents.pending & along;
  if (AxisSet pending = contents.getPending() & along)
    reportPendingUse(op, pending, contents.combiner);
  contents.complete |= contents.pending & along;
  contents.pending &= ~along;
  return contents;
}

/// `contents` as the operand of something that commutes with `combiner`.
Contents SpmdChecker::requireCombiner(Operation *op, Contents contents,
                                      Combiner combiner) {
  if (contents.combiner != combiner)
    contents = requireComplete(op, contents);
  contents.combiner = combiner;
  return contents;
}

/// Checks a value in which the elements of several have come together.
Contents SpmdChecker::settle(Operation *op, Contents contents) {
  AxisSet mixed = contents.getPending() & contents.complete;
  if (mixed && contents.combiner == Combiner::Sum)
    reportMixedSum(op, mixed);
  contents.complete &= ~contents.pending;
  return contents;
}

Contents SpmdChecker::combine(Operation *op, Combiner combiner, Contents lhs,
                              Contents rhs) {
  lhs = requireCombiner(op, lhs, combiner);
  lhs.join(requireCombiner(op, rhs, combiner));
  return settle(op, lhs);
}

/// The result of an op that is linear in each operand alone, as a product is,
/// or that picks from `lhs` as `rhs` says. It commutes with a reduction of one
/// operand if the other is the same for all terms.
Contents SpmdChecker::scale(Operation *op, Contents lhs, const Contents &rhs) {
  AxisSet clash =
      (lhs.pending & (rhs.varying | rhs.pending)) | (rhs.pending & lhs.varying);
  AxisSet complete = lhs.complete & rhs.complete;
  lhs.join(rhs);
  lhs.complete = complete;
  return requireComplete(op, lhs, clash);
}

Contents SpmdChecker::multiply(Operation *op, const Contents &lhs,
                               const Contents &rhs) {
  auto isPartialProduct = [](const Contents &contents) {
    return contents.pending && contents.combiner == Combiner::Product;
  };
  if (isPartialProduct(lhs) || isPartialProduct(rhs))
    return combine(op, Combiner::Product, lhs, rhs);
  return scale(op, requireCombiner(op, lhs, Combiner::Sum),
               requireCombiner(op, rhs, Combiner::Sum));
}

Contents SpmdChecker::computeArithmetic(Operation *op) {
  auto operand = [&](unsigned index) {
    return get(op->getOperand(index)).contents;
  };
  auto getSumOperand = [&](unsigned index) {
    return requireCombiner(op, operand(index), Combiner::Sum);
  };

  if (std::optional<Combiner> combiner = matchCombiner(op))
    return *combiner == Combiner::Product
               ? multiply(op, operand(0), operand(1))
               : combine(op, *combiner, operand(0), operand(1));
  if (isa<arith::SubFOp, arith::SubIOp, complex::CreateOp, complex::SubOp>(op))
    return combine(op, Combiner::Sum, operand(0), operand(1));
  if (isa<math::FmaOp>(op))
    return combine(op, Combiner::Sum, multiply(op, operand(0), operand(1)),
                   operand(2));
  if (isa<arith::DivFOp, complex::DivOp>(op))
    return scale(op, getSumOperand(0), requireComplete(op, operand(1)));
  if (isa<arith::NegFOp, complex::ConjOp, complex::ImOp, complex::NegOp,
          complex::ReOp>(op))
    return getSumOperand(0);
  if (isa<arith::SelectOp>(op)) {
    Contents either = operand(1);
    either.join(operand(2));
    return scale(op, settle(op, either), requireComplete(op, operand(0)));
  }
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return operand(0);
  if (isa<arith::ExtSIOp, arith::ExtUIOp, arith::IndexCastOp,
          arith::IndexCastUIOp, arith::SIToFPOp, arith::TruncIOp,
          arith::UIToFPOp, UnrealizedConversionCastOp>(op) &&
      op->getNumOperands() == 1)
    return getSumOperand(0);

  Contents result = getReplicated();
  for (unsigned index = 0; index < op->getNumOperands(); ++index)
    result.join(requireComplete(op, operand(index)));
  return result;
}

/// Whether `value` is zero, or the filling of padding, which nothing may read.
static bool isZeroOrUndefined(Attribute value) {
  if (auto parts = dyn_cast<ArrayAttr>(value))
    return llvm::all_of(parts, isZeroOrUndefined);
  return isa<TypedAttr>(value) &&
         (canCombineRepeatedly(Combiner::Sum, value) || isPoison(value));
}

/// Also takes ops such as `linalg.index`, which are the same on every device.
void SpmdChecker::visitConstant(Operation *op) {
  Attribute value;
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    value = constant.getValue();
  else
    matchPattern(op, m_Constant(&value));

  Splits dims;
  if (auto elements = dyn_cast_or_null<ElementsAttr>(value))
    if (!elements.isSplat())
      dims.assign(elements.getShapedType().getRank(), Split::along(0));
  define(op->getResult(0),
         value && isZeroOrUndefined(value) ? Contents() : getReplicated(),
         dims);
}
