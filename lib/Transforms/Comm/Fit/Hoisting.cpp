//===- Hoisting.cpp - Collectives once a step -----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Comm/Fit/Hoisting.h"
#include "Analysis/NcclForms.h"
#include "Analysis/TrainingStep.h"
#include "Builders/Tensors.h"
#include "Transforms/Common/Accumulation.h"
#include "meshwright/Dialect/CostInterface.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

/// Adds to `ops` all that they need from the body of `loop`, and sorts them.
/// What `stop` is made from is left out. Fails if any differs between trips, or
/// is a barrier other than `entry`.
static LogicalResult addInvariantSources(SetVector<Operation *> &ops,
                                         scf::ForOp loop, Operation *entry,
                                         Value stop) {
  bool varies = false;
  for (size_t next = 0; next < ops.size() && !varies; ++next) {
    varies = !isMemoryEffectFree(ops[next]) ||
             (isa<BarrierOp>(ops[next]) && ops[next] != entry);
    forEachRead(ops[next], [&](OpOperand &use) {
      if (use.get() == stop || use.get().getParentBlock() != loop.getBody())
        return;
      if (Operation *source = use.get().getDefiningOp())
        ops.insert(source);
      else
        varies = true;
    });
  }
  if (varies)
    return failure();
  SmallVector<Operation *> sorted = ops.takeVector();
  llvm::sort(sorted, std::mem_fn(&Operation::isBeforeInBlock));
  ops.insert_range(sorted);
  return success();
}

//===----------------------------------------------------------------------===//
// Gathers
//===----------------------------------------------------------------------===//

/// The gathers of the weight that enters by `entry`, and the ops that follow.
static SetVector<Operation *> findGathers(BarrierOp entry,
                                          const DenseSet<Value> &weights) {
  SetVector<Operation *> reached, gathers;
  reached.insert(entry);
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *op = reached[next];
    if (isa<AllGatherOp>(op))
      gathers.insert(op);
    for (Operation *user : op->getUsers()) {
      if (user->getBlock() != op->getBlock() || user->getNumResults() != 1 ||
          !weights.contains(user->getResult(0)) ||
          getMovement(user).reads == Movement::Reads::Repeatedly)
        continue;
      reached.insert(user);
      if (gathers.contains(op))
        gathers.insert(user);
    }
  }
  return gathers;
}

static SmallVector<BarrierOp> findEntries(scf::ForOp loop,
                                          const DenseSet<Value> &weights) {
  return llvm::filter_to_vector(loop.getOps<BarrierOp>(), [&](BarrierOp op) {
    return op->getNumResults() == 1 && weights.contains(op.getResult(0)) &&
           loop.isDefinedOutsideOfLoop(op.getOperand(0));
  });
}

void mw::removeEntryBarriers(FunctionOpInterface function) {
  scf::ForOp loop = findMicrobatchLoop(function);
  if (!loop)
    return;
  for (BarrierOp entry : findEntries(loop, findWeights(function))) {
    entry->replaceAllUsesWith(entry->getOperands());
    entry.erase();
  }
}

bool mw::gatherOnce(FunctionOpInterface function, double room) {
  scf::ForOp loop = findMicrobatchLoop(function);
  if (!loop)
    return false;
  bool hasMoved = false;
  DenseSet<Value> weights = findWeights(function);
  for (BarrierOp entry : findEntries(loop, weights)) {
    SetVector<Operation *> ops = findGathers(entry, weights);
    if (ops.empty() ||
        failed(addInvariantSources(ops, loop, entry, /*stop=*/nullptr)))
      continue;
    SetVector<Value> held;
    for (Operation *op : ops) {
      if (llvm::all_of(op->getUsers(),
                       [&](Operation *user) { return ops.contains(user); }))
        continue;
      Value root = op->getResult(0);
      while (isa<OpResult>(root) && getViewed(cast<OpResult>(root)))
        root = getViewed(cast<OpResult>(root));
      if (isa<OpResult>(root))
        held.insert(root);
    }
    double bytes = 0;
    for (Value value : held)
      bytes += getTensorBytes(value.getType());
    if (bytes > room)
      continue;
    room -= bytes;
    hasMoved = true;
    for (Operation *op : ops) {
      op->moveBefore(loop);
      if (isa<BarrierOp>(op)) {
        op->replaceAllUsesWith(op->getOperands());
        op->erase();
      }
    }
  }
  return hasMoved;
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

/// The input of the first collective on the way to `term`, if only linear ops
/// that serve nothing else follow it.
static Value findUnsent(Value term, Block *body) {
  Value unsent;
  for (Operation *op; (op = term.getDefiningOp()) && op->getBlock() == body &&
                      term.hasOneUse() && commutesWithSum(op);) {
    term = op->getOperand(0);
    if (sendsData(op))
      unsent = term;
  }
  return unsent && getTensorType(unsent).hasStaticShape() ? unsent : nullptr;
}

/// What `addition` adds to a total that starts from zero, or null.
static Value getTerm(Operation *addition, Value total, Value start) {
  if (!addition || !total.hasOneUse() || !getRunningTotal(addition))
    return nullptr;
  auto splat = dyn_cast_or_null<FloatAttr>(getSplatValue(start));
  return splat && splat.getValue().isZero() &&
                 addition->getOperands().back() == total
             ? getAccumulatedTerm(addition)
             : nullptr;
}

namespace {
/// A total that a loop carries, whose terms are sent before they are added.
struct SentSum {
  static std::optional<SentSum> match(scf::ForOp loop, unsigned index);

  /// The type of the total, were the device's own terms added instead.
  RankedTensorType getUnsentTotalType() const;
  void addUnsentTerms();
  void sendAfterLoop();

  scf::ForOp loop;
  unsigned index;
  Operation *addition;
  Value term, unsent;
  /// From `unsent` to `term`, in order.
  SetVector<Operation *> ops = {};
};
} // namespace

std::optional<SentSum> SentSum::match(scf::ForOp loop, unsigned index) {
  Operation *addition = loop.getYieldedValues()[index].getDefiningOp();
  Value term = getTerm(addition, loop.getRegionIterArg(index),
                       loop.getInitArgs()[index]);
  Value unsent = term ? findUnsent(term, loop.getBody()) : nullptr;
  if (!unsent)
    return std::nullopt;
  SentSum sum{loop, index, addition, term, unsent};
  sum.ops.insert(term.getDefiningOp());
  if (failed(addInvariantSources(sum.ops, loop, /*entry=*/nullptr, unsent)))
    return std::nullopt;
  return sum;
}

RankedTensorType SentSum::getUnsentTotalType() const {
  Type own = getElementTypeOrSelf(unsent);
  Type total = getElementTypeOrSelf(addition->getResult(0));
  return getTensorType(unsent).clone(
      getElementBytes(own) > getElementBytes(total) ? own : total);
}

void SentSum::addUnsentTerms() {
  RankedTensorType type = getUnsentTotalType();
  Location loc = addition->getLoc();
  OpOperand &init = loop.getInitArgsMutable()[index];
  Operation *start = init.get().getDefiningOp();
  OpBuilder builder(loop);
  init.set(buildNeutralLike(builder, loc, type, type.getElementType()));
  if (isOpTriviallyDead(start))
    start->erase();

  Value total = loop.getRegionIterArg(index);
  total.setType(type);
  loop.getResult(index).setType(type);
  builder.setInsertionPointAfterValue(unsent);
  if (unsent.getParentBlock() != loop.getBody())
    builder.setInsertionPoint(addition);
  loop.getBody()->back().setOperand(
      index, buildAccumulation(builder, loc, total, unsent));
}

void SentSum::sendAfterLoop() {
  // Just before its first use, so that the sums are not all held twice.
  Value sum = loop.getResult(index);
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(sum.getUses()));
  Operation *firstUser = &loop->getBlock()->back();
  for (OpOperand *use : uses)
    if (Operation *user =
            loop->getBlock()->findAncestorOpInBlock(*use->getOwner());
        user->isBeforeInBlock(firstUser))
      firstUser = user;

  OpBuilder builder(firstUser);
  Location loc = addition->getLoc();
  Type element = getElementTypeOrSelf(addition->getResult(0));
  IRMapping mapping;
  mapping.map(unsent, buildElementCast(builder, loc, sum,
                                       getElementTypeOrSelf(unsent)));
  for (Operation *op : ops)
    builder.clone(*op, mapping);
  sum = buildElementCast(builder, loc, mapping.lookup(term), element);
  for (OpOperand *use : uses)
    use->set(sum);
  addition->erase();
  for (Operation *op : llvm::reverse(ops))
    if (op->use_empty())
      op->erase();
}

bool mw::reduceOnce(FunctionOpInterface function, double room) {
  scf::ForOp loop = findMicrobatchLoop(function);
  bool hasMoved = false;
  for (unsigned index = 0; loop && index < loop.getNumResults(); ++index) {
    std::optional<SentSum> sum = SentSum::match(loop, index);
    if (!sum)
      continue;
    double bytes = getTensorBytes(sum->getUnsentTotalType()) -
                   getTensorBytes(loop.getResult(index).getType());
    if (bytes > std::max(room, 0.0))
      continue;
    room -= bytes;
    hasMoved = true;
    sum->addUnsentTerms();
    sum->sendAfterLoop();
  }
  return hasMoved;
}
