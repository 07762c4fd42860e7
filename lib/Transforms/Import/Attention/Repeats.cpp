//===- Repeats.cpp - Heads that are copies --------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/StructuredOps.h"
#include "Builders/Tensors.h"
#include "Transforms/Import/Attention/Attention.h"

#include <numeric>

using namespace mlir;
using namespace mlir::mw;

static int64_t countRepeats(Value tensor, unsigned dim, unsigned depth);

static int64_t countInCollapse(tensor::CollapseShapeOp op, unsigned dim,
                               unsigned depth) {
  int64_t repeats = 1;
  ReassociationIndices parts = op.getReassociationIndices()[dim];
  for (int64_t part : llvm::reverse(parts)) {
    int64_t own = countRepeats(op.getSrc(), part, depth);
    repeats *= own;
    if (own != op.getSrcType().getDimSize(part))
      break;
  }
  return repeats;
}

static int64_t countInExpand(tensor::ExpandShapeOp op, unsigned dim,
                             unsigned depth) {
  ArrayRef<int64_t> shape = op.getType().getShape();
  int64_t source = op.getCorrespondingSourceDim(dim);
  int64_t end = op.getReassociationIndices()[source].back() + 1;
  int64_t stride = llvm::product_of(shape.take_front(end).drop_front(dim + 1));
  int64_t repeats = countRepeats(op.getSrc(), source, depth);
  return repeats % stride == 0 ? std::gcd(repeats / stride, shape[dim]) : 1;
}

static int64_t countInMap(linalg::LinalgOp op, unsigned dim, unsigned depth) {
  AffineMap resultMap = op.getIndexingMapsArray().back();
  if (op->getNumResults() != 1 || !resultMap.isPermutation() ||
      op.hasIndexSemantics())
    return 1;
  int64_t repeats = getTensorType(op->getResult(0)).getDimSize(dim);
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (!readsOperand(op, &operand))
      continue;
    if (!map.isProjectedPermutation(/*allowZeroInResults=*/true))
      return 1;
    if (auto position = map.getResultPosition(resultMap.getResult(dim)))
      repeats =
          std::gcd(repeats, countRepeats(operand.get(), *position, depth));
  }
  return repeats;
}

static int64_t countRepeats(Value tensor, unsigned dim, unsigned depth) {
  constexpr unsigned maxDepth = 12;
  Operation *op = tensor.getDefiningOp();
  if (!op || !getTensorType(tensor).hasStaticShape() || ++depth > maxDepth)
    return 1;
  if (getSplatValue(tensor))
    return getTensorType(tensor).getDimSize(dim);
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op))
    return countInCollapse(collapse, dim, depth);
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op))
    return countInExpand(expand, dim, depth);
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return countInMap(structured, dim, depth);
  if (!OpTrait::hasElementwiseMappableTraits(op))
    return 1;
  int64_t repeats = 0;
  for (Value operand : op->getOperands())
    if (isa<TensorType>(operand.getType()))
      repeats = std::gcd(repeats, countRepeats(operand, dim, depth));
  return repeats;
}

int64_t mw::countRepeats(Value tensor, unsigned dim) {
  return ::countRepeats(tensor, dim, /*depth=*/0);
}
