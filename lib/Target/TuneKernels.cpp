//===- TuneKernels.cpp - Loops that LLVM can vectorise --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/StructuredOps.h"
#include "Builders/Tensors.h"
#include "Target/Iterations.h"
#include "Target/Kernels.h"
#include "meshwright/Target/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

namespace mlir::mw {
#define GEN_PASS_DEF_TUNEKERNELS
#include "meshwright/Target/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

/// Lets each lane of a vector keep a sum of its own.
static void allowReassociation(linalg::LinalgOp op) {
  for (unsigned index : llvm::seq<unsigned>(op.getNumDpsInits())) {
    Reduction reduction = *matchReduction(op, index);
    for (Operation *step : reduction.chain)
      if (auto math = dyn_cast<arith::ArithFastMathInterface>(step))
        step->setAttr(math.getFastMathAttrName(),
                      arith::FastMathFlagsAttr::get(
                          op.getContext(), arith::FastMathFlags::reassoc));
  }
}

/// Replaces `op` by loops that walk through memory in order. The outputs stay
/// in registers during the innermost loops that reduce.
static void lowerInMemoryOrder(linalg::LinalgOp op) {
  OpBuilder builder(op);
  Location loc = op.getLoc();
  SmallVector<unsigned> order = getMemoryOrder(op);
  AffineMap outputMap = op.getIndexingMapsArray().back();
  size_t numOuter = order.size();
  while (numOuter > 0 && !outputMap.isFunctionOfDim(order[numOuter - 1]))
    --numOuter;

  SmallVector<Value> extents = buildExtents(builder, op);
  Value zero = buildIndex(builder, loc, 0), one = buildIndex(builder, loc, 1);
  SmallVector<Value> position(order.size(), zero);
  auto buildLoops = [&](ArrayRef<unsigned> loops, ValueRange start,
                        function_ref<scf::ValueVector(ValueRange)> body) {
    return scf::buildLoopNest(
               builder, loc, SmallVector<Value>(loops.size(), zero),
               llvm::map_to_vector(
                   loops, [&](unsigned loop) { return extents[loop]; }),
               SmallVector<Value>(loops.size(), one), start,
               [&](OpBuilder &, Location, ValueRange indices,
                   ValueRange carried) {
                 for (auto [loop, index] : llvm::zip_equal(loops, indices))
                   position[loop] = index;
                 return body(carried);
               })
        .results;
  };
  buildLoops(ArrayRef(order).take_front(numOuter), {}, [&](ValueRange) {
    SmallVector<Value> start;
    for (OpOperand &init : op.getDpsInitsMutable())
      start.push_back(memref::LoadOp::create(
          builder, loc, init.get(), buildIndices(builder, init, position)));
    scf::ValueVector ends = buildLoops(
        ArrayRef(order).drop_front(numOuter), start, [&](ValueRange old) {
          return buildIteration(builder, op, position, llvm::to_vector(old));
        });
    for (auto [init, end] : llvm::zip_equal(op.getDpsInitsMutable(), ends))
      memref::StoreOp::create(builder, loc, end, init.get(),
                              buildIndices(builder, init, position));
    return scf::ValueVector();
  });
  op->erase();
}

/// A call to the C library would keep its loop scalar.
static void expandFunctions(func::FuncOp kernel,
                            const FrozenRewritePatternSet &patterns) {
  DenseSet<Operation *> exact;
  kernel.walk([&](math::FmaOp fma) { exact.insert(fma); });
  walkAndApplyPatterns(kernel, patterns);
  // Without the instruction, an exact one is a call too.
  IRRewriter rewriter(kernel.getContext());
  kernel.walk([&](math::FmaOp fma) {
    if (exact.contains(fma))
      return;
    rewriter.setInsertionPoint(fma);
    rewriter.replaceOpWithNewOp<LLVM::FMulAddOp>(fma, fma.getA(), fma.getB(),
                                                 fma.getC());
  });
}

namespace {
struct TuneKernelsPass : mw::impl::TuneKernelsBase<TuneKernelsPass> {
  void runOnOperation() override {
    RewritePatternSet polynomials(&getContext());
    auto isWanted = [](StringRef name) {
      return llvm::is_contained({"erf", "exp", "tanh"}, name);
    };
    populateMathPolynomialApproximationPatterns(polynomials, isWanted);
    FrozenRewritePatternSet patterns(std::move(polynomials));

    for (auto kernel : getOperation().getOps<func::FuncOp>()) {
      if (!kernel->hasAttr(hotAttrName))
        continue;
      auto op = dyn_cast<linalg::LinalgOp>(getKernelOp(kernel));
      if (op && hasPlainOutputs(op) && op.getNumLoops() > 0) {
        bool reduces =
            getUnusedDimsBitVector(op.getIndexingMapsArray().back()).any();
        if (reduces && getCombiners(op))
          allowReassociation(op);
        if (!reduces || getCombiners(op))
          lowerInMemoryOrder(op);
      }
      expandFunctions(kernel, patterns);
    }
  }
};
} // namespace
