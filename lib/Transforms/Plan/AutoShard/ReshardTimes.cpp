//===- ReshardTimes.cpp - Prices millions of reshards ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/AutoShard/ReshardTimes.h"
#include "Transforms/Plan/AutoShard/Threads.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::search;

LayoutId ReshardTimes::getId(const Layout &layout) {
  LayoutId id = layouts.get(layout);
  if (id < summaries.size())
    return id;
  Summary &summary = summaries.emplace_back();
  for (const AxisList &axes : layout.dims) {
    summary.dims.push_back(plans.axisLists.get(axes));
    summary.devices.push_back(getGroupSize(axes));
  }
  summary.unreduced = plans.axisLists.get(layout.unreduced);
  summary.varying = layout.getVaryingAxes();
  LayoutId reduced = getId(layout.getReduced());
  summaries[id].reduced = reduced;
  return id;
}

//===----------------------------------------------------------------------===//
// Requests
//===----------------------------------------------------------------------===//

SmallVector<unsigned>
ReshardTimes::ForType::getKeys(ArrayRef<Holding> holdings) {
  return llvm::map_to_vector(holdings, [&](Holding holding) {
    if (!isBackward)
      holding.gradient = holding.layout;
    return keys.get(holding);
  });
}

void ReshardTimes::ForType::request(unsigned source,
                                    ArrayRef<unsigned> targets) {
  if (source >= quotes.size())
    quotes.resize(source + 1);
  std::vector<Quote> &row = quotes[source];
  if (unsigned last = *llvm::max_element(targets); last >= row.size())
    row.resize(last + 1);
  for (unsigned target : targets)
    if (row[target].amount < 0)
      row[target] =
          source == target
              ? Quote{.amount = 0}
              : times.findQuote(type, keys[source], keys[target], isBackward);
}

ReshardTimes::PatternEntry &ReshardTimes::getPattern(ArrayRef<DimPattern> dims,
                                                     LayoutId source,
                                                     LayoutId target) {
  const Summary &from = summaries[source], &to = summaries[target];
  SmallVector<DimPattern, 8> words(dims);
  words.push_back({from.unreduced, to.unreduced,
                   llvm::to_underlying(layouts[source].combiner) << CHAR_BIT |
                       llvm::to_underlying(layouts[target].combiner)});
  auto [entry, isNew] = plans.byPattern.try_emplace(StringRef(
      reinterpret_cast<const char *>(words.data()), words.size_in_bytes()));
  if (isNew) {
    size_t numAxes =
        from.varying.size() + subtractAxes(to.varying, from.varying).size();
    planningWork += std::pow(4.0, static_cast<double>(numAxes) - 3);
  }
  return *entry;
}

ReshardTimes::Quote ReshardTimes::findQuote(RankedTensorType type,
                                            Holding source, Holding target,
                                            bool isBackward) {
  const Summary &from = summaries[source.layout],
                &to = summaries[target.layout];
  // Each split dimension, and whether a block has several rows before it.
  SmallVector<std::pair<DimPattern, bool>, 8> split;
  double scale = 1;
  bool isInner = false, needsExtents = isExact;
  for (auto [dim, extent] : llvm::enumerate(type.getShape()))
    needsExtents |=
        extent % from.devices[dim] != 0 || extent % to.devices[dim] != 0;
  for (auto [dim, extent] : llvm::enumerate(type.getShape())) {
    int64_t standIn = 1, devices = std::max(from.devices[dim], to.devices[dim]);
    if (devices > 1) {
      standIn = extent % numDevices == 0 || !needsExtents ? numDevices : extent;
      split.push_back({{from.dims[dim], to.dims[dim], standIn}, isInner});
    }
    isInner |= extent > devices;
    if (ShapedType::isStatic(extent))
      scale *= static_cast<double>(extent) / static_cast<double>(standIn);
  }
  if (scale == 0)
    return {.amount = 0};
  llvm::sort(split);
  uint64_t innerDims = 0;
  for (auto [index, dim] : llvm::enumerate(split))
    innerDims |= uint64_t{dim.second} << index;
  PatternEntry &entry =
      getPattern(llvm::to_vector<8>(llvm::make_first_range(split)),
                 source.layout, target.layout);

  Type element = type.getElementType();
  int64_t pending = isBackward ? summaries[target.gradient].unreduced : -1;
  int64_t kept = isBackward ? summaries[source.gradient].unreduced : -1;
  std::forward_list<Timing> &timings = entry.second.timings;
  auto timing = llvm::find_if(timings, [&](const Timing &own) {
    return own.element == element && own.pending == pending && own.kept == kept;
  });
  if (timing == timings.end())
    timing =
        timings.insert_after(timings.before_begin(), {element, pending, kept});
  if (!timing->duration &&
      std::exchange(entry.second.lastBatch, batch) != batch)
    unsettled.push_back(&entry);
  return {scale, &*timing, innerDims};
}

//===----------------------------------------------------------------------===//
// Answers
//===----------------------------------------------------------------------===//

Outline ReshardTimes::makeOutline(StringRef key) const {
  SmallVector<DimPattern, 8> words(key.size() / sizeof(DimPattern));
  std::memcpy(words.data(), key.data(), key.size());
  auto [startUnreduced, goalUnreduced, combiners] = words.pop_back_val();
  Layout start{{},
               plans.axisLists[startUnreduced],
               static_cast<Combiner>(combiners >> CHAR_BIT)};
  Layout goal{{},
              plans.axisLists[goalUnreduced],
              static_cast<Combiner>(combiners & UCHAR_MAX)};
  meshwright::Shape shape;
  for (auto [startAxes, goalAxes, extent] : words) {
    start.dims.push_back(plans.axisLists[startAxes]);
    goal.dims.push_back(plans.axisLists[goalAxes]);
    shape.push_back(extent);
  }
  return {shape, start, goal};
}

void ReshardTimes::settle(PatternEntry &entry) const {
  std::optional<Outline> &outline = entry.second.outline;
  if (!outline)
    outline = makeOutline(entry.first());
  for (auto &[element, pending, kept, duration] : entry.second.timings)
    if (!duration)
      duration = pending < 0 ? outline->timeForward(costs, element)
                             : outline->timeBackward(costs, element,
                                                     plans.axisLists[pending],
                                                     plans.axisLists[kept]);
}

void ReshardTimes::ForType::settle() {
  for (std::vector<Quote> &row : quotes) {
    for (Quote &quote : row) {
      if (!quote.timing)
        continue;
      const Duration &duration = *quote.timing->duration;
      uint64_t exchanged = 0;
      for (unsigned dim : duration.exchanged.set_bits())
        exchanged |= uint64_t{1} << dim;
      quote = {duration.seconds(quote.amount), nullptr,
               quote.innerDims & exchanged};
    }
  }
}

void ReshardTimes::settle(MLIRContext *context) {
  runInParallel(context, unsettled.size(),
                [&](size_t index) { settle(*unsettled[index]); });
  unsettled.clear();
  batch = ++plans.numBatches;
  auto all = llvm::to_vector(
      llvm::make_pointer_range(llvm::make_second_range(byType)));
  runInParallel(context, all.size(),
                [&](size_t index) { all[index]->settle(); });
}
