//===- Concats.cpp - Concatenation written as a generic -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Some front ends concatenate with a body that branches on a loop's position
// and reads one of several tensors. As a `tensor.concat`, it can be split along
// that loop too, moving only what crosses the edge of a shard.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Import/Prepare/Prepare.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::mw;

namespace {

struct ConcatMatcher {
  /// Matches `value` as what the body yields for positions in [begin, end).
  bool match(Value value, int64_t begin, int64_t end);
  bool matchBranch(scf::IfOp branch, int64_t begin, int64_t end);
  bool matchRead(tensor::ExtractOp read, int64_t begin, int64_t end);

  linalg::GenericOp op;
  ArrayRef<int64_t> shape;
  std::optional<unsigned> loop = std::nullopt;
  SmallVector<Value> parts = {};
};

} // namespace

/// Matches `value` as the position along some loop plus a constant.
static std::optional<std::pair<unsigned, int64_t>> matchPosition(Value value) {
  if (auto index = value.getDefiningOp<linalg::IndexOp>())
    return std::pair<unsigned, int64_t>(index.getDim(), 0);
  Operation *op = value.getDefiningOp();
  if (!isa_and_nonnull<arith::AddIOp, arith::SubIOp>(op))
    return std::nullopt;
  auto position = matchPosition(op->getOperand(0));
  std::optional<int64_t> constant = getConstantIntValue(op->getOperand(1));
  if (!position || !constant)
    return std::nullopt;
  position->second += isa<arith::AddIOp>(op) ? *constant : -*constant;
  return position;
}

bool ConcatMatcher::matchBranch(scf::IfOp branch, int64_t begin, int64_t end) {
  auto compare = branch.getCondition().getDefiningOp<arith::CmpIOp>();
  if (!compare || branch.getNumResults() != 1)
    return false;
  auto position = matchPosition(compare.getLhs());
  std::optional<int64_t> bound = getConstantIntValue(compare.getRhs());
  if (!position || position->second != 0 || !bound || *bound < begin ||
      *bound > end || loop.value_or(position->first) != position->first)
    return false;
  if (!loop)
    end = shape[position->first];
  loop = position->first;

  Value below = branch.thenYield().getOperand(0),
        above = branch.elseYield().getOperand(0);
  using Predicate = arith::CmpIPredicate;
  if (llvm::is_contained({Predicate::uge, Predicate::sge},
                         compare.getPredicate()))
    std::swap(below, above);
  else if (!llvm::is_contained({Predicate::ult, Predicate::slt},
                               compare.getPredicate()))
    return false;
  return match(below, begin, *bound) && match(above, *bound, end);
}

bool ConcatMatcher::matchRead(tensor::ExtractOp read, int64_t begin,
                              int64_t end) {
  SmallVector<int64_t> expected(shape);
  expected[*loop] = end - begin;
  if (read.getTensor().getType().getShape() != ArrayRef(expected) ||
      op.getRegion().isAncestor(read.getTensor().getParentRegion()))
    return false;
  for (auto [dim, index] : llvm::enumerate(read.getIndices()))
    if (matchPosition(index) !=
        std::pair<unsigned, int64_t>(dim, dim == *loop ? -begin : 0))
      return false;
  parts.push_back(read.getTensor());
  return true;
}

bool ConcatMatcher::match(Value value, int64_t begin, int64_t end) {
  if (auto branch = value.getDefiningOp<scf::IfOp>())
    return matchBranch(branch, begin, end);
  auto read = value.getDefiningOp<tensor::ExtractOp>();
  return read && loop && matchRead(read, begin, end);
}

void mw::raiseConcat(RewriterBase &rewriter, linalg::GenericOp op) {
  if (op->getNumOperands() != 1 || op->getNumResults() != 1)
    return;
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  ConcatMatcher matcher{op, type.getShape()};
  if (!type.hasStaticShape() ||
      !op.getIndexingMapsArray().front().isIdentity() ||
      !matcher.match(op.getBody()->getTerminator()->getOperand(0), 0,
                     INT64_MAX) ||
      !isMemoryEffectFree(op))
    return;
  detachAnnotations(rewriter, op);
  rewriter.replaceOpWithNewOp<tensor::ConcatOp>(op, type, *matcher.loop,
                                                matcher.parts);
}
