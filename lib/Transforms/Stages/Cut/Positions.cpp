//===- Positions.cpp - Both passes along one line -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Stages/Cut/Positions.h"
#include "Analysis/TrainingStep.h"
#include "Transforms/Stages/Passes.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::stages;

/// The ops that read only what the loop carries, such as a reshard of a total.
/// They belong with the op that adds to it, wherever the program has them.
static DenseSet<Operation *> findPreparations(scf::ForOp loop,
                                              const Copies &copies) {
  DenseSet<Operation *> found;
  for (Operation &op : loop.getBody()->without_terminator()) {
    if (op.getNumOperands() != 1 || op.getNumRegions() != 0)
      continue;
    Value read = op.getOperand(0);
    auto argument = dyn_cast<BlockArgument>(read);
    if (argument ? loop.getTiedLoopInit(argument) && !copies.isCounter(read)
                 : found.contains(read.getDefiningOp()))
      found.insert(&op);
  }
  return found;
}

Positions::Positions(scf::ForOp loop, Operation *forwardEnd,
                     const Copies &copies, const StageSettings &settings)
    : loop(loop), copies(copies), settings(settings) {
  DenseSet<Operation *> preparations = findPreparations(loop, copies);
  findPasses(forwardEnd, preparations);
  placeForward(preparations);
  findUses();
  placeBackward();
  lowerBranches();
}

void Positions::findPasses(Operation *forwardEnd,
                           const DenseSet<Operation *> &preparations) {
  DenseSet<Operation *> late;
  for (Operation &op : llvm::reverse(loop.getBody()->without_terminator())) {
    if (copies.contains(&op))
      continue;
    bool isLate = forwardEnd && forwardEnd->isBeforeInBlock(&op);
    if (!isLate && preparations.contains(&op) && !op.use_empty()) {
      isLate = true;
      forEachUser(&op, [&](Operation *user) { isLate &= late.contains(user); });
    }
    if (isLate)
      late.insert(&op);
    (isLate ? backward : forward).push_back(&op);
  }
  std::ranges::reverse(forward);
  std::ranges::reverse(backward);
}

std::optional<size_t> Positions::find(Operation *op) const {
  auto found = positions.find(op);
  return found == positions.end() ? std::nullopt : std::optional(found->second);
}

void Positions::forEachUser(Operation *op,
                            function_ref<void(Operation *)> visit) const {
  for (Operation *user : op->getUsers())
    visit(op->getBlock()->findAncestorOpInBlock(*user));
}

//===----------------------------------------------------------------------===//
// The forward pass
//===----------------------------------------------------------------------===//

void Positions::placeForward(const DenseSet<Operation *> &preparations) {
  auto isOnSide = [&](Operation *op) {
    return preparations.contains(op) ||
           (op->getNumResults() > 0 && !copies.readsData(op->getResult(0)));
  };
  SmallVector<Operation *> side = llvm::filter_to_vector(forward, isOnSide);
  if (std::ssize(forward) - std::ssize(side) < settings.numStages)
    side.clear();
  for (Operation *op : forward)
    if (side.empty() || !isOnSide(op))
      positions[op] = numPositions++;
  numPositions = std::max<size_t>(numPositions, 1);
  placeSideOps(side);
}

/// Ops that read only weights, such as a penalty on each, go where those are
/// first needed, wherever the program has them.
void Positions::placeSideOps(ArrayRef<Operation *> ops) {
  for (Operation *op : llvm::reverse(ops)) {
    size_t needed = size() - 1;
    forEachUser(op, [&](Operation *user) {
      needed = std::min(needed, find(user).value_or(needed));
    });
    positions[op] = needed;
  }
  findUses();
  for (Operation *op : ops) {
    std::optional<size_t> ready;
    forEachRead(op, [&](OpOperand &use) {
      ready = std::max({ready, find(use.get().getDefiningOp()),
                        findUse(use.get(), /*bound=*/0)});
    });
    positions[op] = ready.value_or(at(op));
  }
}

void Positions::findUses() {
  uses.clear();
  lastReads.clear();
  for (Operation *op : forward) {
    for (Value result : op->getResults())
      lastReads[result] = at(op);
    forEachRead(op, [&](OpOperand &use) {
      if (Value source = copies.getSource(use.get()))
        uses[source].push_back(at(op));
      else if (auto last = lastReads.find(use.get()); last != lastReads.end())
        last->second = std::max(last->second, at(op));
    });
  }
  for (auto &entry : uses)
    llvm::sort(entry.second);
}

static size_t findNearest(ArrayRef<size_t> positions, size_t bound) {
  const size_t *after = llvm::upper_bound(positions, bound);
  return after == positions.begin() ? *after : after[-1];
}

std::optional<size_t> Positions::findUse(Value value, size_t bound) const {
  Value source = copies.getSource(value);
  const auto *found = source ? uses.find(source) : uses.end();
  if (found == uses.end())
    return std::nullopt;
  return findNearest(found->second, bound);
}

//===----------------------------------------------------------------------===//
// The backward pass
//===----------------------------------------------------------------------===//

/// No op goes before a weight that it, or an op after it, reads. Otherwise one
/// early value that all layers' gradients read would draw them all to itself.
DenseMap<Operation *, size_t> Positions::findLowerBounds() const {
  DenseMap<Operation *, size_t> bounds;
  for (Operation *op : llvm::reverse(backward)) {
    size_t bound = 0;
    forEachUser(op, [&](Operation *user) {
      bound = std::max(bound, bounds.lookup(user));
    });
    forEachRead(op, [&](OpOperand &use) {
      if (copies.isLearned(use.get()))
        bound = std::max(bound, findUse(use.get(), /*bound=*/0).value_or(0));
    });
    bounds[op] = bound;
  }
  return bounds;
}

void Positions::placeBackward() {
  DenseMap<Operation *, size_t> lowerBounds = findLowerBounds();
  for (Operation *op : backward) {
    size_t bound = size() - 1;
    forEachRead(op, [&](OpOperand &use) {
      if (!lastReads.contains(use.get()))
        bound =
            std::min(bound, find(use.get().getDefiningOp()).value_or(bound));
    });
    size_t position = bound;
    forEachRead(op, [&](OpOperand &use) {
      size_t read = lastReads.lookup_or(use.get(), bound);
      position = std::min(position, findUse(use.get(), bound).value_or(read));
    });
    positions[op] = std::max(position, lowerBounds.at(op));
  }
}

/// For each yielded value that ends as a parameter's gradient, where the
/// forward pass reads that parameter.
DenseMap<Value, SmallVector<size_t, 2>> Positions::findUsesOfTotals() const {
  DenseMap<Value, SmallVector<size_t, 2>> byArgument, byTotal;
  for (const auto &[source, list] : uses) {
    Value root = source;
    while (root.getDefiningOp() && root.getDefiningOp()->getNumOperands() > 0)
      root = root.getDefiningOp()->getOperand(0);
    llvm::append_range(byArgument[root], list);
  }

  Block &body = *loop->getBlock();
  Operation *yield = &loop->getRegion(0).front().back();
  for (OpOperand &result : body.back().getOpOperands()) {
    std::optional<unsigned> tied =
        settings.getTiedArgument(result.getOperandNumber());
    if (!tied || *tied >= body.getNumArguments())
      continue;
    SmallVector<size_t, 2> list = byArgument.lookup(body.getArgument(*tied));
    llvm::sort(list);
    SetVector<Value> reached;
    reached.insert(result.get());
    for (size_t next = 0; next < reached.size() && !list.empty(); ++next) {
      auto value = dyn_cast<OpResult>(reached[next]);
      if (value && value.getOwner() == loop)
        byTotal[yield->getOperand(value.getResultNumber())] = list;
      else if (value)
        forEachRead(value.getOwner(), [&](OpOperand &use) {
          if (isLarge(use.get()))
            reached.insert(use.get());
        });
    }
  }
  return byTotal;
}

/// A gradient that enters a layer is cast, transposed and summed for a bias.
/// None of those ops reads anything of the forward pass, so they have stayed
/// with the layer before. With their users, only the gradient itself has to be
/// sent.
void Positions::lowerBranches() {
  DenseSet<Operation *> branches;
  for (Operation *op : backward) {
    SetVector<Value> read;
    bool isAnchored = false;
    forEachRead(op, [&](OpOperand &use) {
      isAnchored |= lastReads.contains(use.get()) || findUse(use.get(), 0);
      if (find(use.get().getDefiningOp()))
        read.insert(use.get());
    });
    // An op that only prepares a total has no place of its own either.
    bool forks =
        read.size() == 1 &&
        (!read[0].hasOneUse() || branches.contains(read[0].getDefiningOp()));
    if (!isAnchored && (forks || read.empty()))
      branches.insert(op);
  }

  DenseMap<Value, SmallVector<size_t, 2>> totals = findUsesOfTotals();
  for (Operation *op : llvm::reverse(backward)) {
    if (!branches.contains(op))
      continue;
    std::optional<size_t> needed;
    forEachUser(
        op, [&](Operation *user) { needed = std::max(needed, find(user)); });
    for (Value result : op->getResults())
      if (auto total = totals.find(result); total != totals.end())
        needed =
            std::max(needed.value_or(0), findNearest(total->second, at(op)));
    positions[op] = std::min(at(op), needed.value_or(at(op)));
  }
}
