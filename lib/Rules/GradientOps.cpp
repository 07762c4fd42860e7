//===- GradientOps.cpp - Sharding the ops that steer mw-grad --------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Rules/Models.h"

using namespace mlir;
using namespace mlir::mw;

namespace {

struct BarrierModel : ControlFlowModel<BarrierModel, BarrierOp> {
  SmallVector<DataFlowEdge> getDataFlowEdges(Operation *op) const {
    return llvm::map_to_vector(op->getResults(), [&](OpResult result) {
      return DataFlowEdge{{&op->getOpOperand(result.getResultNumber())},
                          {result}};
    });
  }
};

/// A cotangent is sharded like its primal, so the two share an edge.
struct CustomGradientModel
    : ControlFlowModel<CustomGradientModel, CustomGradientOp> {
  SmallVector<DataFlowEdge> getDataFlowEdges(Operation *op) const {
    auto custom = cast<CustomGradientOp>(op);
    Block &forward = custom.getForward().front();
    Block &backward = custom.getBackward().front();
    SmallVector<DataFlowEdge> edges;
    for (auto [index, result] : llvm::enumerate(op->getResults()))
      edges.push_back({{&forward.getTerminator()->getOpOperand(index)},
                       {result, backward.getArgument(index),
                        backward.getArgument(op->getNumResults() + index)}});
    for (auto [input, cotangent, argument] : llvm::zip_equal(
             op->getOpOperands(), backward.getTerminator()->getOpOperands(),
             forward.getArguments()))
      edges.push_back({{&input, &cotangent}, {argument}});
    return edges;
  }
};

} // namespace

void mw::registerGradientOpRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, MWDialect *) {
    ElementwiseModel::attachTo<StopGradientOp>(context);
    BarrierOp::attachInterface<BarrierModel>(*context);
    CustomGradientOp::attachInterface<CustomGradientModel>(*context);
    RecomputeOp::attachInterface<YieldModel<RecomputeOp>>(*context);
  });
}
