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

/// `buffers` are those that `addBuffers` gives.
static void buildOnBuffers(OpBuilder &builder, Operation *collective,
                           ValueRange buffers) {
  ImplicitLocOpBuilder at(collective->getLoc(), builder);
  Value send = buffers[0], recv = buffers[1];
  auto shared = cast<CollectiveOpInterface>(collective);
  StringRef mesh = shared.getMeshAttr().getValue();
  AxisListAttr axes = shared.getGroupAxes();
  llvm::TypeSwitch<Operation *>(collective)
      .Case([&](AllReduceOp op) {
        NcclAllReduceOp::create(at, send, recv, mesh, axes, op.getCombiner());
      })
      .Case([&](AllGatherOp) {
        NcclAllGatherOp::create(at, send, recv, mesh, axes);
      })
      .Case([&](ReduceScatterOp op) {
        NcclReduceScatterOp::create(at, send, recv, mesh, axes,
                                    op.getCombiner());
      })
      .Case([&](AllToAllOp) {
        NcclAllToAllOp::create(at, send, recv, mesh, axes);
      })
      .Case([&](BroadcastOp op) {
        NcclBroadcastOp::create(at, send, recv, mesh, axes, op.getRoot());
      })
      .Case([&](PermuteOp op) {
        NcclPermuteOp::create(at, send, recv, mesh, axes, op.getTargetAxes(),
                              op.getShift(), op.getWrap());
      })
      .Case([&](RaggedAllToAllOp) {
        NcclRaggedAllToAllOp::create(at, send, recv, buffers[2], buffers[3],
                                     mesh, axes);
      });
}

/// Appends to `buffers` the one from which `collective` sends, the one into
/// which it receives, and those of its counts.
static LogicalResult addBuffers(RewriterBase &rewriter, Operation *collective,
                                const BufferizationOptions &options,
                                BufferizationState &state,
                                SmallVectorImpl<Value> &buffers) {
  auto getOperandBuffer = [&](Value operand) {
    if (auto start = dyn_cast<StartOp>(collective->getParentOp()))
      operand = start.getOperand(cast<BlockArgument>(operand).getArgNumber());
    return getBuffer(rewriter, operand, options, state);
  };
  if (!hasNcclForm(cast<CollectiveOpInterface>(collective)))
    return collective->emitOpError(
        "is not in a form that NCCL has; run mw-legalize-comm first");
  Location loc = collective->getLoc();
  FailureOr<Value> send = getOperandBuffer(collective->getOperand(0));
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
  if (!isa<RaggedAllToAllOp>(collective))
    return success();

  // Rows that do not arrive are zero.
  linalg::FillOp::create(rewriter, loc,
                         buildZero(rewriter, loc, resultType.getElementType()),
                         *recv);
  for (Value counts : collective->getOperands().drop_front()) {
    FailureOr<Value> buffer = getOperandBuffer(counts);
    if (failed(buffer))
      return failure();
    buffers.push_back(*buffer);
  }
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
    SmallVector<Value> buffers;
    if (failed(addBuffers(rewriter, op, options, state, buffers)))
      return failure();
    buildOnBuffers(rewriter, op, buffers);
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
    SmallVector<size_t> begins;
    for (Operation &collective : start.getCollectives()) {
      begins.push_back(buffers.size());
      if (failed(addBuffers(rewriter, &collective, options, state, buffers)))
        return failure();
      results.push_back(buffers[begins.back() + 1]);
    }
    NcclGroupStartOp::create(rewriter, op->getLoc());
    for (auto [collective, begin] :
         llvm::zip_equal(start.getCollectives(), begins))
      buildOnBuffers(rewriter, &collective,
                     ArrayRef(buffers).drop_front(begin));
    Value ticket = NcclGroupEndOp::create(rewriter, op->getLoc());

    WaitOp wait = start.getWait();
    rewriter.setInsertionPoint(wait);
    NcclWaitOp::create(rewriter, wait.getLoc(), ticket, buffers);
    replaceOpWithBufferizedValues(rewriter, wait, results);
    rewriter.eraseOp(start);
    return success();
  }
};

/// Reads what was sent, so that the analysis lets nothing overwrite it before.
struct WaitModel : BufferizableOpInterface::ExternalModel<WaitModel, WaitOp> {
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
                 BroadcastOp, PermuteOp, RaggedAllToAllOp>(*context);
    StartOp::attachInterface<StartModel>(*context);
    WaitOp::attachInterface<WaitModel>(*context);
  });
}
