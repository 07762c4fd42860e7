//===- Words.cpp - Values at an entry point -------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launcher/Words.h"
#include "Runtime/Device.h"

#include <algorithm>
#include <bit>
#include <cstring>

using namespace meshwright;
using namespace meshwright::runtime;

namespace {
/// The words of a memref descriptor. The sizes and strides follow.
enum DescriptorWord : uint8_t { Allocated, Aligned, Offset, Sizes };
} // namespace

size_t execution::countWords(const Port &port) {
  return port.isScalar ? 1 : Sizes + 2 * port.shape.size();
}

size_t execution::countWords(std::span<const Port> ports) {
  size_t count = 0;
  for (const Port &port : ports)
    count += countWords(port);
  return count;
}

void execution::appendWords(const Port &port, HostTensor &shard,
                            std::vector<int64_t> &words) {
  std::span<std::byte> bytes = shard.getBytes();
  if (port.isScalar) {
    std::memcpy(&words.emplace_back(), bytes.data(), bytes.size());
    return;
  }
  appendWords(shard.getShape(), bytes.data(), words);
}

void execution::appendWords(ShapeSpan shape, void *elements,
                            std::vector<int64_t> &words) {
  auto address = reinterpret_cast<intptr_t>(elements);
  Shape strides(shape.size(), 1);
  for (size_t dim = shape.size(); dim > 1; --dim)
    strides[dim - 2] = strides[dim - 1] * shape[dim - 1];
  words.insert(words.end(), {address, address, 0});
  words.insert(words.end(), shape.begin(), shape.end());
  words.insert(words.end(), strides.begin(), strides.end());
}

Shape execution::getShape(const Port &port, const int64_t *words) {
  if (port.isScalar)
    return {};
  return {words + Sizes, words + Sizes + port.shape.size()};
}

void *execution::getElements(const int64_t *words) {
  return std::bit_cast<void *>(words[Aligned]);
}

Result<HostTensor> execution::readWords(const Port &port, const int64_t *words,
                                        Device *device) {
  Result<HostTensor> shard =
      HostTensor::create(port.type, getShape(port, words));
  if (!shard)
    return shard;
  const void *data = port.isScalar ? words : getElements(words);
  std::span<std::byte> bytes = shard->getBytes();
  if (device && !port.isScalar)
    device->copy(bytes.data(), data, bytes.size());
  else
    std::copy_n(static_cast<const std::byte *>(data), bytes.size(),
                bytes.begin());
  // Compiled code defines only the lowest bit.
  if (port.type == ElementType::Bool)
    for (std::byte &element : bytes)
      element &= std::byte{1};
  return shard;
}

void *execution::getAllocation(const Port &port, const int64_t *words) {
  return port.isScalar ? nullptr : std::bit_cast<void *>(words[Allocated]);
}
