//===- BlockGraph.cpp - What may move in a block --------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Comm/Schedule/BlockGraph.h"
#include "Analysis/NcclForms.h"
#include "Analysis/OpCosts.h"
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
  if (isa<CollectiveOpInterface, tensor::EmptyOp>(op) ||
      getMovement(op).reads <= Movement::Reads::AtMostOnce)
    return BlockNode::Glue;
  // Constants and index arithmetic, which the ops above may need.
  bool isScalar =
      op->getNumResults() == 1 && op->getNumRegions() == 0 &&
      llvm::none_of(op->getOperandTypes(), llvm::IsaPred<ShapedType>) &&
      !isa<ShapedType>(op->getResult(0).getType());
  return isScalar && isPure(op) ? BlockNode::Glue : BlockNode::Fixed;
}

/// Whether only glue lies between a barrier and the input of `gather`.
static bool isBehindBarrier(AllGatherOp gather) {
  Operation *op = gather.getInput().getDefiningOp();
  while (op && op->getNumOperands() > 0 && classify(op) == BlockNode::Glue)
    op = op->getOperand(0).getDefiningOp();
  return isa_and_nonnull<BarrierOp>(op);
}

BlockGraph::BlockGraph(Block &block,
                       function_ref<bool(Operation *)> mayLaunch) {
  DenseSet<Value> recomputedFrom;
  for (BarrierOp barrier : block.getOps<BarrierOp>())
    recomputedFrom.insert_range(barrier.getInputs());
  for (AllGatherOp gather : block.getOps<AllGatherOp>())
    if (isBehindBarrier(gather))
      regatherBytes =
          std::max(regatherBytes, getTensorBytes(gather.getInput().getType()) +
                                      getTensorBytes(gather.getType()));

  DenseMap<Operation *, unsigned> indices;
  for (Operation &op : block) {
    unsigned index = nodes.size();
    indices[&op] = index;
    BlockNode &node = nodes.emplace_back(BlockNode{&op, classify(&op)});
    if (node.kind == BlockNode::Collective && !mayLaunch(&op))
      node.kind = BlockNode::Fixed;
    op.walk([&](Operation *user) {
      for (Value operand : user->getOperands()) {
        node.isPinned |= recomputedFrom.contains(operand);
        Operation *producer = operand.getDefiningOp();
        if (!producer || producer->getBlock() != &block)
          continue;
        unsigned from = indices.at(producer);
        SmallVectorImpl<unsigned> &users = nodes[from].users;
        if (!users.empty() && users.back() == index)
          continue;
        users.push_back(index);
        node.producers.push_back(from);
      }
    });
    node.deadline = numHeavy;
    numHeavy += node.kind == BlockNode::Heavy;
  }

  for (BlockNode &node : llvm::reverse(nodes)) {
    if (node.isFixed())
      continue;
    node.deadline = numHeavy;
    for (unsigned user : node.users)
      node.deadline = std::min(node.deadline, nodes[user].deadline);
  }
}
