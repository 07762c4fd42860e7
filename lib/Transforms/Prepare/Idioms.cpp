//===- Idioms.cpp - Ops that have better spellings ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Prepare/Prepare.h"
#include "Utils/Lookups.h"
#include "Utils/StructuredOps.h"
#include "Utils/Tensors.h"
#include "meshwright/Dialect/Combiners.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Dialect/Utils/ReshapeOpsUtils.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::mw;

static void expandSoftmax(RewriterBase &rewriter, linalg::SoftmaxOp op) {
  if (op->getNumResults() == 0)
    return;
  detachAnnotations(rewriter, op);
  FailureOr<SmallVector<Value>> results = op.decomposeOperation(rewriter);
  if (succeeded(results))
    rewriter.replaceOp(op, *results);
}

static void expandGenerate(RewriterBase &rewriter, tensor::GenerateOp op) {
  detachAnnotations(rewriter, op);
  RankedTensorType type = op.getType();
  Block &source = op.getBody().front();
  auto copyBody = [&](OpBuilder &body, ValueRange) {
    IRMapping mapping;
    for (BlockArgument index : source.getArguments())
      mapping.map(index, linalg::IndexOp::create(body, op.getLoc(),
                                                 index.getArgNumber()));
    for (Operation &nested : source.without_terminator())
      body.clone(nested, mapping);
    return mapping.lookupOrDefault(source.getTerminator()->getOperand(0));
  };
  rewriter.replaceOp(op,
                     buildMap(rewriter, op.getLoc(),
                              getMixedValues(type.getShape(),
                                             op.getDynamicExtents(), rewriter),
                              type.getElementType(), {}, copyBody));
}

/// A scalar cannot be unreduced, but a tensor of rank 0 can. Reading through
/// one sends a single element instead of gathering the source.
static void expandExtract(RewriterBase &rewriter, tensor::ExtractOp op) {
  if (llvm::all_of(op.getTensor().getType().getShape(),
                   [](int64_t extent) { return extent <= 1; }))
    return;
  Value element = buildMap(rewriter, op.getLoc(), {}, op.getType(), {},
                           [&](OpBuilder &body, ValueRange) {
                             return body.clone(*op)->getResult(0);
                           });
  rewriter.replaceOpWithNewOp<tensor::ExtractOp>(op, element, ValueRange());
}

/// The shape that both `lhs` and `rhs` are collapses of where there is one, and
/// otherwise one that both are expansions of. Dimensions of size one are left
/// out.
static SmallVector<int64_t> getCoarserShape(ArrayRef<int64_t> lhs,
                                            ArrayRef<int64_t> rhs) {
  SmallVector<int64_t> shape;
  int64_t left = 1, right = 1;
  while (!lhs.empty() || !rhs.empty()) {
    if (!lhs.empty() && (left <= right || rhs.empty()))
      left *= lhs.consume_front();
    else
      right *= rhs.consume_front();
    if (left == right && left > 1) {
      shape.push_back(left);
      left = right = 1;
    }
  }
  return shape;
}

/// Merges only the dimensions that must be, so the others can stay split.
static void expandReshape(RewriterBase &rewriter, Operation *op) {
  Value value = op->getOperand(0);
  auto from = dyn_cast<RankedTensorType>(value.getType());
  auto to = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  if (!from || !to || !from.hasStaticShape() || !to.hasStaticShape() ||
      from.getNumElements() == 0)
    return;
  RankedTensorType middle =
      from.clone(getCoarserShape(from.getShape(), to.getShape()));
  auto getGroups = [&](RankedTensorType type)
      -> std::optional<SmallVector<ReassociationIndices>> {
    if (type == middle || middle.getRank() == 0)
      return SmallVector<ReassociationIndices>();
    return getReassociationIndicesForCollapse(type.getShape(),
                                              middle.getShape());
  };
  auto collapsed = getGroups(from), expanded = getGroups(to);
  if (!collapsed || !expanded)
    return;
  detachAnnotations(rewriter, op);
  if (from != middle)
    value = tensor::CollapseShapeOp::create(rewriter, op->getLoc(), middle,
                                            value, *collapsed);
  if (to != middle)
    value = tensor::ExpandShapeOp::create(rewriter, op->getLoc(), to, value,
                                          *expanded);
  rewriter.replaceOp(op, value);
}

void mw::expandIdiom(RewriterBase &rewriter, Operation *op) {
  rewriter.setInsertionPoint(op);
  llvm::TypeSwitch<Operation *>(op)
      .Case(
          [&](linalg::SoftmaxOp softmax) { expandSoftmax(rewriter, softmax); })
      .Case([&](tensor::GenerateOp generate) {
        expandGenerate(rewriter, generate);
      })
      .Case(
          [&](tensor::ExtractOp extract) { expandExtract(rewriter, extract); })
      .Case([&](tensor::GatherOp gather) {
        detachAnnotations(rewriter, gather);
        lowerGather(rewriter, gather);
      })
      .Case<tensor::ReshapeOp, tosa::ReshapeOp>(
          [&](auto) { expandReshape(rewriter, op); });
}
