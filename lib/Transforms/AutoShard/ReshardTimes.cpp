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
    summary.dims.push_back(axisLists.get(axes));
    summary.devices.push_back(getGroupSize(axes));
  }
  summary.unreduced = axisLists.get(layout.unreduced);
  LayoutId reduced = getId(layout.getReduced());
  summaries[id].reduced = reduced;
  return id;
}

double ReshardTimes::ForType::getSeconds(LayoutId source, LayoutId target) {
  if (source == target)
    return 0;
  if (source >= known.size())
    known.resize(source + 1);
  std::vector<double> &row = known[source];
  if (target >= row.size())
    row.resize(target + 1, -1);
  if (row[target] < 0)
    row[target] = times.findSeconds(type, source, target);
  return row[target];
}

double ReshardTimes::findSeconds(RankedTensorType type, LayoutId source,
                                 LayoutId target) {
  const Summary &from = summaries[source], &to = summaries[target];
  // The axes of each split dimension before and after, and a stand-in extent.
  SmallVector<std::array<int64_t, 3>, 8> pattern;
  double scale = getElementBytes(type.getElementType());
  for (auto [dim, extent] : llvm::enumerate(type.getShape())) {
    int64_t standIn = 1;
    if (from.devices[dim] > 1 || to.devices[dim] > 1) {
      bool isEven =
          extent % from.devices[dim] == 0 && extent % to.devices[dim] == 0;
      standIn = isEven ? numDevices : extent;
      pattern.push_back({from.dims[dim], to.dims[dim], standIn});
    }
    if (ShapedType::isStatic(extent))
      scale *= static_cast<double>(extent) / static_cast<double>(standIn);
  }
  llvm::sort(pattern);
  Combiner before = layouts[source].combiner, after = layouts[target].combiner;
  pattern.push_back({from.unreduced, to.unreduced, before == after});

  auto [entry, isNew] = byPattern.try_emplace(StringRef(
      reinterpret_cast<const char *>(pattern.data()), pattern.size_in_bytes()));
  Time &time = entry->second;
  if (isNew) {
    Layout start{{}, layouts[source].unreduced, before};
    Layout goal{{}, layouts[target].unreduced, after};
    meshwright::Shape shape;
    for (auto [startAxes, goalAxes, extent] : ArrayRef(pattern).drop_back()) {
      start.dims.push_back(axisLists[startAxes]);
      goal.dims.push_back(axisLists[goalAxes]);
      shape.push_back(extent);
    }
    for (const auto &step : meshwright::planReshard(shape, start, goal)) {
      if (step.elementsSent == 0)
        continue;
      time.latency += costs.estimateSeconds(step.kind, step.axes, 0);
      time.perByte += step.elementsSent / costs.getLink(step.axes).bandwidth;
    }
  }
  return scale > 0 ? time.latency + time.perByte * scale : 0;
}
