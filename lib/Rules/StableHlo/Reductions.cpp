//===- Reductions.cpp - Reductions along whole dimensions -----------------===//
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

static LogicalResult describeReduce(Operation *op, Description &rule) {
  unsigned count = op->getNumResults();
  ArrayRef<int64_t> shape = getShape(op->getOperand(0));
  SmallVector<int64_t> reduced = getIntegers(op, "dimensions");
  if (op->getNumOperands() != 2 * count ||
      !areDimensions(reduced, std::ssize(shape)))
    return failure();
  std::optional<Combiner> combiner =
      matchSplitCombiner(op->getRegion(0), op->getOperands().back());

  DimRules input, kept;
  for (auto [dim, extent] : llvm::enumerate(shape)) {
    if (!llvm::is_contained(reduced, static_cast<int64_t>(dim)))
      input.push_back(kept.emplace_back(rule.addFactor(extent)));
    else if (combiner)
      input.push_back(rule.addFactor(extent, FactorKind::Reduced));
    else
      input.emplace_back();
  }
  for (unsigned index : llvm::seq(count))
    std::tie(rule.getOperand(index), rule.getResult(index)) =
        std::pair(input, kept);
  rule.combiner = combiner.value_or(Combiner::Sum);
  if (combiner == Combiner::Sum)
    rule.setLinear({0});
  return success();
}

static void localizeReduce(LocalOp &local) {
  local.maskReduced(0, [&] {
    return local.builder.neutral(local.getCombiner(),
                                 getElementTypeOrSelf(local.op->getOperand(0)));
  });
}

/// The statistics of a batch are taken inside these ops, so only the features
/// can be split. The other operands and results have one entry for each.
static LogicalResult describeBatchNorm(Operation *op, Description &rule) {
  std::optional<unsigned> feature =
      getDimension(op, "feature_index", op->getOperand(0));
  if (!feature)
    return failure();
  ArrayRef<int64_t> shape = getShape(op->getOperand(0));
  DimRules whole(shape.size());
  for (auto [dim, extent] : llvm::enumerate(shape))
    if (dim == *feature || is(op, "batch_norm_inference"))
      whole[dim] = rule.addFactor(extent);
  auto assign = [&](DimRules &dims) {
    dims = dims.size() == whole.size() ? whole : DimRules{whole[*feature]};
  };
  for (OperandRule &operand : rule.operands)
    assign(operand.dims);
  for (ResultRule &result : rule.results)
    assign(result.dims);
  return success();
}

void hlo::addReductions(OpKinds &kinds) {
  kinds["stablehlo.reduce"] = {describeReduce, localizeReduce,
                               /*minOperands=*/2, /*numRegions=*/1};
  for (StringRef name : {"grad", "inference", "training"})
    kinds[("stablehlo.batch_norm_" + name).str()] = {describeBatchNorm};
}
