//===- BufferizeStages.cpp - A pipeline on buffers ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/Buffers.h"
#include "Transforms/Stages/Passes.h"
#include "meshwright/Conversion/Passes.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::mw {
#define GEN_PASS_DEF_BUFFERIZESTAGES
#include "meshwright/Conversion/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::stages;
using bufferization::BufferizationDialect;

static Type getBufferType(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? MemRefType::get(tensor.getShape(), tensor.getElementType())
                : type;
}

/// These two leave a scalar as it is.
static Value toBuffer(OpBuilder &builder, Value value, bool isReadOnly) {
  if (!isa<RankedTensorType>(value.getType()))
    return value;
  return buildBufferOf(builder, value.getLoc(), value, isReadOnly);
}

static Value toTensor(OpBuilder &builder, Value value, bool isWritable) {
  auto buffer = dyn_cast<MemRefType>(value.getType());
  if (!buffer)
    return value;
  return bufferization::ToTensorOp::create(
      builder, value.getLoc(),
      RankedTensorType::get(buffer.getShape(), buffer.getElementType()), value,
      /*restrict=*/true, isWritable);
}

/// Makes `argument` a buffer, and returns what its users read in its place.
static Value convertArgument(BlockArgument argument, Type type,
                             bool isWritable) {
  auto builder = OpBuilder::atBlockBegin(argument.getOwner());
  Type old = argument.getType();
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(argument.getUses()));
  argument.setType(type);
  Value read =
      buildUnpacking(builder, toTensor(builder, argument, isWritable), old);
  for (OpOperand *use : uses)
    use->set(read);
  return read;
}

/// Replaces `pass` with one that writes to `totals`, instead of returning them.
static void bufferizePass(PassOp pass, ValueRange totals,
                          const IRMapping &captures) {
  PipelineOp pipeline = pass.getParentOp();
  FunctionOpInterface function = pass.getFunction();
  Block &body = function.front();
  Operation *end = body.getTerminator();
  SmallVector<Value> operands;
  // The arguments for the totals, by their numbers.
  DenseMap<unsigned, Value> destinations;
  DenseSet<Value> overwritten;
  for (BlockArgument message :
       body.getArguments().take_front(pass.getNumReceived()))
    convertArgument(message, getBufferType(message.getType()),
                    /*isWritable=*/true);
  for (auto [input, argument] :
       llvm::zip_equal(pass.getInputs(),
                       body.getArguments().drop_front(pass.getNumReceived()))) {
    auto carried = dyn_cast<BlockArgument>(input);
    if (carried && carried.getOwner() == &pipeline.getBody() &&
        carried != pipeline.getMicrobatch()) {
      unsigned number = carried.getArgNumber() - 1;
      operands.push_back(totals[number]);
      destinations[number] = argument;
      overwritten.insert(convertArgument(argument, totals[number].getType(),
                                         /*isWritable=*/true));
      continue;
    }
    operands.push_back(captures.lookupOrDefault(input));
    convertArgument(argument, operands.back().getType(),
                    /*isWritable=*/input.getDefiningOp<PassOp>() &&
                        llvm::none_of(input.getUsers(), [&](Operation *user) {
                          return pass->isBeforeInBlock(user);
                        }));
  }

  OpBuilder builder(end);
  SmallVector<Value> returned;
  SmallVector<OpResult> kept;
  SmallVector<std::pair<Value, unsigned>> updates;
  for (auto [index, value] : llvm::enumerate(end->getOperands())) {
    if (index >= pass.getNumSent()) {
      OpResult result = pass->getResult(index - pass.getNumSent());
      if (result.hasOneUse() && isa<CarryOp>(*result.user_begin())) {
        updates.emplace_back(value, result.use_begin()->getOperandNumber());
        continue;
      }
      kept.push_back(result);
    }
    // A counter is kept as this micro-batch has seen it.
    Value own = value;
    if (overwritten.contains(value) && isa<TensorType>(value.getType()))
      own = bufferization::AllocTensorOp::create(
          builder, value.getLoc(), cast<RankedTensorType>(value.getType()),
          ValueRange(), /*copy=*/value);
    // As the caller may write to each, no two can share memory.
    returned.push_back(toBuffer(builder, own, /*isReadOnly=*/false));
  }
  for (auto [value, number] : updates) {
    Value &destination = destinations[number];
    if (!destination) {
      operands.push_back(totals[number]);
      destination = body.addArgument(totals[number].getType(), value.getLoc());
    }
    bufferization::MaterializeInDestinationOp::create(
        builder, value.getLoc(), /*result=*/Type(),
        buildPacking(builder, value), destination, /*restrict=*/false,
        /*writable=*/true);
  }
  end->setOperands(returned);
  function.removeArgAttrsAttr();
  function.setType(
      builder.getFunctionType(body.getArgumentTypes(), end->getOperandTypes()));

  builder.setInsertionPoint(pass);
  auto replacement =
      PassOp::create(builder, pass.getLoc(),
                     function.getResultTypes().drop_front(pass.getNumSent()),
                     pass.getKind(), pass.getStage(), pass.getCallee(),
                     operands, pass.getNumReceived(), pass.getNumSent());
  for (auto [old, result] : llvm::zip_equal(kept, replacement.getResults()))
    old.replaceAllUsesWith(result);
}

static void bufferize(PipelineOp pipeline) {
  OpBuilder builder(pipeline);
  auto totals = llvm::map_to_vector(pipeline.getInits(), [&](Value init) {
    return toBuffer(builder, buildPacking(builder, init), /*isReadOnly=*/false);
  });
  Block &body = pipeline.getBody();
  SmallVector<PassOp> passes(pipeline.getPasses());
  IRMapping captures;
  for (PassOp pass : passes)
    for (Value input : pass.getInputs())
      if (input.getParentBlock() != &body && !captures.contains(input))
        captures.map(input, toBuffer(builder, input, /*isReadOnly=*/true));
  for (PassOp pass : passes)
    bufferizePass(pass, totals, captures);

  body.back().setOperands({});
  for (PassOp pass : llvm::reverse(passes))
    pass.erase();
  body.eraseArguments(1, totals.size());
  PipelineOp::create(builder, pipeline.getLoc(), TypeRange(), ValueRange())
      .getRegion()
      .takeBody(pipeline.getRegion());
  for (auto [result, total] : llvm::zip_equal(pipeline.getTotals(), totals))
    result.replaceAllUsesWith(
        buildUnpacking(builder, toTensor(builder, total, /*isWritable=*/true),
                       result.getType()));
  pipeline.erase();
}

/// The part of `targets`, the arguments that the results of `function` may
/// overwrite, that concerns `rank`, by the numbers that they have there.
static SmallVector<int64_t> findOwnTargets(FunctionOpInterface function,
                                           ArrayRef<int64_t> targets,
                                           int64_t rank) {
  DenseMap<int64_t, int64_t> numbers;
  for (unsigned index : llvm::seq(function.getNumArguments()))
    if (llvm::is_contained(getArgumentRanks(function, index), rank))
      numbers.try_emplace(index, numbers.size());
  SmallVector<int64_t> own;
  for (auto [index, target] : llvm::enumerate(targets))
    if (llvm::is_contained(getResultRanks(function, index), rank))
      own.push_back(numbers.lookup_or(target, -1));
  return own;
}

static void bufferize(DispatchOp dispatch) {
  // A rank may overwrite an argument only if the function may.
  auto function = cast<FunctionOpInterface>(dispatch->getParentOp());
  SmallVector<unsigned> numHeld(dispatch.getCallees().size());
  auto callees =
      llvm::map_to_vector(llvm::seq(std::ssize(numHeld)), [&](int64_t rank) {
        return dispatch.getCallee(rank);
      });
  for (unsigned index : llvm::seq(function.getNumArguments())) {
    StringRef name = BufferizationDialect::kWritableAttrName;
    Attribute isWritable = function.getArgAttr(index, name);
    for (int64_t rank : getArgumentRanks(function, index))
      if (unsigned own = numHeld[rank]++; isWritable)
        callees[rank].setArgAttr(own, name, isWritable);
  }

  OpBuilder builder(dispatch);
  if (auto targets =
          function->getAttrOfType<DenseI64ArrayAttr>(overwritesAttrName))
    for (auto [rank, callee] : llvm::enumerate(callees))
      callee->setDiscardableAttr(
          overwritesAttrName,
          builder.getDenseI64ArrayAttr(
              findOwnTargets(function, targets, static_cast<int64_t>(rank))));
  for (OpOperand &use : dispatch.getInputsMutable())
    use.set(toBuffer(builder, use.get(), /*isReadOnly=*/true));
  builder.setInsertionPointAfter(dispatch);
  for (Value result : dispatch.getResults()) {
    if (!isa<RankedTensorType>(result.getType()))
      continue;
    result.setType(getBufferType(result.getType()));
    Value tensor = toTensor(builder, result, /*isWritable=*/true);
    result.replaceAllUsesExcept(tensor, tensor.getDefiningOp());
  }
}

static void bufferize(SendOp send) {
  OpBuilder builder(send);
  NcclSendOp::create(builder, send.getLoc(),
                     toBuffer(builder, send.getInput(), /*isReadOnly=*/true),
                     send.getPeer());
  send.erase();
}

static void bufferize(ReceiveOp receive) {
  OpBuilder builder(receive);
  Value buffer = memref::AllocOp::create(
      builder, receive.getLoc(),
      cast<MemRefType>(getBufferType(receive.getType())));
  NcclReceiveOp::create(builder, receive.getLoc(), buffer, receive.getPeer());
  receive.replaceAllUsesWith(toTensor(builder, buffer, /*isWritable=*/true));
  receive.erase();
}

namespace {
struct BufferizeStagesPass
    : mw::impl::BufferizeStagesBase<BufferizeStagesPass> {
  void runOnOperation() override {
    if (!StageSettings::get(getOperation()))
      return markAllAnalysesPreserved();
    for (auto function : getOperation().getOps<FunctionOpInterface>())
      for (Operation &op :
           llvm::make_early_inc_range(function.getFunctionBody().getOps()))
        llvm::TypeSwitch<Operation *>(&op)
            .Case<DispatchOp, PipelineOp, ReceiveOp, SendOp>(
                [](auto known) { bufferize(known); });
  }
};
} // namespace
