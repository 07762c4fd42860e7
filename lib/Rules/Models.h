//===- Models.h - What the rules of several dialects share ------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RULES_MODELS_H
#define MESHWRIGHT_LIB_RULES_MODELS_H

#include "Builders/Padding.h"
#include "meshwright/Dialect/ShardingInterfaces.h"

namespace mlir::mw {

void registerArithRules(DialectRegistry &registry);
void registerCosts(DialectRegistry &registry);
void registerGradientOpRules(DialectRegistry &registry);
void registerLinalgRules(DialectRegistry &registry);
void registerManualRules(DialectRegistry &registry);
void registerScatterRules(DialectRegistry &registry);
void registerSCFRules(DialectRegistry &registry);
void registerTensorRules(DialectRegistry &registry);
void registerTensorSliceRules(DialectRegistry &registry);
void registerTosaRules(DialectRegistry &registry);

/// The base of a model for one op.
template <typename Model, typename Op>
using RuleModel = ShardingRuleOpInterface::ExternalModel<Model, Op>;

/// The base of a model that serves many ops, and is instantiated once for all.
template <typename Model>
struct SharedRuleModel : ShardingRuleOpInterface::FallbackModel<Model> {
  void localize(Operation *op, RewriterBase &rewriter,
                const OpPartition &partition) const {
    partition.retypeResults(rewriter, op);
  }

  template <typename... Ops>
  static void attachTo(MLIRContext *context) {
    (OperationName(Ops::getOperationName(), context)
         .template attachInterface<Model>(),
     ...);
  }

  static void attachIf(Dialect *dialect,
                       function_ref<bool(OperationName)> isWanted) {
    for (RegisteredOperationName name :
         dialect->getContext()->getRegisteredOperations())
      if (&name.getDialect() == dialect && isWanted(name))
        name.attachInterface<Model>();
  }
};

/// For ops that work element by element, with implicit broadcasts.
struct ElementwiseModel : SharedRuleModel<ElementwiseModel> {
  FailureOr<ShardingRule> getShardingRule(Operation *op) const;
  void localize(Operation *op, RewriterBase &rewriter,
                const OpPartition &partition) const;
};

/// For constants. Only a splat is made in parts; others are sliced afterwards.
struct ConstantModel : SharedRuleModel<ConstantModel> {
  FailureOr<ShardingRule> getShardingRule(Operation *op) const;
  void localize(Operation *op, RewriterBase &rewriter,
                const OpPartition &partition) const;
};

/// For ops that need whole tensors by their nature, and so deserve no remark.
struct WholeModel : SharedRuleModel<WholeModel> {
  FailureOr<ShardingRule> getShardingRule(Operation *op) const {
    return ShardingRule::getWhole(op);
  }
};

template <typename Model, typename Op>
using ControlFlowModel =
    ShardedControlFlowOpInterface::ExternalModel<Model, Op>;

/// For ops whose results are whatever one of their regions yields.
template <typename Op>
struct YieldModel : ControlFlowModel<YieldModel<Op>, Op> {
  SmallVector<DataFlowEdge> getDataFlowEdges(Operation *op) const {
    SmallVector<DataFlowEdge> edges;
    for (Value result : op->getResults())
      edges.push_back({{}, {result}});
    for (Region &region : op->getRegions())
      for (Block &block : region)
        if (block.hasNoSuccessors())
          for (auto [edge, yielded] :
               llvm::zip_equal(edges, block.back().getOpOperands()))
            edge.sources.push_back(&yielded);
    return edges;
  }
};

/// Makes `factor` parallel if it is dynamic and `op` lies in a function with
/// size hints. The op must then localize it without knowing its size.
void allowDynamicSplit(Operation *op, Factor &factor);

/// Whether `op` divides integers, and so may trap on what padding holds. A
/// power does if its exponent is negative.
bool isIntegerDivision(Operation *op);

/// The combiner under which the one device that holds an element can pass it
/// to the others, if `elementType` has one.
std::optional<Combiner> getLookupCombiner(Type elementType);

/// What the other devices contribute then.
Value buildLookupMiss(OpBuilder &builder, Location loc, Type elementType);

/// The layout of the op's first result.
Layout getResultLayout(const OpPartition &partition);

/// Where this device's part of `range` starts, along the axes of `factor`.
Value buildRangeStart(OpBuilder &builder, Location loc,
                      const OpPartition &partition, unsigned factor,
                      const DeviceRange &range);

/// Where this device's block of `factor` starts.
Value buildBlockOffset(OpBuilder &builder, Location loc,
                       const OpPartition &partition, unsigned factor);

/// Those of `dims` whose only factor is padded.
SmallVector<PaddedDim> buildPaddedDims(OpBuilder &builder, Location loc,
                                       const OpPartition &partition,
                                       ArrayRef<DimRule> dims);

/// Records the padded ones among the first `numLoops` factors on the local op.
void setValidExtents(Operation *op, const OpPartition &partition,
                     unsigned numLoops);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_RULES_MODELS_H
