//===- Allocator.cpp - Memory of a GPU ------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Cuda/Allocator.h"

#include <bit>

using namespace meshwright::runtime;

/// The driver aligns to this anyway, and refuses a size of zero.
static constexpr size_t granularity = 256;

Allocator::~Allocator() {
  trim();
  for (const auto &[address, block] : used)
    gpu.api.cuMemFree(address);
}

void *Allocator::allocate(size_t size) {
  if (size > PTRDIFF_MAX)
    return nullptr;
  size_t capacity =
      std::max<size_t>((size + granularity - 1) / granularity, 1) * granularity;
  CUdeviceptr address = 0;
  // A block that is much larger is left for a buffer that needs it.
  auto best = freed.lower_bound(capacity);
  if (best != freed.end() && best->first - capacity <= capacity / 2) {
    std::tie(capacity, address) = *best;
    freed.erase(best);
  } else {
    CUresult status = gpu.api.cuMemAlloc(&address, capacity);
    if (status == CUDA_ERROR_OUT_OF_MEMORY)
      return nullptr;
    gpu.require("cuMemAlloc", status);
  }
  used[address] = {capacity, size};
  return std::bit_cast<void *>(address);
}

std::optional<size_t> Allocator::deallocate(void *pointer) {
  auto entry = used.extract(reinterpret_cast<CUdeviceptr>(pointer));
  if (!entry)
    return std::nullopt;
  freed.emplace(entry.mapped().capacity, entry.key());
  return entry.mapped().size;
}

void Allocator::trim() {
  for (auto [capacity, address] : std::exchange(freed, {}))
    gpu.require("cuMemFree", gpu.api.cuMemFree(address));
}

bool Allocator::holds(const void *pointer) const {
  auto address = reinterpret_cast<CUdeviceptr>(pointer);
  auto next = used.upper_bound(address);
  if (next == used.begin())
    return false;
  const auto &[start, block] = *std::prev(next);
  return address - start < block.capacity;
}
