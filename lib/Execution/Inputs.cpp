//===- Inputs.cpp - Tensors for a program's arguments ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Execution/Inputs.h"

#include <algorithm>

using namespace meshwright;
using namespace meshwright::runtime;

static std::string listNames(const NamedTensors &tensors) {
  constexpr size_t maxListed = 8;
  std::string text;
  size_t count = 0;
  for (const auto &[name, tensor] : tensors) {
    if (count == maxListed)
      return text + " and " + std::to_string(tensors.size() - count) + " more";
    text += (count++ == 0 ? "'" : ", '") + name + "'";
  }
  return count == 0 ? "none" : text;
}

Result<HostTensor> execution::findInput(const Port &argument,
                                        const NamedTensors &tensors,
                                        const std::string &path) {
  auto found = tensors.find(argument.name);
  if (found == tensors.end())
    return Error{path + " has no tensor '" + argument.name + "'; it has " +
                 listNames(tensors)};
  const HostTensor &tensor = found->second;
  auto fits = [](int64_t expected, int64_t actual) {
    return expected == dynamicExtent || expected == actual;
  };
  if (tensor.getElementType() == argument.type &&
      std::ranges::equal(argument.shape, tensor.getShape(), fits))
    return tensor;
  return Error{"'" + argument.name + "' in " + path + " is a " +
               tensor.formatType() + ", but the program takes a " +
               formatTensorType(argument.type, argument.shape)};
}

Result<HostTensor> execution::createRandomInput(const Port &argument,
                                                size_t index, uint64_t seed) {
  Shape shape = argument.shape;
  std::ranges::replace(shape, dynamicExtent, defaultDynamicExtent);
  // A large odd factor keeps the arguments of neighbouring seeds apart.
  return HostTensor::createRandom(argument.type, std::move(shape),
                                  seed * 0x9E3779B97F4A7C15 + index);
}
