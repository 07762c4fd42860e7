//===- Transpositions.cpp - Transpositions that undo each other -----------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/Transpositions.h"
#include "Builders/Tensors.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::mw;

namespace {
/// Elements at equal distances in the source.
struct Run {
  int64_t extent, stride;
};

/// A tensor whose elements, in row-major order, are those of `source` that
/// nested runs reach. A reshape changes nothing in that.
struct Arrangement {
  Value source;
  SmallVector<Run> runs = {};

  /// Adds an innermost run, or lengthens the last.
  void append(Run run) {
    if (!runs.empty() && runs.back().stride == run.extent * run.stride)
      runs.back() = {runs.back().extent * run.extent, run.stride};
    else if (run.extent != 1)
      runs.push_back(run);
  }
};
} // namespace

/// For each dimension of the result the input's, if `op` only transposes.
static std::optional<SmallVector<unsigned>>
matchTransposition(linalg::LinalgOp op) {
  if (!op.hasPureTensorSemantics() || op->getNumOperands() != 2 ||
      op.getNumDpsInputs() != 1 || op.hasDynamicShape() ||
      !llvm::hasSingleElement(*op.getBlock()) ||
      op.getBlock()->front().getOperand(0) != op.getBlock()->getArgument(0))
    return std::nullopt;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (maps[0].getNumResults() == 0 || !maps[0].isPermutation() ||
      !maps[1].isPermutation() ||
      getTensorType(op->getResult(0)).getNumElements() == 0)
    return std::nullopt;
  return llvm::map_to_vector(maps[1].getResults(), [&](AffineExpr loop) {
    return *maps[0].getResultPosition(loop);
  });
}

/// Nothing unless each dimension of `shape` is a part of one run of `input`.
static std::optional<Arrangement> transpose(Arrangement input,
                                            ArrayRef<int64_t> shape,
                                            ArrayRef<unsigned> order) {
  SmallVector<int64_t> strides(shape.size(), 1);
  for (size_t dim : llvm::reverse(llvm::seq(shape.size()))) {
    if (shape[dim] == 1)
      continue;
    Run &run = input.runs.back();
    if (run.extent % shape[dim] != 0)
      return std::nullopt;
    strides[dim] = run.stride;
    run = {run.extent / shape[dim], run.stride * shape[dim]};
    if (run.extent == 1)
      input.runs.pop_back();
  }
  Arrangement result{input.source};
  for (unsigned dim : order)
    if (shape[dim] != 1)
      result.append({shape[dim], strides[dim]});
  return result;
}

void mw::cancelTranspositions(Block &block) {
  DenseMap<Value, Arrangement> arrangements;
  for (auto op : block.getOps<linalg::LinalgOp>()) {
    std::optional<SmallVector<unsigned>> order = matchTransposition(op);
    if (!order)
      continue;
    Value input = op->getOperand(0), made = input;
    while (isa_and_nonnull<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
        made.getDefiningOp()))
      made = made.getDefiningOp()->getOperand(0);
    ArrayRef<int64_t> shape = getTensorType(input).getShape();
    std::optional<Arrangement> result;
    if (auto known = arrangements.find(made); known != arrangements.end())
      result = transpose(known->second, shape, *order);
    if (!result) {
      Arrangement whole{input};
      whole.append({computeProduct(shape), 1});
      result = transpose(whole, shape, *order);
    }

    Value output = op->getResult(0);
    // For nothing but extents of one, a reshape would only be in fusion's way.
    if (result->runs.size() > 1 ||
        (result->source == input && input.getType() != output.getType())) {
      arrangements[output] = *result;
      continue;
    }
    OpBuilder builder(op);
    output.replaceAllUsesWith(buildReshape(builder, op.getLoc(), result->source,
                                           getTensorType(output).getShape()));
  }
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}
