//===- Linearity.cpp - Ops that can work on a pending sum -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Rules/Linearity.h"
#include "Builders/Tensors.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

namespace {
/// How a value depends on the terms of the pending sum.
enum class Dependence : uint8_t {
  Zero,
  FiniteConstant,
  Independent,
  Linear,
  Other
};
} // namespace

/// Every float tensor that is no constant is taken as a term.
static Dependence classifyInput(Value value) {
  if (!getElementTypeOrSelf(value).isFloat())
    return Dependence::Independent;
  auto splat = dyn_cast_or_null<FloatAttr>(getSplatValue(value));
  if (!splat)
    return isa<TensorType>(value.getType()) ? Dependence::Linear
                                            : Dependence::Independent;
  if (splat.getValue().isZero())
    return Dependence::Zero;
  return splat.getValue().isFinite() ? Dependence::FiniteConstant
                                     : Dependence::Independent;
}

static Dependence classifyResult(Operation *op, ArrayRef<Dependence> in) {
  auto isTerm = [](Dependence value) {
    return value == Dependence::Linear || value == Dependence::Zero;
  };
  auto matches = [&](Dependence lhs, Dependence rhs) {
    return in[0] == lhs && in[1] == rhs;
  };
  if (op->getNumRegions() > 0 || llvm::is_contained(in, Dependence::Other))
    return Dependence::Other;
  if (op->hasTrait<OpTrait::ConstantLike>())
    return classifyInput(op->getResult(0));
  if (!llvm::is_contained(in, Dependence::Linear))
    return Dependence::Independent;

  bool isLinear = false;
  if (isa<arith::AddFOp, arith::SubFOp, arith::NegFOp, arith::ExtFOp>(op))
    isLinear = llvm::all_of(in, isTerm);
  else if (isa<arith::SelectOp>(op))
    isLinear = llvm::all_of(in.drop_front(), isTerm);
  else if (isa<arith::MulFOp, arith::DivFOp>(op))
    isLinear = matches(Dependence::Linear, Dependence::FiniteConstant) ||
               (isa<arith::MulFOp>(op) &&
                matches(Dependence::FiniteConstant, Dependence::Linear));
  return isLinear ? Dependence::Linear : Dependence::Other;
}

static bool isLinearBody(linalg::LinalgOp op, ArrayRef<Dependence> operands) {
  llvm::SmallDenseMap<Value, Dependence, 8> known;
  for (auto [argument, dependence] :
       llvm::zip_equal(op.getBlock()->getArguments(), operands))
    known[argument] = dependence;
  auto lookUp = [&](Value value) {
    if (auto found = known.find(value); found != known.end())
      return found->second;
    return isa<ShapedType>(value.getType()) ? Dependence::Other
                                            : classifyInput(value);
  };
  for (Operation &nested : op.getBlock()->without_terminator()) {
    Dependence dependence = classifyResult(
        &nested, llvm::map_to_vector<3>(nested.getOperands(), lookUp));
    if (dependence == Dependence::Other)
      return false;
    for (Value result : nested.getResults())
      known[result] = dependence;
  }
  return llvm::all_of(
      op.getBlock()->getTerminator()->getOperands(),
      [&](Value yielded) { return lookUp(yielded) == Dependence::Linear; });
}

void mw::addLinearFactorToMove(ShardingRule &rule) {
  if (getElementTypeOrSelf(rule.operands.front().use->get()).isFloat())
    rule.addLinearFactor(
        llvm::to_vector(llvm::seq<unsigned>(rule.operands.size())));
}

void mw::addLinearFactorIfAny(ShardingRule &rule, Operation *op) {
  SmallVector<Dependence, 4> operands =
      llvm::map_to_vector<4>(op->getOperands(), classifyInput);
  SmallVector<unsigned, 2> terms;
  for (auto [index, dependence] : llvm::enumerate(operands))
    if (dependence == Dependence::Linear &&
        rule.operands[index].role == OperandRole::Read)
      terms.push_back(index);
  if (terms.empty())
    return;
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (structured ? isLinearBody(structured, operands)
                 : classifyResult(op, operands) == Dependence::Linear)
    rule.addLinearFactor(terms);
}
