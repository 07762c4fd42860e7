//===- ReshardTimes.cpp - Prices millions of reshards ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/AutoShard/ReshardTimes.h"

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

SmallVector<unsigned> ReshardTimes::ForType::getKeys(ArrayRef<Holding> holdings,
                                                     bool isBackward) {
  return llvm::map_to_vector(holdings, [&](Holding holding) {
    if (!isBackward)
      holding.gradient = holding.layout;
    return directions[isBackward].keys.get(holding);
  });
}

ReshardTimes::Price ReshardTimes::ForType::getPrice(unsigned source,
                                                    unsigned target,
                                                    bool isBackward) {
  if (source == target)
    return {};
  auto &[keys, known] = directions[isBackward];
  if (source >= known.size())
    known.resize(source + 1);
  std::vector<Price> &row = known[source];
  if (target >= row.size())
    row.resize(target + 1, {.seconds = -1});
  if (row[target].seconds < 0)
    row[target] = times.findPrice(type, keys[source], keys[target], isBackward);
  return row[target];
}

const Outline &ReshardTimes::getOutline(ArrayRef<DimPattern> dims,
                                        LayoutId source, LayoutId target) {
  SmallVector<DimPattern, 8> words(dims);
  words.push_back(
      {summaries[source].unreduced, summaries[target].unreduced, 0});
  words.push_back({llvm::to_underlying(layouts[source].combiner),
                   llvm::to_underlying(layouts[target].combiner), 0});
  StringRef key(reinterpret_cast<const char *>(words.data()),
                words.size_in_bytes());
  if (auto known = plans.byPattern.find(key); known != plans.byPattern.end())
    return known->second;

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
  return plans.byPattern.try_emplace(key, shape, start, goal).first->second;
}

ReshardTimes::Price ReshardTimes::findPrice(RankedTensorType type,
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
    return {};
  llvm::sort(split);
  const Outline &outline =
      getOutline(llvm::to_vector<8>(llvm::make_first_range(split)),
                 source.layout, target.layout);

  Type element = type.getElementType();
  int64_t pending = isBackward ? summaries[target.gradient].unreduced : -1;
  int64_t kept = isBackward ? summaries[source.gradient].unreduced : -1;
  auto [entry, isNew] =
      plans.durations.try_emplace({&outline, element, pending, kept});
  Duration &duration = entry->second;
  if (isNew)
    duration = isBackward ? outline.timeBackward(costs, element,
                                                 plans.axisLists[pending],
                                                 plans.axisLists[kept])
                          : outline.timeForward(costs, element);
  return {duration.seconds(scale),
          llvm::any_of(duration.exchanged.set_bits(),
                       [&](unsigned dim) { return split[dim].second; })};
}
