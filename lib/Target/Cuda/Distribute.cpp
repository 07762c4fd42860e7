//===- Distribute.cpp - Spreading a kernel's loops over threads -----------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A loop goes to the threads if its iterations write different elements, and
// read none that another writes. All other loops run in order within a thread,
// so sums are added up as on the CPU and need no atomics.
//
//===----------------------------------------------------------------------===//

#include "Target/Cuda/Distribute.h"

#include "Builders/Tensors.h"
#include "Target/Kernels.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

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

/// The loops whose iterations are independent, innermost first.
static SmallVector<scf::ForOp> findIndependentLoops(Operation *kernel) {
  std::optional<SetVector<Value>> written = findWrittenBuffers(kernel);
  SmallVector<scf::ForOp> loops;
  if (!written || written->empty())
    return loops;
  kernel->walk([&](scf::ForOp loop) {
    Value index = loop.getInductionVar();
    if (loop.getNumResults() == 0 && isZeroInteger(loop.getLowerBound()) &&
        isOneInteger(loop.getStep()) &&
        loop.getUpperBound().getParentBlock() == kernel->getBlock() &&
        llvm::all_of(*written, [&](Value buffer) {
          return separatesAccesses(index, buffer);
        }))
      loops.push_back(loop);
  });
  return loops;
}

FailureOr<int64_t> mw::distributeOverThreads(Operation *kernel,
                                             RuntimeCalls &runtime) {
  IRRewriter rewriter(kernel);
  Location loc = kernel->getLoc();
  if (auto structured = dyn_cast<linalg::LinalgOp>(kernel)) {
    FailureOr<Operation *> nest = lowerToLoops(rewriter, structured);
    if (failed(nest))
      return failure();
    kernel = *nest;
  }

  SmallVector<scf::ForOp> loops;
  if (!kernel->removeDiscardableAttr(inOrderAttrName))
    loops = findIndependentLoops(kernel);
  rewriter.setInsertionPoint(kernel);
  Value zero = buildIndex(rewriter, loc, 0);
  Value count = buildIndex(rewriter, loc, 1);
  for (scf::ForOp loop : loops)
    count = rewriter.createOrFold<arith::MulIOp>(
        loc, count,
        rewriter.createOrFold<arith::MaxSIOp>(loc, loop.getUpperBound(), zero));
  auto query = [&](StringRef name) {
    return arith::IndexCastOp::create(
        rewriter, loc, rewriter.getIndexType(),
        runtime.call(rewriter, loc, name, rewriter.getI64Type(), {}));
  };
  Value first = query("mwgpuThreadIndex");
  auto grid = scf::ForOp::create(rewriter, loc, first, count,
                                 query("mwgpuThreadCount"));
  kernel->moveBefore(grid.getBody()->getTerminator());

  // Neighbouring threads take neighbouring iterations of the innermost loop.
  rewriter.setInsertionPoint(kernel);
  SmallVector<Value> indices;
  Value rest = grid.getInductionVar();
  for (scf::ForOp loop : loops) {
    Value extent = loop.getUpperBound();
    if (loop == loops.back()) {
      indices.push_back(rest);
      break;
    }
    indices.push_back(arith::RemUIOp::create(rewriter, loc, rest, extent));
    rest = arith::DivUIOp::create(rewriter, loc, rest, extent);
  }
  for (auto [loop, index] : llvm::zip_equal(loops, indices)) {
    rewriter.eraseOp(loop.getBody()->getTerminator());
    rewriter.inlineBlockBefore(loop.getBody(), loop, index);
    rewriter.eraseOp(loop);
  }
  return getConstantIntValue(count).value_or(-1);
}
