//===- Scatter.cpp - The sharding rule of mw.scatter ----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/Tensors.h"
#include "Dialect/Combiners.h"
#include "Rules/Models.h"
#include "meshwright/Dialect/ScatterOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

/// `indices` as positions in this device's block of `factor`. Those of other
/// blocks fall out of range, and are dropped.
static Value buildLocalIndices(OpBuilder &builder, Location loc, Value indices,
                               const OpPartition &partition, unsigned factor) {
  // In too narrow a type, an index could wrap round into the block.
  Type type = getElementTypeOrSelf(indices);
  if (!llvm::isIntN(type.getIntOrFloatBitWidth(),
                    partition.getRule().factors[factor].size))
    type = builder.getI64Type();
  Value offset = arith::IndexCastOp::create(
      builder, loc, type, buildBlockOffset(builder, loc, partition, factor));
  return buildMap(builder, loc, type, indices,
                  [&](OpBuilder &body, ValueRange index) {
                    Value global = convertScalarToDtype(
                        body, loc, index[0], type, /*isUnsignedCast=*/false);
                    return arith::SubIOp::create(body, loc, global, offset);
                  });
}

namespace {
struct ScatterModel : RuleModel<ScatterModel, ScatterOp> {
  FailureOr<ShardingRule> getShardingRule(Operation *op) const;
  void localize(Operation *op, RewriterBase &rewriter,
                const OpPartition &partition) const;
};
} // namespace

FailureOr<ShardingRule> ScatterModel::getShardingRule(Operation *op) const {
  auto scatter = cast<ScatterOp>(op);
  std::optional<Combiner> combiner = scatter.getCombiner();
  ShardingRule rule;
  DimRules updates, dest, indices;
  for (auto [dim, extent] :
       llvm::enumerate(scatter.getUpdates().getType().getShape())) {
    FactorKind kind = combiner ? FactorKind::Reduced : FactorKind::Unsplittable;
    if (llvm::is_contained(scatter.getDestDims(), static_cast<int64_t>(dim)))
      kind = FactorKind::Parallel;
    updates.push_back(rule.addFactor(extent, kind));
  }
  for (auto [dim, extent] : llvm::zip_equal(
           scatter.getDestDims(), scatter.getDest().getType().getShape()))
    dest.push_back(dim == ScatterOp::indexed ? DimRule(rule.addFactor(extent))
                                             : updates[dim]);
  for (int64_t dim : scatter.getIndexDims())
    indices.push_back(updates[dim]);

  rule.operands.push_back({&scatter.getUpdatesMutable(), updates});
  rule.operands.push_back({&scatter.getDestMutable(), dest});
  rule.results.push_back({dest, combiner.value_or(Combiner::Sum)});
  if (combiner) {
    Attribute start = getSplatValue(scatter.getDest());
    rule.operands.back().role = start && canCombineRepeatedly(*combiner, start)
                                    ? OperandRole::Ignored
                                    : OperandRole::Accumulator;
    rule.operands.back().combiner = *combiner;
  }
  for (OpOperand &use : scatter.getIndicesMutable())
    rule.operands.push_back({&use, indices});
  return rule;
}

void ScatterModel::localize(Operation *op, RewriterBase &rewriter,
                            const OpPartition &partition) const {
  auto scatter = cast<ScatterOp>(op);
  const ShardingRule &rule = partition.getRule();
  Location loc = op->getLoc();
  rewriter.startOpModification(op);
  OpOperand *indices = scatter.getIndicesMutable().begin();
  for (auto [dim, dimRule] :
       llvm::zip_equal(scatter.getDestDims(), rule.results.front().dims)) {
    if (dim != ScatterOp::indexed)
      continue;
    if (partition.isSplit(dimRule))
      indices->set(buildLocalIndices(rewriter, loc, indices->get(), partition,
                                     dimRule.factors.front()));
    ++indices;
  }

  // Padding may be sent anywhere, so it must change nothing there.
  SmallVector<PaddedDim> padded =
      buildPaddedDims(rewriter, loc, partition, rule.operands.front().dims);
  llvm::erase_if(padded, [&](const PaddedDim &padding) {
    return rule.factors[padding.dim].kind == FactorKind::Parallel;
  });
  if (!padded.empty())
    scatter.getUpdatesMutable().set(maskPadding(
        rewriter, loc, scatter.getUpdates(), padded,
        buildNeutralElement(rewriter, loc, rule.results.front().combiner,
                            getElementTypeOrSelf(scatter.getType()))));
  rewriter.finalizeOpModification(op);
  partition.retypeResults(rewriter, op);
}

void mw::registerScatterRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, MWDialect *) {
    ScatterOp::attachInterface<ScatterModel>(*context);
  });
}
