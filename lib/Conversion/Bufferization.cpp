//===- Bufferization.cpp - Collectives onto buffers -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "Analysis/NcclForms.h"
#include "Builders/Tensors.h"
#include "meshwright/Conversion/Passes.h"
#include "meshwright/Dialect/AsyncOps.h"
#include "meshwright/Dialect/RaggedOps.h"
#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::bufferization;

static void buildOnBuffers(OpBuilder &builder, AllReduceOp op, Value send,
                           Value recv) {
  NcclAllReduceOp::create(builder, op.getLoc(), send, recv, op.getMesh(),
                          op.getAxes(), op.getCombiner());
}

static void buildOnBuffers(OpBuilder &builder, AllGatherOp op, Value send,
                           Value recv) {
  NcclAllGatherOp::create(builder, op.getLoc(), send, recv, op.getMesh(),
                          op.getGroupAxes());
}

static void buildOnBuffers(OpBuilder &builder, ReduceScatterOp op, Value send,
                           Value recv) {
  NcclReduceScatterOp::create(builder, op.getLoc(), send, recv, op.getMesh(),
                              op.getGroupAxes(), op.getCombiner());
}

static void buildOnBuffers(OpBuilder &builder, AllToAllOp op, Value send,
                           Value recv) {
  NcclAllToAllOp::create(builder, op.getLoc(), send, recv, op.getMesh(),
                         op.getGroupAxes());
}

static void buildOnBuffers(OpBuilder &builder, BroadcastOp op, Value send,
                           Value recv) {
  NcclBroadcastOp::create(builder, op.getLoc(), send, recv, op.getMesh(),
                          op.getAxes(), op.getRoot());
}

static void buildOnBuffers(OpBuilder &builder, PermuteOp op, Value send,
                           Value recv) {
  NcclPermuteOp::create(builder, op.getLoc(), send, recv, op.getMesh(),
                        op.getAxes(), op.getTargetAxes(), op.getShift(),
                        op.getWrap());
}

/// A row-major buffer of `shape`, whose dynamic extents are those of `like`.
static FailureOr<Value> allocate(OpBuilder &builder, Location loc,
                                 ArrayRef<int64_t> shape, Value like,
                                 const BufferizationOptions &options) {
  auto likeType = cast<MemRefType>(like.getType());
  SmallVector<Value> sizes;
  for (auto [dim, extent] : llvm::enumerate(shape))
    if (ShapedType::isDynamic(extent))
      sizes.push_back(memref::DimOp::create(builder, loc, like, dim));
  return options.createAlloc(builder, loc,
                             MemRefType::get(shape, likeType.getElementType(),
                                             MemRefLayoutAttrInterface(),
                                             likeType.getMemorySpace()),
                             sizes);
}

static void buildOnBuffers(OpBuilder &builder, Operation *collective,
                           Value send, Value recv) {
  llvm::TypeSwitch<Operation *>(collective)
      .Case<AllReduceOp, AllGatherOp, ReduceScatterOp, AllToAllOp, BroadcastOp,
            PermuteOp>(
          [&](auto op) { buildOnBuffers(builder, op, send, recv); });
}

/// Appends to `buffers` the one from which `collective` sends `input`, and then
/// the one into which it receives.
static LogicalResult addBuffers(RewriterBase &rewriter, Operation *collective,
                                Value input,
                                const BufferizationOptions &options,
                                BufferizationState &state,
                                SmallVectorImpl<Value> &buffers) {
  if (!hasNcclForm(cast<CollectiveOpInterface>(collective)))
    return collective->emitOpError(
        "is not in a form that NCCL has; run mw-legalize-comm first");
  Location loc = collective->getLoc();
  FailureOr<Value> send = getBuffer(rewriter, input, options, state);
  if (failed(send))
    return failure();

  if (auto type = cast<MemRefType>(send->getType()); !isContiguous(type)) {
    FailureOr<Value> copy =
        allocate(rewriter, loc, type.getShape(), *send, options);
    if (failed(copy) ||
        failed(options.createMemCpy(rewriter, loc, *send, *copy)))
      return failure();
    send = copy;
  }
  auto resultType = cast<ShapedType>(collective->getResult(0).getType());
  FailureOr<Value> recv =
      allocate(rewriter, loc, resultType.getShape(), *send, options);
  if (failed(recv))
    return failure();
  buffers.append({*send, *recv});
  return success();
}

namespace {
/// Each result is a new buffer, made from the operand of its number. In place,
/// it would cost a copy whenever the operand is still needed.
template <typename ModelT, typename OpT>
struct SendingModel : BufferizableOpInterface::ExternalModel<ModelT, OpT> {
  bool bufferizesToAllocation(Operation *, Value) const { return true; }

  bool bufferizesToMemoryRead(Operation *, OpOperand &,
                              const AnalysisState &) const {
    return true;
  }

  bool bufferizesToMemoryWrite(Operation *, OpOperand &,
                               const AnalysisState &) const {
    return false;
  }

  AliasingValueList getAliasingValues(Operation *, OpOperand &,
                                      const AnalysisState &) const {
    return {};
  }

  FailureOr<BufferLikeType> getBufferType(Operation *op, Value result,
                                          const BufferizationOptions &options,
                                          const BufferizationState &state,
                                          SmallVector<Value> &stack) const {
    FailureOr<BufferLikeType> input = bufferization::getBufferType(
        op->getOperand(cast<OpResult>(result).getResultNumber()), options,
        state, stack);
    if (failed(input))
      return failure();
    return cast<BufferLikeType>(getMemRefTypeWithStaticIdentityLayout(
        cast<TensorType>(result.getType()),
        cast<MemRefType>(*input).getMemorySpace()));
  }
};

template <typename OpT>
struct CollectiveModel : SendingModel<CollectiveModel<OpT>, OpT> {
  /// A start bufferizes its body itself.
  bool hasTensorSemantics(Operation *op) const {
    return !isa<StartOp>(op->getParentOp());
  }

  /// There the analysis skips the op, and would leave its operand to be copied.
  bool mustBufferizeInPlace(Operation *op, OpOperand &,
                            const AnalysisState &) const {
    return !hasTensorSemantics(op);
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    SmallVector<Value, 2> buffers;
    if (failed(addBuffers(rewriter, op, op->getOperand(0), options, state,
                          buffers)))
      return failure();
    buildOnBuffers(rewriter, op, buffers[0], buffers[1]);
    replaceOpWithBufferizedValues(rewriter, op, buffers[1]);
    return success();
  }
};

struct StartModel : SendingModel<StartModel, StartOp> {
  /// Replaces the wait too, which has to name copies that only this knows of.
  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    auto start = cast<StartOp>(op);
    SmallVector<Value> buffers, results;
    for (auto [collective, input] :
         llvm::zip_equal(start.getCollectives(), start.getInputs())) {
      if (failed(addBuffers(rewriter, &collective, input, options, state,
                            buffers)))
        return failure();
      results.push_back(buffers.back());
    }
    NcclGroupStartOp::create(rewriter, op->getLoc());
    for (auto [index, collective] : llvm::enumerate(start.getCollectives()))
      buildOnBuffers(rewriter, &collective, buffers[2 * index], results[index]);
    Value ticket = NcclGroupEndOp::create(rewriter, op->getLoc());

    WaitOp wait = start.getWait();
    rewriter.setInsertionPoint(wait);
    NcclWaitOp::create(rewriter, wait.getLoc(), ticket, buffers);
    replaceOpWithBufferizedValues(rewriter, wait, results);
    rewriter.eraseOp(start);
    return success();
  }
};

struct RaggedModel : SendingModel<RaggedModel, RaggedAllToAllOp> {
  /// Replaces the wait too, if there is one.
  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    auto exchange = cast<RaggedAllToAllOp>(op);
    Location loc = op->getLoc();
    SmallVector<Value, 2> buffers;
    FailureOr<Value> sends =
        getBuffer(rewriter, exchange.getSendCounts(), options, state);
    FailureOr<Value> receives =
        getBuffer(rewriter, exchange.getRecvCounts(), options, state);
    if (failed(sends) || failed(receives) ||
        failed(addBuffers(rewriter, op, exchange.getInput(), options, state,
                          buffers)))
      return failure();
    linalg::FillOp::create(
        rewriter, loc,
        buildZero(rewriter, loc, exchange.getType().getElementType()),
        buffers[1]);

    auto wait =
        op->hasOneUse() ? dyn_cast<RaggedWaitOp>(*op->user_begin()) : nullptr;
    if (wait)
      NcclGroupStartOp::create(rewriter, loc);
    NcclRaggedAllToAllOp::create(rewriter, loc, buffers[0], buffers[1], *sends,
                                 *receives, exchange.getMesh(),
                                 exchange.getAxes());
    if (wait) {
      Value ticket = NcclGroupEndOp::create(rewriter, loc);
      rewriter.setInsertionPoint(wait);
      NcclWaitOp::create(rewriter, wait.getLoc(), ticket,
                         ValueRange{buffers[0], buffers[1], *sends, *receives});
      replaceOpWithBufferizedValues(rewriter, wait, buffers[1]);
    }
    replaceOpWithBufferizedValues(rewriter, op, buffers[1]);
    return success();
  }
};

/// Reads what was sent, so that the analysis lets nothing overwrite it before.
template <typename OpT>
struct WaitModel : BufferizableOpInterface::ExternalModel<WaitModel<OpT>, OpT> {
  bool bufferizesToMemoryRead(Operation *, OpOperand &,
                              const AnalysisState &) const {
    return true;
  }

  bool bufferizesToMemoryWrite(Operation *, OpOperand &,
                               const AnalysisState &) const {
    return false;
  }

  bool mustBufferizeInPlace(Operation *op, OpOperand &operand,
                            const AnalysisState &) const {
    return operand.getOperandNumber() < op->getNumResults();
  }

  AliasingValueList getAliasingValues(Operation *op, OpOperand &operand,
                                      const AnalysisState &) const {
    unsigned index = operand.getOperandNumber();
    if (index >= op->getNumResults())
      return {};
    return {{op->getResult(index), BufferRelation::Equivalent}};
  }

  LogicalResult bufferize(Operation *op, RewriterBase &,
                          const BufferizationOptions &,
                          BufferizationState &) const {
    return op->emitOpError("cannot be bufferized without what it waits for");
  }
};
} // namespace

template <typename... OpTs>
static void attachModels(MLIRContext &context) {
  (OpTs::template attachInterface<CollectiveModel<OpTs>>(context), ...);
}

void mw::registerCollectiveBufferization(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, MWDialect *) {
    attachModels<AllReduceOp, AllGatherOp, ReduceScatterOp, AllToAllOp,
                 BroadcastOp, PermuteOp>(*context);
    StartOp::attachInterface<StartModel>(*context);
    WaitOp::attachInterface<WaitModel<WaitOp>>(*context);
    RaggedAllToAllOp::attachInterface<RaggedModel>(*context);
    RaggedWaitOp::attachInterface<WaitModel<RaggedWaitOp>>(*context);
  });
}
