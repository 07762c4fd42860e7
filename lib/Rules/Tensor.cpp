//===- Tensor.cpp - Rules for tensor ops that keep all elements -----------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "Builders/DynamicBlocks.h"
#include "Builders/Tensors.h"
#include "Dialect/SizeHints.h"
#include "Rules/Linearity.h"
#include "Rules/Models.h"

using namespace mlir;
using namespace mlir::mw;

/// The rule of a reshape, as the dimensions of its expanded and collapsed side.
static std::pair<DimRules, DimRules> mapReassociation(
    Operation *op, ShardingRule &rule, ArrayRef<int64_t> expandedShape,
    ArrayRef<int64_t> collapsedShape, ArrayRef<ReassociationIndices> groups) {
  DimRules expanded(expandedShape.size()), collapsed(collapsedShape.size());
  for (auto [group, collapsedDim, extent] :
       llvm::zip_equal(groups, collapsed, collapsedShape)) {
    if (ShapedType::isDynamic(extent) && !hasSizeHints(op))
      continue;
    // Dimensions of size one get no factor, which lets the only other one of a
    // group be split unevenly.
    for (int64_t dim : group) {
      if (expandedShape[dim] == 1 && !(extent == 1 && dim == group.back()))
        continue;
      unsigned factor = rule.addFactor(expandedShape[dim]);
      allowDynamicSplit(op, rule.factors[factor]);
      expanded[dim] = DimRule(factor);
      collapsedDim.factors.push_back(factor);
    }
  }
  return {expanded, collapsed};
}

namespace {

struct ExpandModel : RuleModel<ExpandModel, tensor::ExpandShapeOp> {
  FailureOr<ShardingRule> getShardingRule(Operation *op) const {
    auto expand = cast<tensor::ExpandShapeOp>(op);
    ShardingRule rule;
    auto [result, source] = mapReassociation(
        op, rule, expand.getResultType().getShape(),
        expand.getSrcType().getShape(), expand.getReassociationIndices());
    rule.operands.push_back({&expand.getSrcMutable(), source});
    rule.results.push_back({result});
    addLinearFactorToMove(rule);
    return rule;
  }

  void localize(Operation *op, RewriterBase &rewriter,
                const OpPartition &partition) const {
    auto expand = cast<tensor::ExpandShapeOp>(op);
    partition.retypeResults(rewriter, op);
    divideDynamicSizes(rewriter, expand.getOutputShapeMutable(),
                       expand.getStaticOutputShape(),
                       getResultLayout(partition));
    SmallVector<int64_t> shape(expand.getStaticOutputShape());
    for (auto [dim, dimRule] :
         llvm::enumerate(partition.getRule().results[0].dims))
      if (partition.isSplit(dimRule) && ShapedType::isStatic(shape[dim]))
        shape[dim] = expand.getResultType().getDimSize(dim);
    rewriter.modifyOpInPlace(op, [&] { expand.setStaticOutputShape(shape); });
  }
};

struct CollapseModel : RuleModel<CollapseModel, tensor::CollapseShapeOp> {
  FailureOr<ShardingRule> getShardingRule(Operation *op) const {
    auto collapse = cast<tensor::CollapseShapeOp>(op);
    ShardingRule rule;
    auto [source, result] =
        mapReassociation(op, rule, collapse.getSrcType().getShape(),
                         collapse.getResultType().getShape(),
                         collapse.getReassociationIndices());
    rule.operands.push_back({&collapse.getSrcMutable(), source});
    rule.results.push_back({result});
    addLinearFactorToMove(rule);
    return rule;
  }
};

/// A size does not depend on how the tensor is split.
struct DimModel : RuleModel<DimModel, tensor::DimOp> {
  FailureOr<ShardingRule> getShardingRule(Operation *op) const {
    auto query = cast<tensor::DimOp>(op);
    ShardingRule rule = ShardingRule::getWhole(op);
    std::optional<int64_t> index = query.getConstantIndex();
    if (rule.operands.empty() || !index || *index < 0 ||
        *index >= getTensorType(query.getSource()).getRank())
      return rule;
    rule.operands[0].dims =
        rule.addFactors(getTensorType(query.getSource()).getShape());
    rule.operands[0].role = OperandRole::Ignored;
    for (Factor &factor : rule.factors)
      allowDynamicSplit(op, factor);
    // The plan has not seen this op, so it must not complete a pending sum.
    if (hasSizeHints(op))
      addLinearFactorToMove(rule);
    return rule;
  }

  void localize(Operation *op, RewriterBase &rewriter,
                const OpPartition &partition) const {
    unsigned dim = *cast<tensor::DimOp>(op).getConstantIndex();
    if (!partition.isSplit(dim))
      return;
    int64_t size = partition.getRule().factors[dim].size;
    rewriter.replaceOp(op, ShapedType::isStatic(size)
                               ? buildIndex(rewriter, op->getLoc(), size)
                               : buildWholeExtent(rewriter, op->getLoc(),
                                                  op->getOperand(0), dim,
                                                  partition.getNumBlocks(dim)));
  }
};

} // namespace

void mw::registerTensorRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, tensor::TensorDialect *) {
    tensor::ExpandShapeOp::attachInterface<ExpandModel>(*context);
    tensor::CollapseShapeOp::attachInterface<CollapseModel>(*context);
    tensor::DimOp::attachInterface<DimModel>(*context);
    ElementwiseModel::attachTo<tensor::BitcastOp, tensor::CastOp,
                               tensor::EmptyOp, tensor::SplatOp>(context);
    WholeModel::attachTo<tensor::ExtractOp, tensor::FromElementsOp,
                         tensor::InsertOp, tensor::RankOp>(context);
  });
}
