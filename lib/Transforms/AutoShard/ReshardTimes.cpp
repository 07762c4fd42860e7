//===- ReshardTimes.cpp - Prices millions of reshards ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/AutoShard/ReshardTimes.h"
#include "Analysis/OpCosts.h"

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
  LayoutId reduced = getId(layout.getReduced());
  summaries[id].reduced = reduced;
  return id;
}

ReshardTimes::Price ReshardTimes::ForType::getPrice(LayoutId source,
                                                    LayoutId target) {
  if (source == target)
    return {};
  if (source >= known.size())
    known.resize(source + 1);
  std::vector<Price> &row = known[source];
  if (target >= row.size())
    row.resize(target + 1, {.seconds = -1});
  if (row[target].seconds < 0)
    row[target] = times.findPrice(type, source, target);
  return row[target];
}

ReshardTimes::Time ReshardTimes::plan(ArrayRef<DimPattern> dims,
                                      LayoutId source, LayoutId target) {
  Layout start{{}, layouts[source].unreduced, layouts[source].combiner};
  Layout goal{{}, layouts[target].unreduced, layouts[target].combiner};
  meshwright::Shape shape;
  for (auto [startAxes, goalAxes, extent] : dims) {
    start.dims.push_back(plans.axisLists[startAxes]);
    goal.dims.push_back(plans.axisLists[goalAxes]);
    shape.push_back(extent);
  }
  AxisList before = start.getVaryingAxes();
  size_t numAxes =
      before.size() + subtractAxes(goal.getVaryingAxes(), before).size();
  planningWork += std::pow(4.0, static_cast<double>(numAxes) - 3);

  Time time{.exchanged = llvm::SmallBitVector(dims.size())};
  for (const auto &step : meshwright::planReshard(shape, start, goal)) {
    if (step.elementsSent == 0)
      continue;
    time.latency += costs.estimateSeconds(step.kind, step.axes, 0);
    time.perByte += step.elementsSent / costs.getLink(step.axes).bandwidth;
    for (const auto *changes : {&step.concatAxes, &step.splitAxes})
      for (auto [dim, axes] : llvm::enumerate(*changes))
        if (!axes.empty())
          time.exchanged.set(dim);
  }
  return time;
}

ReshardTimes::Price ReshardTimes::findPrice(RankedTensorType type,
                                            LayoutId source, LayoutId target) {
  const Summary &from = summaries[source], &to = summaries[target];
  // Each split dimension, and whether a block has several rows before it.
  SmallVector<std::pair<DimPattern, bool>, 8> split;
  double scale = getElementBytes(type.getElementType());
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
    return {};
  llvm::sort(split);
  auto key = llvm::to_vector<8>(llvm::make_first_range(split));
  key.push_back({from.unreduced, to.unreduced,
                 layouts[source].combiner == layouts[target].combiner});

  auto [entry, isNew] = plans.byPattern.try_emplace(StringRef(
      reinterpret_cast<const char *>(key.data()), key.size_in_bytes()));
  Time &time = entry->second;
  if (isNew)
    time = plan(ArrayRef(key).drop_back(), source, target);
  return {time.latency + time.perByte * scale,
          llvm::any_of(time.exchanged.set_bits(),
                       [&](unsigned dim) { return split[dim].second; })};
}
