//===- Contractions.cpp - Matrix products ---------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Rules/StableHlo/Family.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::hlo;

namespace {
/// The dimensions of one operand, by what becomes of them.
struct Side {
  SmallVector<int64_t> batch, contracted;
};
} // namespace

static Side getSide(Operation *op, StringRef side) {
  if (is(op, "dot"))
    return {{}, {side == "lhs" ? getRank(op->getOperand(0)) - 1 : 0}};
  auto get = [&](StringRef field) {
    return getIntegers(op, "dot_dimension_numbers", (side + field).str());
  };
  return {get("_batching_dimensions"), get("_contracting_dimensions")};
}

static LogicalResult describeDot(Operation *op, Description &rule) {
  std::array<Side, 2> sides = {getSide(op, "lhs"), getSide(op, "rhs")};
  std::array<SmallVector<int64_t>, 2> free;
  for (auto [side, own, operand] : llvm::zip(sides, free, op->getOperands())) {
    auto paired = llvm::to_vector(
        llvm::concat<const int64_t>(side.batch, side.contracted));
    if (!areDimensions(paired, getRank(operand)))
      return failure();
    own = getOtherDims(paired, getRank(operand));
  }
  auto &[lhs, rhs] = sides;
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  if (lhs.batch.size() != rhs.batch.size() ||
      lhs.contracted.size() != rhs.contracted.size() ||
      shape.size() != lhs.batch.size() + free[0].size() + free[1].size())
    return failure();

  rule.getResult() = rule.addFactors(shape);
  const DimRule *next = rule.getResult().begin();
  for (auto [left, right] : llvm::zip_equal(lhs.batch, rhs.batch))
    rule.getOperand(0)[left] = rule.getOperand(1)[right] = *next++;
  for (auto [operand, dims] : llvm::enumerate(free))
    for (int64_t dim : dims)
      rule.getOperand(operand)[dim] = *next++;
  rule.flops = 2 * getVolume(shape);
  for (auto [left, right] : llvm::zip_equal(lhs.contracted, rhs.contracted)) {
    int64_t extent = getShape(op->getOperand(0))[left];
    rule.getOperand(0)[left] = rule.getOperand(1)[right] =
        rule.addFactor(extent, FactorKind::Reduced);
    rule.flops *= static_cast<double>(extent);
  }
  return success();
}

/// Both sides are masked, since zero times infinity is NaN.
static void localizeDot(LocalOp &local) {
  for (unsigned operand : {0, 1})
    local.maskReduced(operand, [&] {
      return local.builder.zero(
          getElementTypeOrSelf(local.op->getOperand(operand)));
    });
}

void hlo::addContractions(OpKinds &kinds) {
  kinds["stablehlo.dot_general"] =
      kinds["stablehlo.dot"] = {describeDot, localizeDot, /*minOperands=*/2};
}
