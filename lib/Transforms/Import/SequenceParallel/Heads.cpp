//===- Heads.cpp - Heads that divide --------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Import/SequenceParallel/Heads.h"
#include "Builders/Tensors.h"

#include <numeric>

using namespace mlir;
using namespace mlir::mw;

/// A contraction does not tell heads from the batch, and splitting either is
/// right. In every usual layout the heads come later.
void HeadGrouping::findOldLoops(const Attention &attention) {
  const Indexed &query = attention.query;
  auto differsAlong = [](const Indexed &tensor, unsigned loop) {
    return tensor.has(loop) &&
           countRepeats(tensor.tensor, tensor.getDim(loop)) <
               tensor.getExtent(loop);
  };
  std::optional<unsigned> shared, own;
  for (unsigned loop : query.loops)
    if (loop != attention.queryLoop &&
        llvm::is_contained(attention.rowLoops, loop))
      (differsAlong(attention.key, loop) ? shared : own) = loop;
  if (shared && own && query.getDim(*own) < query.getDim(*shared))
    own.reset();
  // A batch, with one head of keys for all queries.
  if (shared && own && query.getDim(*shared) == 0 && !attention.hasBatchOfOne)
    shared.reset();
  for (std::optional<unsigned> loop : {shared, own}) {
    if (loop) {
      oldLoops.push_back(*loop);
      oldExtents.push_back(query.getExtent(*loop));
    }
  }
}

/// The number of neighbouring query heads for which `tensor` is the same.
int64_t HeadGrouping::countSharers(const Indexed &tensor) const {
  int64_t sharers = 1;
  for (auto [loop, extent] :
       llvm::reverse(llvm::zip_equal(oldLoops, oldExtents))) {
    int64_t repeats = tensor.has(loop)
                          ? countRepeats(tensor.tensor, tensor.getDim(loop))
                          : extent;
    sharers *= repeats;
    if (repeats != extent)
      break;
  }
  return sharers;
}

/// The replacement stands where the first old loop did, or else in front.
Loops HeadGrouping::replaceOldLoops(const Loops &loops,
                                    const Loops &replacement) const {
  auto isOld = [&](unsigned loop) {
    return llvm::is_contained(oldLoops, loop);
  };
  size_t position = llvm::find_if(loops, isOld) - loops.begin();
  Loops replaced = loops;
  llvm::erase_if(replaced, isOld);
  replaced.insert(replaced.begin() + (position == loops.size() ? 0 : position),
                  replacement.begin(), replacement.end());
  return replaced;
}

Indexed HeadGrouping::regroup(const Indexed &tensor) {
  auto getShape = [&](const Loops &loops) {
    return llvm::map_to_vector(loops, [&](unsigned loop) {
      if (loop == headLoop || loop == groupLoop)
        return loop == headLoop ? numHeads : groupSize;
      return tensor.has(loop)
                 ? tensor.getExtent(loop)
                 : oldExtents[llvm::find(oldLoops, loop) - oldLoops.begin()];
    });
  };
  Loops together = replaceOldLoops(tensor.loops, oldLoops);
  Loops grouped = replaceOldLoops(tensor.loops, {headLoop, groupLoop});
  Indexed all =
      EinsumBuilder(builder).copy(tensor, together, getShape(together));
  return {
      buildReshape(builder, builder.getLoc(), all.tensor, getShape(grouped)),
      grouped};
}

Indexed HeadGrouping::takeOnePerGroup(const Indexed &tensor) {
  Indexed all = regroup(tensor);
  unsigned dim = all.getDim(groupLoop);
  Value first = buildSliceAlong(builder, builder.getLoc(), all.tensor, dim,
                                builder.getIndexAttr(0), 1);
  SmallVector<int64_t> shape(all.getShape());
  shape.erase(shape.begin() + dim);
  llvm::erase(all.loops, groupLoop);
  return {buildReshape(builder, builder.getLoc(), first, shape), all.loops};
}

void HeadGrouping::regroupPositions(ScoreCode &code) {
  Location loc = builder.getLoc();
  int64_t stride = numHeads * groupSize;
  for (size_t index : llvm::seq(oldLoops.size())) {
    stride /= oldExtents[index];
    code.replacePosition(builder, oldLoops[index], [&]() -> Value {
      Value head =
          arith::MulIOp::create(builder, code.getPosition(headLoop, loc),
                                buildIndex(builder, loc, groupSize));
      head = arith::AddIOp::create(builder, head,
                                   code.getPosition(groupLoop, loc));
      head = arith::DivUIOp::create(builder, head,
                                    buildIndex(builder, loc, stride));
      return arith::RemUIOp::create(
          builder, head, buildIndex(builder, loc, oldExtents[index]));
    });
  }
}

HeadGrouping::HeadGrouping(ImplicitLocOpBuilder &builder, Attention &attention,
                           int64_t devices)
    : builder(builder), headLoop(attention.nextLoop++),
      groupLoop(attention.nextLoop++) {
  findOldLoops(attention);
  int64_t queryHeads = llvm::product_of(oldExtents);
  int64_t sharers =
      std::gcd(countSharers(attention.key), countSharers(attention.value));
  auto getLoad = [&](int64_t size) {
    return llvm::divideCeilSigned(queryHeads / size, devices) * size;
  };
  for (int64_t size : llvm::seq_inclusive<int64_t>(1, sharers))
    if (sharers % size == 0 && getLoad(size) <= getLoad(groupSize))
      groupSize = size;
  numHeads = queryHeads / groupSize;

  attention.query = regroup(attention.query);
  attention.key = takeOnePerGroup(attention.key);
  attention.value = takeOnePerGroup(attention.value);
  for (Indexed &input : attention.code.inputs.values())
    if (llvm::any_of(oldLoops, [&](unsigned loop) { return input.has(loop); }))
      input = regroup(input);
  regroupPositions(attention.code);
  for (Loops *loops : {&attention.rowLoops, &attention.resultLoops})
    *loops = replaceOldLoops(*loops, {headLoop, groupLoop});
}

Indexed HeadGrouping::restore(const Indexed &result) {
  Loops loops;
  SmallVector<int64_t> shape;
  for (auto [loop, extent] : llvm::zip_equal(result.loops, result.getShape())) {
    if (loop == headLoop) {
      loops.append(oldLoops);
      shape.append(oldExtents);
    } else if (loop != groupLoop) {
      loops.push_back(loop);
      shape.push_back(extent);
    }
  }
  return {buildReshape(builder, builder.getLoc(), result.tensor, shape), loops};
}
