//===- ParallelizeKernels.cpp - A kernel's loops as its threads -----------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A loop goes to the threads if its iterations write different elements, and
// read none that another writes. All other loops run in order within a thread.
//
//===----------------------------------------------------------------------===//

#include "Target/Cuda/KernelBuilder.h"
#include "Target/Cuda/ScalarUpdates.h"
#include "Target/Kernels.h"
#include "meshwright/Target/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::mw {
#define GEN_PASS_DEF_PARALLELIZEKERNELS
#include "meshwright/Target/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

/// Replaces `op` by one op that does its work in scalar code.
static FailureOr<Operation *> lowerToLoops(RewriterBase &rewriter,
                                           linalg::LinalgOp op) {
  // Without loops, the code would be several ops.
  rewriter.setInsertionPoint(op);
  scf::ExecuteRegionOp region;
  if (op.getNumLoops() == 0) {
    region = scf::ExecuteRegionOp::create(rewriter, op.getLoc(), TypeRange());
    rewriter.createBlock(&region.getRegion());
    op->moveBefore(scf::YieldOp::create(rewriter, op.getLoc()));
    rewriter.setInsertionPoint(op);
  }
  FailureOr<linalg::LinalgLoops> loops = linalg::linalgOpToLoops(rewriter, op);
  if (failed(loops))
    return op->emitOpError("cannot be lowered to loops");
  rewriter.eraseOp(op);
  Operation *nest = region ? region.getOperation() : loops->front();
  nest->walk([&](affine::AffineApplyOp apply) {
    if (auto dim = dyn_cast<AffineDimExpr>(apply.getMap().getResult(0)))
      rewriter.replaceOp(apply, apply.getOperand(dim.getPosition()));
  });
  return nest;
}

/// The buffers that `kernel` writes. Nothing if one is not an argument, or if
/// it writes by other ways than stores.
static std::optional<SetVector<Value>> findWrittenBuffers(Operation *kernel) {
  SetVector<Value> buffers;
  WalkResult result = kernel->walk([&](Operation *op) -> WalkResult {
    if (auto store = dyn_cast<memref::StoreOp>(op)) {
      buffers.insert(store.getMemRef());
      auto argument = dyn_cast<BlockArgument>(store.getMemRef());
      return success(argument && argument.getOwner() == kernel->getBlock());
    }
    bool takesBuffer =
        llvm::any_of(op->getOperandTypes(), llvm::IsaPred<BaseMemRefType>);
    return success(!takesBuffer || isa<memref::LoadOp>(op) ||
                   isMemoryEffectFree(op));
  });
  return result.wasInterrupted() ? std::nullopt : std::optional(buffers);
}

/// Whether `index` selects along one dimension in every access to `buffer`.
static bool separatesAccesses(Value index, Value buffer) {
  auto selectsAlong = [&](int64_t dim) {
    return llvm::all_of(buffer.getUsers(), [&](Operation *user) {
      return llvm::TypeSwitch<Operation *, bool>(user)
          .Case<memref::LoadOp, memref::StoreOp>(
              [&](auto access) { return access.getIndices()[dim] == index; })
          .Default(llvm::IsaPred<memref::DimOp>);
    });
  };
  return llvm::any_of(llvm::seq(cast<MemRefType>(buffer.getType()).getRank()),
                      selectsAlong);
}

/// The loops whose iterations are independent, outermost first.
static SmallVector<scf::ForOp> findIndependentLoops(Operation *kernel) {
  std::optional<SetVector<Value>> written = findWrittenBuffers(kernel);
  SmallVector<scf::ForOp> loops;
  if (!written || written->empty())
    return loops;
  kernel->walk<WalkOrder::PreOrder>([&](scf::ForOp loop) {
    Value index = loop.getInductionVar();
    if (isCountingLoop(loop) &&
        loop.getUpperBound().getParentBlock() == kernel->getBlock() &&
        llvm::all_of(*written, [&](Value buffer) {
          return separatesAccesses(index, buffer);
        }))
      loops.push_back(loop);
  });
  return loops;
}

static LogicalResult parallelize(Operation *kernel) {
  if (auto structured = dyn_cast<linalg::LinalgOp>(kernel)) {
    IRRewriter rewriter(kernel);
    FailureOr<Operation *> nest = lowerToLoops(rewriter, structured);
    if (failed(nest))
      return failure();
    kernel = *nest;
  }

  SmallVector<scf::ForOp> loops;
  if (!kernel->removeDiscardableAttr(inOrderAttrName))
    loops = findIndependentLoops(kernel);
  KernelBuilder builder(kernel->getLoc(), kernel);
  auto extents = llvm::map_to_vector(loops, [&](scf::ForOp loop) {
    return builder.max(loop.getUpperBound(), 0);
  });
  builder.launch(extents, [&](ValueRange position) {
    kernel->moveBefore(builder.getBlock()->getTerminator());
    for (auto [loop, index] : llvm::zip_equal(loops, position))
      replaceByIteration(loop, index);
  });
  return success();
}

namespace {
struct ParallelizeKernelsPass
    : mw::impl::ParallelizeKernelsBase<ParallelizeKernelsPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (function->hasAttr(kernelAttrName) &&
          !getKernelOp(function)->hasAttr(kernelAttrName) &&
          failed(parallelize(getKernelOp(function))))
        return signalPassFailure();
  }
};
} // namespace
