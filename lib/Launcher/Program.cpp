//===- Program.cpp - A compiled program -----------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launcher/Program.h"

#include <algorithm>

using namespace meshwright;
using namespace meshwright::execution;

bool Port::allows(ShapeSpan actual) const {
  return std::ranges::equal(shape, actual, [](int64_t own, int64_t other) {
    return own == dynamicExtent || own == other;
  });
}

bool Port::hasOwnShard(const Mesh &mesh, int64_t device) const {
  return holders.beginWith(mesh, device) &&
         !runtime::isReplica(layout, mesh,
                             holders.getInFirstRank(mesh, device));
}

Status Port::checkDivides(ShapeSpan actual) const {
  for (size_t dim = 0; dim < shape.size(); ++dim)
    if (int64_t count = getGroupSize(layout.dims[dim]);
        shape[dim] == dynamicExtent && actual[dim] % count != 0)
      return Error{"dimension " + std::to_string(dim) + " of '" + name +
                   "' is dynamic and split among " + std::to_string(count) +
                   " devices, so its extent must be a multiple of that, not " +
                   std::to_string(actual[dim])};
  return ok();
}

Shape Port::getWholeShape(ShapeSpan tile) const {
  Shape whole = shape;
  for (size_t dim = 0; dim < whole.size(); ++dim)
    if (whole[dim] == dynamicExtent)
      whole[dim] = tile[dim] * getGroupSize(layout.dims[dim]);
  return whole;
}

std::span<const Port> Program::getState() const {
  if (!update)
    return {};
  return std::span(update->signature.arguments).subspan(2 * parameters.size());
}

std::vector<Port> Program::getInputs() const {
  std::vector<Port> ports = main.signature.arguments;
  ports.insert(ports.end(), getState().begin(), getState().end());
  return ports;
}

std::vector<Port> Program::getResults() const {
  const std::vector<Port> &results = main.signature.results;
  if (!update)
    return {results.begin() + (trains ? 1 : 0), results.end()};
  std::vector<Port> ports;
  for (size_t index : parameters)
    ports.push_back(main.signature.arguments[index]);
  ports.insert(ports.end(), getState().begin(), getState().end());
  return ports;
}
