//===- Layout.cpp - How a tensor lies on a mesh ---------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Sharding/Layout.h"

#include <algorithm>
#include <array>

using namespace meshwright;

static constexpr std::array<std::string_view, 11> combinerNames = {
    "sum",    "product", "max", "min", "umax", "umin",
    "maxnum", "minnum",  "and", "or",  "xor"};

std::string_view meshwright::getName(Combiner combiner) {
  return combinerNames[static_cast<size_t>(combiner)];
}

std::optional<Combiner> meshwright::parseCombiner(std::string_view name) {
  const auto *found = std::ranges::find(combinerNames, name);
  if (found == combinerNames.end())
    return std::nullopt;
  return static_cast<Combiner>(found - combinerNames.begin());
}

int64_t meshwright::getBlockExtent(int64_t extent, int64_t count) {
  if (extent == dynamicExtent)
    return extent;
  return extent / count + (extent % count != 0 ? 1 : 0);
}

AxisList meshwright::flattenAxes(std::span<const AxisList> dims) {
  AxisList axes;
  for (const AxisList &dim : dims)
    axes.insert(axes.end(), dim.begin(), dim.end());
  return axes;
}

void Layout::setUnreduced(AxisSpan axes, Combiner newCombiner) {
  unreduced = sortAxes(axes);
  combiner = unreduced.empty() ? Combiner::Sum : newCombiner;
}

AxisList Layout::getSplitAxes() const { return flattenAxes(dims); }

AxisList Layout::getVaryingAxes() const {
  AxisList axes = getSplitAxes();
  axes.insert(axes.end(), unreduced.begin(), unreduced.end());
  return axes;
}

Shape Layout::getLocalShape(ShapeSpan shape) const {
  Shape local(shape.size());
  for (size_t dim = 0; dim < shape.size(); ++dim)
    local[dim] = getBlockExtent(shape[dim], getGroupSize(dims[dim]));
  return local;
}

Tile Layout::getTile(ShapeSpan shape, const Mesh &mesh,
                     int64_t position) const {
  Tile tile{Shape(shape.size()), getLocalShape(shape)};
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (dims[dim].empty())
      continue;
    int64_t block = tile.extents[dim];
    int64_t start = block * mesh.getIndexInGroup(position, dims[dim]);
    tile.offsets[dim] = std::min(start, shape[dim]);
    tile.extents[dim] = std::min(block, shape[dim] - tile.offsets[dim]);
  }
  return tile;
}

std::string Layout::toString(const Mesh &mesh) const {
  std::string text;
  for (const AxisList &axes : dims)
    text += (text.empty() ? "" : ", ") + mesh.toString(axes);
  text = "[" + text + "]";
  if (unreduced.empty())
    return text;
  text += ", unreduced=";
  if (combiner != Combiner::Sum)
    text += getName(combiner);
  return text + mesh.toString(unreduced);
}
