//===- BlockGraph.cpp - What may move in a block --------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Comm/Schedule/BlockGraph.h"
#include "Analysis/NcclForms.h"
#include "Analysis/TrainingStep.h"
#include "Analysis/Trips.h"
#include "Builders/Tensors.h"
#include "meshwright/Dialect/RaggedOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace mlir::mw;

/// Whether `op` sends data whose size is known.
static bool canLaunch(CollectiveOpInterface op) {
  return getTensorType(op->getResult(0)).hasStaticShape() &&
         getTraffic(op, MeshOp::lookup(op, op.getMeshAttr()));
}

static BlockNode::Kind classify(Operation *op) {
  if (isa<LoopLikeOpInterface>(op) || getWork(op).flops > 0)
    return BlockNode::Heavy;
  if (sendsData(op) || isa<RaggedAllToAllOp>(op))
    return canLaunch(cast<CollectiveOpInterface>(op)) ? BlockNode::Collective
                                                      : BlockNode::Fixed;
  // A gradient may join its total at any time before the trip ends.
  if (isa<CollectiveOpInterface, tensor::EmptyOp>(op) || getRunningTotal(op) ||
      getMovement(op).reads <= Movement::Reads::AtMostOnce)
    return BlockNode::Glue;
  // Constants and index arithmetic, which the ops above may need.
  bool isScalar =
      op->getNumResults() == 1 && op->getNumRegions() == 0 &&
      llvm::none_of(op->getOperandTypes(), llvm::IsaPred<ShapedType>) &&
      !isa<ShapedType>(op->getResult(0).getType());
  return isScalar && isPure(op) ? BlockNode::Glue : BlockNode::Fixed;
}

/// The barrier from which only glue and gathers lead to `gather`, or null.
static BarrierOp findBarrierBefore(AllGatherOp gather) {
  Operation *op = gather.getInput().getDefiningOp();
  while (op && op->getNumOperands() > 0 &&
         (isa<AllGatherOp>(op) || classify(op) == BlockNode::Glue))
    op = op->getOperand(0).getDefiningOp();
  return dyn_cast_or_null<BarrierOp>(op);
}

void BlockGraph::findGatherBarriers(Block &block) {
  for (AllGatherOp gather : block.getOps<AllGatherOp>()) {
    BarrierOp barrier = findBarrierBefore(gather);
    if (!barrier)
      continue;
    regatherBytes =
        std::max(regatherBytes, getTensorBytes(gather.getInput().getType()) +
                                    getTensorBytes(gather.getType()));
    if (barrier->getBlock() == &block && barrier->getNumResults() == 2 &&
        barrier->getResult(1).use_empty())
      gatherBarriers.insert(barrier);
  }
}

/// For one run of `op`, apart from collectives.
static double getComputeSeconds(Operation *op, KernelTimes &kernels) {
  double seconds = kernels.getSeconds(op);
  if (isa<RegionBranchOpInterface>(op))
    for (Region &region : op->getRegions())
      for (Operation &nested : region.getOps())
        seconds += getTripCount(op) * getComputeSeconds(&nested, kernels);
  return seconds;
}

void BlockGraph::findDeadlines(const meshwright::CostModel &costs) {
  double seconds = 0;
  for (BlockNode &node : nodes) {
    node.deadline = numHeavy;
    node.dueSeconds = seconds;
    numHeavy += node.kind == BlockNode::Heavy;
    seconds += node.seconds;
  }
  for (BlockNode &node : llvm::reverse(nodes)) {
    if (node.isFixed())
      continue;
    std::tie(node.deadline, node.dueSeconds) = std::pair(numHeavy, seconds);
    for (unsigned number : node.users) {
      const BlockNode &user = nodes[number];
      double due = user.dueSeconds;
      if (user.kind == BlockNode::Collective)
        due -= costs.estimateSeconds(user.traffic->kind, user.traffic->axes,
                                     user.traffic->bytesSent);
      node.deadline = std::min(node.deadline, user.deadline);
      node.dueSeconds = std::min(node.dueSeconds, due);
      node.feedsCollective |=
          user.kind == BlockNode::Collective || user.feedsCollective;
    }
  }
}

/// The op at which the forward pass ends, if that is in `block`.
static Operation *findForwardEndIn(Block &block) {
  auto function = block.getParent()->getParentOfType<FunctionOpInterface>();
  Operation *end = function ? findForwardEnd(function) : nullptr;
  return end && end->getBlock() == &block ? end : nullptr;
}

BlockGraph::BlockGraph(Block &block, function_ref<bool(Operation *)> mayLaunch,
                       const meshwright::CostModel &costs,
                       KernelTimes &kernels) {
  findGatherBarriers(block);
  Operation *forwardEnd =
      gatherBarriers.empty() ? nullptr : findForwardEndIn(block);

  DenseMap<Operation *, unsigned> indices;
  for (Operation &op : block) {
    unsigned index = nodes.size();
    indices[&op] = index;
    BlockNode &node = nodes.emplace_back(BlockNode{&op, classify(&op)});
    node.seconds = getComputeSeconds(&op, kernels);
    if (node.kind == BlockNode::Collective && !mayLaunch(&op))
      node.kind = BlockNode::Fixed;
    if (node.kind == BlockNode::Collective)
      node.traffic = getTraffic(
          &op,
          MeshOp::lookup(&op, cast<CollectiveOpInterface>(op).getMeshAttr()));

    auto dependOn = [&](Operation *producer) {
      auto from = indices.find(producer);
      if (from == indices.end())
        return;
      SmallVectorImpl<unsigned> &users = nodes[from->second].users;
      if (!users.empty() && users.back() == index)
        return;
      users.push_back(index);
      node.producers.push_back(from->second);
    };
    if (gatherBarriers.contains(&op)) {
      node.kind = BlockNode::Glue;
      dependOn(op.getOperand(0).getDefiningOp());
      // An engine may run the two passes in calls of their own.
      dependOn(forwardEnd);
      continue;
    }
    op.walk([&](Operation *user) {
      for (Value operand : user->getOperands())
        dependOn(operand.getDefiningOp());
    });
  }
  findDeadlines(costs);
}
