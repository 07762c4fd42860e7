//===- Outline.cpp - A reshard's plan, kept for pricing -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/AutoShard/Outline.h"
#include "Analysis/OpCosts.h"
#include "Sharding/ReshardStep.h"
#include "Transforms/Common/WireFormat.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::search;
using meshwright::CollectiveKind;
using meshwright::CostModel;

static double countDevices(AxisSpan axes) {
  return static_cast<double>(getGroupSize(axes));
}

namespace {
/// Adds up the times of collectives, each given by the elements of its larger
/// buffer.
class Stopwatch {
public:
  Stopwatch(const CostModel &costs, Type type, size_t rank)
      : costs(costs), type(type),
        duration{.exchanged = llvm::SmallBitVector(rank)} {}

  void move(CollectiveKind kind, AxisSpan axes, double elements);
  void reduce(CollectiveKind kind, AxisSpan axes, double elements,
              Combiner combiner);
  void sum(AxisSpan axes, double elements) {
    reduce(CollectiveKind::AllReduce, axes, elements, Combiner::Sum);
  }
  void exchange(const llvm::SmallBitVector &dims) {
    duration.exchanged |= dims;
  }

  /// The transposes of steps.
  void undoSplit(const Outline::Step &step);
  void undoGather(const Outline::Step &step, AxisList &pending);
  void undoReduction(const Outline::Step &step, Combiner combiner);

  Duration getDuration() && { return std::move(duration); }

private:
  void add(CollectiveKind kind, AxisSpan axes, double elements, Type wireType);

  const CostModel &costs;
  Type type;
  Duration duration;
  /// The group of the last collective, if a following gather can merge with it.
  AxisList lastGather;
  meshwright::TimeCurve beforeLastGather;
};
} // namespace

void Stopwatch::add(CollectiveKind kind, AxisSpan axes, double elements,
                    Type wireType) {
  if (getAmountSent(kind, getGroupSize(axes), elements) == 0)
    return;
  meshwright::TimeCurve curve = costs.getCurve(kind, axes);
  if (auto levels = costs.findHierarchy(kind, axes))
    curve.allow(levels->curve);
  duration.seconds.append(curve, elements * getElementBytes(wireType));
  lastGather.clear();
}

void Stopwatch::move(CollectiveKind kind, AxisSpan axes, double elements) {
  std::optional<WireFormat> format = WireFormat::get(type, std::nullopt);
  add(kind, axes, elements, format ? format->getWireType() : type);
}

void Stopwatch::reduce(CollectiveKind kind, AxisSpan axes, double elements,
                       Combiner combiner) {
  if (std::optional<WireFormat> format = WireFormat::get(type, combiner))
    return add(kind, axes, elements, format->getWireType());
  // Each device fetches all partial results, and combines them itself.
  if (kind == CollectiveKind::AllReduce)
    return move(CollectiveKind::AllGather, axes, elements * countDevices(axes));
  move(CollectiveKind::AllToAll, axes, elements);
}

void Stopwatch::undoSplit(const Outline::Step &step) {
  double whole = step.after * countDevices(step.axes);
  bool isUnpadded = whole == step.before;
  // `mw-optimize-comm` makes one of two unpadded gathers on the same link.
  AxisList merged;
  if (isUnpadded && !lastGather.empty() &&
      &costs.getLink(lastGather) == &costs.getLink(step.axes)) {
    merged = lastGather;
    duration.seconds = beforeLastGather;
  }
  beforeLastGather = duration.seconds;
  llvm::append_range(merged, step.axes);
  move(CollectiveKind::AllGather, merged, whole);
  exchange(step.exchanged);
  if (isUnpadded)
    lastGather = std::move(merged);
}

/// Each dimension is cut major axis first: for free until the first pending
/// axis, and then by a reduce-scatter for as long as the axes are pending.
void Stopwatch::undoGather(const Outline::Step &step, AxisList &pending) {
  auto isPending = [&](const AxisRef &axis) {
    return coversAxes(pending, {&axis, 1});
  };
  AxisList scattered, late;
  for (auto [dim, axes] : llvm::enumerate(step.gathered)) {
    AxisList parts = refineAxes(axes, pending);
    auto begin = llvm::find_if(parts, isPending);
    auto end = std::find_if_not(begin, parts.end(), isPending);
    scattered.insert(scattered.end(), begin, end);
    late.insert(late.end(), end, parts.end());
    if (begin != end)
      duration.exchanged.set(dim);
  }
  double block = step.before * countDevices(late);
  reduce(CollectiveKind::ReduceScatter, scattered,
         block * countDevices(scattered), Combiner::Sum);
  AxisList rest = subtractAxes(pending, step.axes);
  sum(subtractAxes(subtractAxes(pending, scattered), rest), block);
  pending = std::move(rest);
  lastGather.clear();
}

/// Devices count the ties of an extremum, or the zeros of a product, in f32.
void Stopwatch::undoReduction(const Outline::Step &step, Combiner combiner) {
  if (combiner == Combiner::Sum)
    return;
  if (combiner == Combiner::Product)
    reduce(CollectiveKind::AllReduce, step.axes, step.before, combiner);
  else if (step.kind == CollectiveKind::ReduceScatter)
    move(CollectiveKind::AllGather, step.axes,
         step.after * countDevices(step.axes));
  add(CollectiveKind::AllReduce, step.axes, step.before,
      Float32Type::get(type.getContext()));
}

Outline::Outline(meshwright::ShapeSpan shape, const Layout &source,
                 const Layout &target)
    : rank(shape.size()), sourceElements(countLocalElements(shape, source)),
      sourceCombiner(source.combiner), targetCombiner(target.combiner) {
  for (meshwright::ReshardStep &step : planReshard(shape, source, target)) {
    llvm::SmallBitVector exchanged(rank);
    for (const auto *changes : {&step.concatAxes, &step.splitAxes})
      for (auto [dim, axes] : llvm::enumerate(*changes))
        if (!axes.empty())
          exchanged.set(dim);
    steps.push_back({step.kind,
                     std::move(step.axes),
                     {},
                     std::move(exchanged),
                     countLocalElements(shape, step.source),
                     countLocalElements(shape, step.target),
                     step.elementsSent});
    if (step.kind == CollectiveKind::AllGather)
      steps.back().gathered = std::move(step.concatAxes);
  }
}

/// The elements of the larger buffer of a step that sends any.
static double getBuffer(const Outline::Step &step) {
  return step.sent / getAmountSent(step.kind, getGroupSize(step.axes), 1);
}

Duration Outline::timeForward(const CostModel &costs, Type type) const {
  Stopwatch watch(costs, type, rank);
  for (const Step &step : steps) {
    if (step.sent == 0)
      continue;
    if (step.kind == CollectiveKind::AllReduce ||
        step.kind == CollectiveKind::ReduceScatter)
      watch.reduce(step.kind, step.axes, getBuffer(step), sourceCombiner);
    else
      watch.move(step.kind, step.axes, getBuffer(step));
    watch.exchange(step.exchanged);
  }
  return std::move(watch).getDuration();
}

Duration Outline::timeBackward(const CostModel &costs, Type type,
                               AxisList pending, AxisSpan kept) const {
  Stopwatch watch(costs, type, rank);
  for (const Step &step : llvm::reverse(steps)) {
    if (step.kind == CollectiveKind::AllGather) {
      watch.undoGather(step, pending);
      continue;
    }
    watch.sum(std::exchange(pending, {}), step.after);
    switch (step.kind) {
    case CollectiveKind::LocalSlice:
      watch.undoSplit(step);
      break;
    case CollectiveKind::ReduceScatter:
      watch.undoSplit(step);
      [[fallthrough]];
    case CollectiveKind::AllReduce:
      watch.undoReduction(step, sourceCombiner);
      break;
    case CollectiveKind::MakePending:
      if (targetCombiner != Combiner::Sum)
        watch.move(CollectiveKind::Broadcast, step.axes, step.before);
      break;
    default:
      if (step.sent > 0)
        watch.move(step.kind, step.axes, getBuffer(step));
      watch.exchange(step.exchanged);
    }
  }
  if (!llvm::equal(sortAxes(pending), kept))
    watch.sum(pending, sourceElements);
  return std::move(watch).getDuration();
}
