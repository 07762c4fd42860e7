//===- Sums.cpp - Adding before sending -----------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/NcclForms.h"
#include "Builders/Tensors.h"
#include "Dialect/Combiners.h"
#include "Transforms/Comm/Optimize/Rewrites.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::mw;

bool mw::isAddition(Operation *op) {
  if (op->getNumResults() != 1 || op->getNumOperands() < 2)
    return false;
  auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  if (!type || op->getOperand(0).getType() != type ||
      op->getOperand(1).getType() != type)
    return false;
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (!structured)
    return isa<arith::AddFOp, arith::AddIOp>(op);

  Block &body = *structured.getBlock();
  if (structured.getNumDpsInputs() != 2 || !llvm::hasNItems(body, 2))
    return false;
  Operation &add = body.front();
  return matchCombiner(&add) == Combiner::Sum &&
         body.back().getOperand(0) == add.getResult(0) &&
         llvm::is_contained(add.getOperands(), body.getArgument(0)) &&
         llvm::is_contained(add.getOperands(), body.getArgument(1)) &&
         structured.getNumReductionLoops() == 0 &&
         llvm::all_equal(structured.getIndexingMapsArray());
}

/// The addition that has `value` as a term and is its only user, or null.
static Operation *getAddingUser(Value value) {
  Operation *user = getOnlyUser(value);
  if (!user || value.use_begin()->getOperandNumber() >= 2 || !isAddition(user))
    return nullptr;
  return user;
}

/// Adds two tensors, either of which may be null for none.
static Value buildAddition(OpBuilder &builder, Location loc, Value lhs,
                           Value rhs) {
  if (!lhs || !rhs)
    return lhs ? lhs : rhs;
  return buildMap(builder, loc, getTensorType(lhs).getElementType(), {lhs, rhs},
                  [&](OpBuilder &body, ValueRange terms) {
                    return buildCombine(body, loc, Combiner::Sum, terms[0],
                                        terms[1]);
                  });
}

/// Erases `op`, and the empty tensor that only it wrote into.
static void eraseAddition(RewriterBase &rewriter, Operation *op) {
  auto empty = op->getOperands().back().getDefiningOp<tensor::EmptyOp>();
  rewriter.eraseOp(op);
  if (empty && empty->use_empty())
    rewriter.eraseOp(empty);
}

//===----------------------------------------------------------------------===//
// Trees of additions
//===----------------------------------------------------------------------===//

namespace {
/// Additions whose results only other additions of the tree use.
struct SumTree {
  /// Finds the whole tree of which `addition` is a part.
  explicit SumTree(Operation *addition);

  /// The root first, and each of the others after its user.
  SmallVector<Operation *> additions;
  /// The ops whose results only the tree uses, as terms.
  SmallVector<Operation *> leaves;
};
} // namespace

SumTree::SumTree(Operation *addition) {
  while (Operation *user = getAddingUser(addition->getResult(0)))
    addition = user;
  additions.push_back(addition);
  for (size_t next = 0; next < additions.size(); ++next)
    for (Value term : additions[next]->getOperands().take_front(2))
      if (Operation *op = term.getDefiningOp(); op && getOnlyUser(term))
        (isAddition(op) ? additions : leaves).push_back(op);
}

/// Rewrites `f(a) + b + f(c)` to `b + f(a + c)`, for a collective `f` that is
/// linear. If `a` and `c` come from collectives in turn, those match next.
template <typename OpT>
static LogicalResult addBeforeSending(OpT op, PatternRewriter &rewriter) {
  Operation *user = getAddingUser(op);
  if (!user || getReducingCombiner(op).value_or(Combiner::Sum) != Combiner::Sum)
    return failure();
  SumTree tree(user);
  SmallVector<Operation *> merged =
      llvm::filter_to_vector(tree.leaves, [&](Operation *leaf) {
        return isa<OpT>(leaf) && isSameCollective(leaf, op);
      });
  if (merged.size() < 2)
    return failure();

  // Each value of the tree is `f(unsent) + rest`. New additions take the places
  // of the old ones, so that no term has to live longer.
  struct Parts {
    Value unsent, rest;
  };
  DenseMap<Value, Parts> parts;
  for (Operation *leaf : merged)
    parts[leaf->getResult(0)] = {leaf->getOperand(0), nullptr};
  SmallVector<Operation *> replaced;
  for (Operation *addition : llvm::reverse(tree.additions)) {
    Value left = addition->getOperand(0), right = addition->getOperand(1);
    if (!parts.contains(left) && !parts.contains(right))
      continue;
    Parts lhs = parts.lookup_or(left, Parts{nullptr, left});
    Parts rhs = parts.lookup_or(right, Parts{nullptr, right});
    Location loc = addition->getLoc();
    rewriter.setInsertionPoint(addition);
    parts[addition->getResult(0)] = {
        buildAddition(rewriter, loc, lhs.unsent, rhs.unsent),
        buildAddition(rewriter, loc, lhs.rest, rhs.rest)};
    replaced.push_back(addition);
  }

  Operation *root = tree.additions.front();
  Parts total = parts.at(root->getResult(0));
  Operation *sent = rewriter.clone(*op);
  sent->setOperand(0, total.unsent);
  for (Operation *leaf : merged)
    absorbCollective(sent, leaf);
  rewriter.replaceAllOpUsesWith(
      root,
      buildAddition(rewriter, root->getLoc(), total.rest, sent->getResult(0)));
  for (Operation *addition : llvm::reverse(replaced))
    eraseAddition(rewriter, addition);
  for (Operation *leaf : merged)
    rewriter.eraseOp(leaf);
  return success();
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

/// A loop that only adds all-reduced terms to a carried value can add the
/// device's own terms to zero instead. The start value joins afterwards, so
/// that it counts once.
static LogicalResult reduceAfterLoop(AllReduceOp op,
                                     PatternRewriter &rewriter) {
  auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
  Operation *addition = getAddingUser(op);
  if (!loop || !addition || op.getCombiner() != Combiner::Sum)
    return failure();
  Value sum = addition->getResult(0);
  if (!isa_and_nonnull<scf::YieldOp>(getOnlyUser(sum)))
    return failure();
  unsigned index = sum.use_begin()->getOperandNumber();
  BlockArgument carried = loop.getRegionIterArg(index);
  // The addition may also name the carried value as its destination.
  if (!llvm::is_contained(addition->getOperands().take_front(2), carried) ||
      !llvm::all_of(carried.getUsers(),
                    [&](Operation *user) { return user == addition; }))
    return failure();
  if (std::optional<APInt> trips = loop.getStaticTripCount();
      trips && trips->ule(1))
    return failure();

  Location loc = addition->getLoc();
  OpOperand &init = loop.getInitArgsMutable()[index];
  Value start = init.get();
  rewriter.setInsertionPoint(loop);
  Value zeros =
      buildFilled(rewriter, loc, tensor::getMixedSizes(rewriter, loc, start),
                  buildZero(rewriter, loc, op.getType().getElementType()));
  rewriter.modifyOpInPlace(loop, [&] { init.set(zeros); });

  rewriter.setInsertionPointAfter(loop);
  Operation *reduce = rewriter.clone(*op);
  Value total = buildAddition(rewriter, loc, start, reduce->getResult(0));
  rewriter.replaceAllUsesWith(loop.getResult(index), total);
  reduce->setOperand(0, loop.getResult(index));
  rewriter.replaceOp(op, op.getInput());
  return success();
}

void mw::populateSumPatterns(RewritePatternSet &patterns) {
  patterns.add(addBeforeSending<AllGatherOp>)
      .add(addBeforeSending<AllReduceOp>)
      .add(addBeforeSending<AllToAllOp>)
      .add(addBeforeSending<BroadcastOp>)
      .add(addBeforeSending<PermuteOp>)
      .add(addBeforeSending<ReduceScatterOp>)
      .add(reduceAfterLoop);
}
