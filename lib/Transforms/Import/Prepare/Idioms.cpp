//===- Idioms.cpp - Ops that have better spellings ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/StructuredOps.h"
#include "Builders/Tensors.h"
#include "Transforms/Import/Prepare/Prepare.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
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

static void expandReshape(RewriterBase &rewriter, Operation *op) {
  auto from = dyn_cast<RankedTensorType>(op->getOperand(0).getType());
  auto to = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  if (!from || !to || !from.hasStaticShape() || !to.hasStaticShape() ||
      from.getNumElements() == 0)
    return;
  detachAnnotations(rewriter, op);
  rewriter.replaceOp(op, buildReshape(rewriter, op->getLoc(), op->getOperand(0),
                                      to.getShape()));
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
      .Case([&](linalg::GenericOp generic) { raiseConcat(rewriter, generic); })

      .Case<tensor::ReshapeOp, tosa::ReshapeOp>(
          [&](auto) { expandReshape(rewriter, op); });
}
