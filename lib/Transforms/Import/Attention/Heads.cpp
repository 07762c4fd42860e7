//===- Heads.cpp - Heads that are shared ----------------------------------===//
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

/// Puts `minor` after `loop`, from which it was split.
static void refine(Loops &loops, unsigned loop, unsigned minor) {
  if (auto *major = llvm::find(loops, loop); major != loops.end())
    loops.insert(std::next(major), minor);
}

/// The sum of `view` along `loop`, if the program takes it and nothing else.
static std::optional<View> findSum(LoopSpace &space, View view, unsigned loop) {
  while (view.has(loop)) {
    if (!view.tensor.hasOneUse())
      return std::nullopt;
    OpOperand &use = *view.tensor.use_begin();
    if (isPlainReshape(use.getOwner())) {
      view.tensor = use.getOwner()->getResult(0);
      continue;
    }
    std::optional<NamedOp> named = space.nameUser(use, view.loops);
    if (!named || !named->getUnnamed().empty() || use.getOperandNumber() != 0)
      return std::nullopt;
    size_t before = view.loops.size();
    view = named->getResult();
    bool isSum =
        isPlainSum(named->op) && !view.has(loop) &&
        view.loops.size() + 1 == before &&
        llvm::hasSingleElement(named->op.getBlock()->without_terminator()) &&
        matchReduction(named->op, 0)->terms.front()->get() ==
            named->op.getBlock()->getArgument(0);
    if (!isSum && !isCopy(named->op))
      return std::nullopt;
  }
  return view;
}

namespace {
class HeadGrouper {
public:
  HeadGrouper(ImplicitLocOpBuilder &builder, Attention &attention)
      : builder(builder), attention(attention), space(attention.space) {
    if (attention.backward)
      gradients = MutableArrayRef<View>(attention.backward->gradients).slice(1);
  }

  void run();

private:
  Indexed materialize(const View &view) {
    return space.materialize(builder, builder.getLoc(), view);
  }
  int64_t countCopies(const View &view, unsigned loop);
  bool sumGradients(unsigned loop, int64_t copies);
  unsigned splitLoop(unsigned loop, int64_t minor);
  View takeFirst(const View &view, unsigned loop);
  void shareCopies(unsigned loop);
  void repeatLikeGradients();
  void nameLoops();

  ImplicitLocOpBuilder &builder;
  Attention &attention;
  LoopSpace &space;
  /// Of the keys and the values.
  MutableArrayRef<View> gradients;
};
} // namespace

int64_t HeadGrouper::countCopies(const View &view, unsigned loop) {
  if (!view.has(loop))
    return space.getExtent(loop);
  Indexed tensor = materialize(view);
  return countRepeats(tensor.tensor, tensor.getDim(loop));
}

/// One head has one gradient, so the program must add up those of its copies.
/// The gradients become those sums.
bool HeadGrouper::sumGradients(unsigned loop, int64_t copies) {
  LoopSpace finer = space;
  unsigned minor =
      copies == space.getExtent(loop) ? loop : finer.splitLoop(loop, copies);
  SmallVector<View, 2> sums(gradients);
  for (View &sum : sums) {
    if (minor != loop)
      refine(sum.loops, loop, minor);
    std::optional<View> found = findSum(finer, sum, minor);
    if (!found)
      return false;
    sum = *found;
  }
  llvm::copy(sums, gradients.begin());
  return true;
}

/// Leaves the gradients of keys and values alone, which lack the new loop.
unsigned HeadGrouper::splitLoop(unsigned loop, int64_t extent) {
  unsigned minor = space.splitLoop(loop, extent);
  SmallVector<View *> views = {&attention.query, &attention.key,
                               &attention.value, &attention.result};
  for (View &input : attention.code.inputs.values())
    views.push_back(&input);
  if (auto &backward = attention.backward)
    views.append({&backward->cotangent, &backward->gradients.front()});
  for (View *view : views)
    refine(view->loops, loop, minor);
  refine(attention.rowLoops, loop, minor);

  ScoreCode &code = attention.code;
  Location loc = builder.getLoc();
  code.replacePosition(builder, loop, [&]() -> Value {
    Value major = arith::MulIOp::create(builder, code.getPosition(loop, loc),
                                        buildIndex(builder, loc, extent));
    return arith::AddIOp::create(builder, major, code.getPosition(minor, loc));
  });
  return minor;
}

View HeadGrouper::takeFirst(const View &view, unsigned loop) {
  if (!view.has(loop))
    return view;
  if (std::optional<NamedOp> named = space.nameProducer(view.skipReshapes());
      named && isCopy(named->op) && !named->getInput(0).has(loop) &&
      named->getInput(0).loops.size() + 1 == view.loops.size())
    return named->getInput(0);
  Indexed all = materialize(view);
  View first{buildSliceAlong(builder, builder.getLoc(), all.tensor,
                             all.getDim(loop), builder.getIndexAttr(0), 1),
             view.loops};
  llvm::erase(first.loops, loop);
  return first;
}

void HeadGrouper::shareCopies(unsigned loop) {
  int64_t copies = std::gcd(countCopies(attention.key, loop),
                            countCopies(attention.value, loop));
  if (copies == 1 || !sumGradients(loop, copies))
    return;
  if (copies < space.getExtent(loop))
    loop = splitLoop(loop, copies);
  attention.key = takeFirst(attention.key, loop);
  attention.value = takeFirst(attention.value, loop);
}

void HeadGrouper::repeatLikeGradients() {
  for (auto [primal, gradient] :
       llvm::zip(std::array{&attention.key, &attention.value}, gradients))
    if (gradient.loops.size() > primal->loops.size())
      *primal = {EinsumBuilder(builder)
                     .copy(materialize(*primal), gradient.loops,
                           space.getShape(gradient.loops))
                     .tensor,
                 gradient.loops};
}

/// A contraction does not tell heads from the batch, and splitting either is
/// right. In every usual layout the heads come later.
void HeadGrouper::nameLoops() {
  const View &query = attention.query;
  std::optional<unsigned> &shared = attention.headLoop;
  std::optional<unsigned> &own = attention.groupLoop;
  for (unsigned loop : query.loops) {
    if (loop == attention.queryLoop ||
        !llvm::is_contained(attention.rowLoops, loop))
      continue;
    if (attention.key.has(loop))
      own.reset();
    (attention.key.has(loop) ? shared : own) = loop;
  }
  // A batch, with one head of keys for all queries.
  if (own && shared == query.loops.front() &&
      getTensorType(query.tensor).getDimSize(0) != 1)
    shared.reset();
}

void HeadGrouper::run() {
  for (unsigned loop : Loops(attention.rowLoops))
    if (loop != attention.queryLoop && attention.query.has(loop))
      shareCopies(loop);
  repeatLikeGradients();
  nameLoops();
}

void mw::groupHeads(ImplicitLocOpBuilder &builder, Attention &attention) {
  HeadGrouper(builder, attention).run();
}
