//===- Lookups.cpp - Table lookups as Linalg ops --------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/StructuredOps.h"
#include "Builders/Tensors.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::mw;

void mw::lowerGather(RewriterBase &rewriter, tensor::GatherOp op) {
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(op);
  Location loc = op.getLoc();
  Value source = op.getSource(), indices = op.getIndices();
  int64_t sourceRank = op.getSourceType().getRank();
  int64_t batchRank = op.getIndicesType().getRank() - 1;
  ArrayRef<int64_t> gatherDims = op.getGatherDims();

  // The result has the batch dimensions, then the source's. The gathered ones
  // have size one there, or are all left out.
  bool keepsGatheredDims =
      op.getResultType().getRank() == batchRank + sourceRank;
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(rewriter, loc, indices);
  sizes.pop_back();
  SmallVector<unsigned> loopOfDim(sourceRank);
  for (int64_t dim = 0; dim < sourceRank; ++dim) {
    loopOfDim[dim] = sizes.size();
    if (!llvm::is_contained(gatherDims, dim))
      sizes.push_back(tensor::getMixedSize(rewriter, loc, source, dim));
    else if (keepsGatheredDims)
      sizes.push_back(rewriter.getIndexAttr(1));
  }

  auto lookUp = [&](OpBuilder &body, ValueRange) {
    SmallVector<Value> batch, position;
    for (int64_t loop = 0; loop < batchRank; ++loop)
      batch.push_back(linalg::IndexOp::create(body, loc, loop));
    for (int64_t dim = 0; dim < sourceRank; ++dim) {
      const int64_t *gathered = llvm::find(gatherDims, dim);
      if (gathered == gatherDims.end()) {
        position.push_back(linalg::IndexOp::create(body, loc, loopOfDim[dim]));
        continue;
      }
      batch.push_back(buildIndex(body, loc, gathered - gatherDims.begin()));
      Value index = tensor::ExtractOp::create(body, loc, indices, batch);
      position.push_back(getValueOrCreateCastToIndexLike(
          body, loc, body.getIndexType(), index));
      batch.pop_back();
    }
    return tensor::ExtractOp::create(body, loc, source, position);
  };
  rewriter.replaceOp(op,
                     buildMap(rewriter, loc, sizes,
                              op.getResultType().getElementType(), {}, lookUp));
}
