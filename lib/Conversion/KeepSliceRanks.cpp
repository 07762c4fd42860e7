//===- KeepSliceRanks.cpp - Slices that drop no dimension -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Conversion/Passes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

namespace mlir::mw {
#define GEN_PASS_DEF_KEEPSLICERANKS
#include "meshwright/Conversion/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

/// Joins each of the `dropped` dimensions to a neighbour that is kept.
static SmallVector<ReassociationIndices>
getGroups(const llvm::SmallBitVector &dropped) {
  SmallVector<ReassociationIndices> groups;
  ReassociationIndices pending;
  for (unsigned dim = 0; dim < dropped.size(); ++dim) {
    pending.push_back(dim);
    if (!dropped[dim])
      groups.push_back(std::exchange(pending, {}));
  }
  if (!groups.empty())
    llvm::append_range(groups.back(), pending);
  return groups;
}

static LogicalResult collapseAfter(tensor::ExtractSliceOp op,
                                   PatternRewriter &rewriter) {
  if (op.getType().getRank() == op.getSourceType().getRank())
    return failure();
  Value slice = tensor::ExtractSliceOp::create(
      rewriter, op.getLoc(), op.getType().clone(op.getStaticSizes()),
      op.getSource(), op.getMixedOffsets(), op.getMixedSizes(),
      op.getMixedStrides());
  rewriter.replaceOpWithNewOp<tensor::CollapseShapeOp>(
      op, op.getType(), slice, getGroups(op.getDroppedDims()));
  return success();
}

static LogicalResult expandBefore(tensor::InsertSliceOp op,
                                  PatternRewriter &rewriter) {
  if (op.getType().getRank() == op.getSourceType().getRank())
    return failure();
  Value source = tensor::ExpandShapeOp::create(
      rewriter, op.getLoc(), op.getSourceType().clone(op.getStaticSizes()),
      op.getSource(), getGroups(op.getDroppedDims()), op.getMixedSizes());
  rewriter.modifyOpInPlace(op, [&] { op.getSourceMutable().assign(source); });
  return success();
}

namespace {
struct KeepSliceRanksPass : mw::impl::KeepSliceRanksBase<KeepSliceRanksPass> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(collapseAfter).add(expandBefore);
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};
} // namespace
