//===- Program.cpp - A compiled program -----------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launcher/Program.h"

#include <algorithm>

using namespace meshwright::execution;

bool Port::allows(ShapeSpan actual) const {
  return std::ranges::equal(shape, actual, [](int64_t own, int64_t other) {
    return own == dynamicExtent || own == other;
  });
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
