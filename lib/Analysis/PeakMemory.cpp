//===- PeakMemory.cpp - Live tensors on one device ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/PeakMemory.h"
#include "Analysis/KernelTimes.h"
#include "Analysis/OpCosts.h"
#include "Analysis/Pipelines.h"
#include "Analysis/TrainingStep.h"
#include "Dialect/StepSettings.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace mlir::mw;

/// The operand that `result` may overwrite, or null.
static OpOperand *getInit(OpResult result) {
  Operation *op = result.getOwner();
  if (auto loop = dyn_cast<LoopLikeOpInterface>(op))
    return loop.getTiedLoopInit(result);
  if (isa<PipelineOp>(op))
    return &op->getOpOperand(result.getResultNumber());
  if (auto destinationStyle = dyn_cast<DestinationStyleOpInterface>(op))
    return destinationStyle.getTiedOpOperand(result);
  return nullptr;
}

namespace {

using Visitor = function_ref<void(Operation *, const BytesByKind &)>;

/// The buffers that one block defines. Those from outside are counted there.
class BlockMemory {
public:
  /// The block may overwrite its arguments, unless it is a function's.
  BlockMemory(Block &block, function_ref<MemoryKind(Value)> classify);

  /// Returns the most that is live at once, beside `live` from outside.
  BytesByKind findPeak(BytesByKind live, Visitor visit);

private:
  struct Buffer {
    /// Zero if the block's parent has paid for it.
    double bytes = 0;
    MemoryKind kind = MemoryKind::Activations;
    bool isWritable = true;
    Operation *lastUser = nullptr;
  };

  Value getRoot(Value value) const { return roots.lookup_or(value, value); }
  bool takeOverInit(OpResult result);

  Block &block;
  function_ref<MemoryKind(Value)> classify;
  Kernels kernels;
  /// For each view, the value that owns the memory.
  DenseMap<Value, Value> roots;
  DenseMap<Value, Buffer> buffers;
};

} // namespace

BlockMemory::BlockMemory(Block &block, function_ref<MemoryKind(Value)> classify)
    : block(block), classify(classify), kernels(block) {
  auto function = dyn_cast<FunctionOpInterface>(block.getParentOp());
  for (BlockArgument argument : block.getArguments())
    buffers[argument].isWritable =
        !function ||
        (block.isEntryBlock() &&
         function.getArgAttr(argument.getArgNumber(), totalAttrName));
  for (Operation &op : block) {
    Operation *reader = kernels.getLastReader(&op);
    op.walk([&](Operation *user) {
      for (Value operand : user->getOperands()) {
        auto it = isa<TensorType>(operand.getType())
                      ? buffers.find(getRoot(operand))
                      : buffers.end();
        if (it == buffers.end())
          continue;
        if (Operation *&last = it->second.lastUser;
            !last || last->isBeforeInBlock(reader))
          last = reader;
      }
    });
    // An empty tensor takes memory only from the op that fills it.
    if (isa<tensor::EmptyOp>(op) || !kernels.isStored(&op))
      continue;
    for (OpResult result : op.getResults()) {
      if (Value viewed = getViewed(result))
        roots.insert({result, getRoot(viewed)});
      else if (isa<TensorType>(result.getType()))
        buffers[result].lastUser = &op;
    }
  }
}

bool BlockMemory::takeOverInit(OpResult result) {
  OpOperand *init = getInit(result);
  if (!init)
    return false;
  Value root = getRoot(init->get());
  auto it = buffers.find(root);
  if (it == buffers.end() || !it->second.isWritable ||
      it->second.lastUser != kernels.getLastReader(result.getOwner()) ||
      getTensorBytes(root.getType()) != getTensorBytes(result.getType()))
    return false;
  // Two results may name one init, and only the first can have it.
  it->second.isWritable = false;
  buffers.at(result).bytes = std::exchange(it->second.bytes, 0);
  buffers.at(result).kind = it->second.kind;
  return true;
}

BytesByKind BlockMemory::findPeak(BytesByKind live, Visitor visit) {
  DenseMap<Operation *, SmallVector<Buffer *, 2>> dying;
  for (Buffer &buffer : llvm::make_second_range(buffers))
    if (buffer.lastUser)
      dying[buffer.lastUser].push_back(&buffer);
  auto raise = [](BytesByKind &most, const BytesByKind &other) {
    if (other.getTotal() > most.getTotal())
      most = other;
  };

  BytesByKind peak = live;
  for (Operation &op : block) {
    BytesByKind before = live;
    for (OpResult result : op.getResults()) {
      if (!buffers.contains(result) || takeOverInit(result))
        continue;
      Buffer &buffer = buffers.at(result);
      buffer.bytes = getTensorBytes(result.getType());
      if (classify)
        buffer.kind = classify(result);
      live[buffer.kind] += buffer.bytes;
    }

    // A loop carries its results throughout; a branch makes them inside.
    BytesByKind during = live;
    bool isLoop = isa<LoopLikeOpInterface>(op);
    if (auto pipeline = dyn_cast<PipelineOp>(op))
      during[MemoryKind::Activations] += getBytesInFlight(pipeline);
    else if (isLoop || !isa<DestinationStyleOpInterface>(op))
      for (Region &region : op.getRegions())
        for (Block &nested : region)
          raise(during, BlockMemory(nested, classify)
                            .findPeak(isLoop ? live : before, visit));
    during[MemoryKind::Buffers] += kernels.getScratchBytes(&op);
    raise(peak, during);
    visit(&op, during);

    for (Buffer *buffer : dying.lookup(&op))
      live[buffer->kind] -= buffer->bytes;
  }
  return peak;
}

MemoryUse mw::estimateMemory(FunctionOpInterface function,
                             function_ref<MemoryKind(Value)> classify) {
  MemoryUse use;
  if (DispatchOp dispatch = getDispatch(function)) {
    for (int64_t rank : llvm::seq(std::ssize(dispatch.getCallees())))
      if (MemoryUse own = estimateMemory(dispatch.getCallee(rank), classify);
          rank == 0 || own.peakBytes > use.peakBytes)
        use = std::move(own);
    return use;
  }
  BytesByKind held;
  StepSettings settings = StepSettings::get(function), unsummed = settings;
  unsummed.callerAccumulates = false;
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes())) {
    double bytes = getTensorBytes(type);
    use.argumentBytes += bytes;
    if (!function.getArgAttr(index, MWDialect::paramAttrName)) {
      held[MemoryKind::Activations] += bytes;
      continue;
    }
    use.parameterBytes += bytes;
    held[MemoryKind::Weights] += bytes;
    if (!isTrained(function, index))
      continue;
    use.stateBytes += settings.getStateBytes(type);
    held[MemoryKind::Optimizer] += unsummed.getStateBytes(type);
  }
  held[MemoryKind::Gradients] = use.stateBytes - held[MemoryKind::Optimizer];

  auto visit = [&](Operation *op, const BytesByKind &during) {
    double bytes = use.bytesDuring[op] = during.getTotal();
    if (op->getParentOp() == function && (!use.peakOp || bytes > use.peakBytes))
      std::tie(use.peakOp, use.peakBytes, use.atPeak) =
          std::tuple(op, bytes, during);
  };
  for (Block &block : function.getFunctionBody())
    BlockMemory(block, classify).findPeak(held, visit);
  return use;
}
