//===- Reshards.cpp - From a plan to collectives --------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Partition/Reshards.h"
#include "meshwright/Dialect/Annotations.h"

using namespace mlir;
using namespace mlir::mw;
using meshwright::CollectiveKind;

static Value buildStep(OpBuilder &builder, Location loc, MeshOp mesh,
                       Value input, RankedTensorType globalType,
                       const meshwright::ReshardStep &step) {
  Type type = getLocalType(globalType, step.target);
  auto finish = [&](auto op) -> Value {
    op.setTransitionAttr(TransitionAttr::get(
        builder.getContext(), globalType.getShape(),
        mesh.getShardingAttr(step.source), mesh.getShardingAttr(step.target)));
    return op;
  };
  switch (step.kind) {
  case CollectiveKind::AllReduce:
    return finish(AllReduceOp::create(builder, loc, input, mesh, step.axes,
                                      step.source.combiner));
  case CollectiveKind::AllGather:
    return finish(
        AllGatherOp::create(builder, loc, type, input, mesh, step.concatAxes));
  case CollectiveKind::ReduceScatter:
    return finish(ReduceScatterOp::create(
        builder, loc, type, input, mesh, step.splitAxes, step.source.combiner));
  case CollectiveKind::AllToAll:
    return finish(AllToAllOp::create(builder, loc, type, input, mesh,
                                     step.concatAxes, step.splitAxes));
  case CollectiveKind::Permute:
    return finish(PermuteOp::create(builder, loc, input, mesh, step.axes,
                                    step.targetAxes));
  case CollectiveKind::LocalSlice:
    return finish(
        LocalSliceOp::create(builder, loc, type, input, mesh, step.splitAxes));
  case CollectiveKind::MakePending:
    return finish(MakePendingOp::create(builder, loc, input, mesh, step.axes,
                                        step.target.combiner));
  case CollectiveKind::Broadcast:
    break;
  }
  llvm_unreachable("no layout is held by one device alone");
}

Value mw::buildReshard(OpBuilder &builder, Location loc, MeshOp mesh,
                       Value shard, RankedTensorType globalType,
                       const meshwright::ReshardPlan &plan) {
  for (const meshwright::ReshardStep &step : plan)
    shard = buildStep(builder, loc, mesh, shard, globalType, step);
  return shard;
}
