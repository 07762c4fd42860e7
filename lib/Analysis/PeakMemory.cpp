//===- PeakMemory.cpp - Live tensors on one device ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/PeakMemory.h"
#include "Analysis/OpCosts.h"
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
  if (auto destinationStyle = dyn_cast<DestinationStyleOpInterface>(op))
    return destinationStyle.getTiedOpOperand(result);
  return nullptr;
}

namespace {

/// The buffers that one block defines. Those from outside are counted there.
class BlockMemory {
public:
  /// The block may overwrite its arguments, unless it is a function's.
  explicit BlockMemory(Block &block);

  /// Returns the most that the block's own buffers take at once.
  double findPeak(function_ref<void(Operation *, double)> visit = nullptr);

private:
  struct Buffer {
    /// Zero if the block's parent has paid for it.
    double bytes = 0;
    bool isWritable = true;
    Operation *lastUser = nullptr;
  };

  Value getRoot(Value value) const { return roots.lookup_or(value, value); }
  bool takeOverInit(OpResult result);

  Block &block;
  /// For each view, the value that owns the memory.
  DenseMap<Value, Value> roots;
  DenseMap<Value, Buffer> buffers;
};

} // namespace

BlockMemory::BlockMemory(Block &block) : block(block) {
  for (BlockArgument argument : block.getArguments())
    buffers[argument].isWritable =
        !isa<FunctionOpInterface>(block.getParentOp());
  for (Operation &op : block) {
    op.walk([&](Operation *user) {
      for (Value operand : user->getOperands())
        if (isa<TensorType>(operand.getType()))
          if (auto it = buffers.find(getRoot(operand)); it != buffers.end())
            it->second.lastUser = &op;
    });
    // An empty tensor takes memory only from the op that fills it.
    if (isa<tensor::EmptyOp>(op))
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
      it->second.lastUser != result.getOwner() ||
      getTensorBytes(root.getType()) != getTensorBytes(result.getType()))
    return false;
  // Two results may name one init, and only the first can have it.
  it->second.isWritable = false;
  buffers.at(result).bytes = std::exchange(it->second.bytes, 0);
  return true;
}

double BlockMemory::findPeak(function_ref<void(Operation *, double)> visit) {
  DenseMap<Operation *, SmallVector<Buffer *, 2>> dying;
  for (Buffer &buffer : llvm::make_second_range(buffers))
    if (buffer.lastUser)
      dying[buffer.lastUser].push_back(&buffer);

  double live = 0, peak = 0;
  for (Operation &op : block) {
    double made = 0;
    for (OpResult result : op.getResults()) {
      if (!buffers.contains(result) || takeOverInit(result))
        continue;
      buffers.at(result).bytes = getTensorBytes(result.getType());
      made += buffers.at(result).bytes;
    }

    double inside = 0;
    if (!isa<DestinationStyleOpInterface>(op) || isa<LoopLikeOpInterface>(op))
      for (Region &region : op.getRegions())
        for (Block &nested : region)
          inside = std::max(inside, BlockMemory(nested).findPeak());
    // A loop carries its results throughout; a branch makes them inside.
    double during =
        live + getWork(&op).scratchBytes +
        (isa<LoopLikeOpInterface>(op) ? made + inside : std::max(made, inside));
    peak = std::max(peak, during);
    if (visit)
      visit(&op, during);

    live += made;
    for (Buffer *buffer : dying.lookup(&op))
      live -= buffer->bytes;
  }
  return peak;
}

MemoryUse mw::estimateMemory(FunctionOpInterface function) {
  MemoryUse use;
  StepSettings settings = StepSettings::get(function);
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes())) {
    use.argumentBytes += getTensorBytes(type);
    if (!function.getArgAttr(index, MWDialect::paramAttrName))
      continue;
    use.parameterBytes += getTensorBytes(type);
    if (isTrained(function, index))
      use.stateBytes += settings.getStateBytes(type);
  }
  for (Block &block : function.getFunctionBody()) {
    BlockMemory(block).findPeak([&](Operation *op, double bytes) {
      bytes += use.argumentBytes + use.stateBytes;
      use.bytesDuring[op] = bytes;
      if (!use.peakOp || bytes > use.peakBytes)
        std::tie(use.peakOp, use.peakBytes) = std::pair(op, bytes);
    });
  }
  return use;
}
