//===- Bufferization.cpp - Collectives onto buffers -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "Utils/NcclForms.h"
#include "meshwright/Conversion/Passes.h"
#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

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

namespace {
/// A collective reads its operand and writes a new buffer. In place, it would
/// cost a copy whenever the operand is still needed.
template <typename OpT>
struct CollectiveModel
    : BufferizableOpInterface::ExternalModel<CollectiveModel<OpT>, OpT> {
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

  FailureOr<BufferLikeType> getBufferType(Operation *op, Value,
                                          const BufferizationOptions &options,
                                          const BufferizationState &state,
                                          SmallVector<Value> &stack) const {
    FailureOr<BufferLikeType> input =
        bufferization::getBufferType(op->getOperand(0), options, state, stack);
    if (failed(input))
      return failure();
    return cast<BufferLikeType>(getMemRefTypeWithStaticIdentityLayout(
        cast<OpT>(op).getType(), cast<MemRefType>(*input).getMemorySpace()));
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    auto collective = cast<OpT>(op);
    if (!hasNcclForm(collective))
      return op->emitOpError(
          "is not in a form that NCCL has; run mw-legalize-comm first");
    Location loc = op->getLoc();
    FailureOr<Value> send =
        getBuffer(rewriter, collective.getInput(), options, state);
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
    FailureOr<Value> recv = allocate(
        rewriter, loc, collective.getType().getShape(), *send, options);
    if (failed(recv))
      return failure();
    buildOnBuffers(rewriter, collective, *send, *recv);
    replaceOpWithBufferizedValues(rewriter, op, *recv);
    return success();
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
  });
}
