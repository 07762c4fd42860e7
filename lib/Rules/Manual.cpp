//===- Manual.cpp - Rules for manual regions ------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Rules/Models.h"
#include "meshwright/Dialect/ManualOps.h"
#include "meshwright/Dialect/RaggedOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::mw;

namespace {
/// The factors are the dimensions of a block. Outside the region, the manual
/// axes come ahead of theirs.
template <typename OpT>
struct BoundaryModel : RuleModel<BoundaryModel<OpT>, OpT> {
  FailureOr<ShardingRule> getShardingRule(Operation *operation) const {
    constexpr bool enters = std::is_same_v<OpT, ToLocalOp>;
    auto op = cast<OpT>(operation);
    ShardingRule rule;
    DimRules inside = rule.addFactors(
        (enters ? op.getType() : op.getInput().getType()).getShape());
    DimRules outside = inside;
    for (auto [dim, factor, axes] :
         llvm::zip_equal(outside, rule.factors,
                         op.getParentOp().getMeshOp().resolve(op.getAxes()))) {
      dim.fixedAxes = mergeSubAxes(axes);
      // Padding lies at the end of the whole dimension, not of each block.
      factor.evenOnly = !axes.empty();
    }
    rule.operands.push_back({&op.getInputMutable(), enters ? outside : inside});
    rule.results.push_back({enters ? inside : outside});
    return rule;
  }
};

/// Other axes can split the dimensions that a collective leaves alone.
struct CollectiveModel : SharedRuleModel<CollectiveModel> {
  FailureOr<ShardingRule> getShardingRule(Operation *op) const {
    ShardingRule rule = ShardingRule::getWhole(op);
    ArrayRef<int64_t> shape =
        cast<ShapedType>(op->getOperand(0).getType()).getShape();
    llvm::SmallBitVector isMoved(shape.size());
    auto markMoved = [&](AxesPerDimAttr dims) {
      for (auto [dim, axes] : llvm::enumerate(dims.getDims()))
        if (!axes.getAxes().empty())
          isMoved.set(dim);
    };
    llvm::TypeSwitch<Operation *>(op)
        .Case<AllGatherOp, LocalSliceOp, ReduceScatterOp>(
            [&](auto resizing) { markMoved(resizing.getAxes()); })
        .Case([&](AllToAllOp swap) {
          markMoved(swap.getConcatAxes());
          markMoved(swap.getSplitAxes());
        })
        .Case([&](RaggedAllToAllOp) { isMoved.set(0, 2); });
    for (auto [dim, extent] : llvm::enumerate(shape))
      if (!isMoved.test(dim))
        rule.operands.front().dims[dim] = rule.addFactor(extent);
    rule.results.front().dims = rule.operands.front().dims;
    return rule;
  }
};
} // namespace

void mw::registerManualRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, MWDialect *) {
    ManualOp::attachInterface<YieldModel<ManualOp>>(*context);
    ToLocalOp::attachInterface<BoundaryModel<ToLocalOp>>(*context);
    ToGlobalOp::attachInterface<BoundaryModel<ToGlobalOp>>(*context);
    CollectiveModel::attachTo<AllGatherOp, AllReduceOp, AllToAllOp, BroadcastOp,
                              LocalSliceOp, PermuteOp, RaggedAllToAllOp,
                              ReduceScatterOp>(context);
  });
}
