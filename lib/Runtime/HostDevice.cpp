//===- HostDevice.cpp - A device that is the host's CPU -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/HostDevice.h"
#include "Support/HostMemory.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

using namespace meshwright;
using namespace meshwright::runtime;

void HostDevice::submit(std::vector<Step> newSteps) {
  std::ranges::move(newSteps, std::back_inserter(steps));
}

void HostDevice::await(int64_t end) {
  finish();
  for (; numAwaited < end; ++numAwaited, steps.pop_front()) {
    const Step &step = steps.front();
    double start = getTime();
    execute(step);
    if (hasFailed())
      return;
    addSpan(Span::Track::Communication, getName(step.front().kind), start,
            step);
  }
  begin();
}

void HostDevice::finish() {
  addSpan(Span::Track::Compute, "compute", computeStart);
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

static constexpr std::align_val_t alignment{64};

MemoryBudget::MemoryBudget(const LaunchOptions &options)
    : limit(options.memoryLimit.value_or(getHostMemorySize())) {}

HostDevice::~HostDevice() {
  operator delete(spare, alignment);
  for (auto [pointer, size] : allocations)
    operator delete(pointer, alignment);
}

void *HostDevice::allocate(size_t size) {
  if (size != spareSize)
    operator delete(std::exchange(spare, nullptr), alignment);
  void *pointer = nullptr;
  if (size <= budget.limit &&
      budget.used.fetch_add(size) <= budget.limit - size)
    pointer = spare ? std::exchange(spare, nullptr)
                    : operator new(size, alignment, std::nothrow);
  if (!pointer) {
    fail("out of memory: cannot allocate " + std::to_string(size) +
         " bytes, with " + std::to_string(budget.limit) +
         " for all devices together");
    return nullptr;
  }
  if (poisonMemory)
    std::memset(pointer, 0xFF, size);
  allocations.emplace(pointer, size);
  countAllocation(size);
  return pointer;
}

const Call *
HostDevice::findPendingUser(std::span<const std::byte> memory) const {
  auto findIn = [&](const Step &calls) -> const Call * {
    auto user = std::ranges::find_if(
        calls, [&](const Call &call) { return call.touches(memory); });
    return user == calls.end() ? nullptr : &*user;
  };
  for (const Step &step : steps)
    if (const Call *user = findIn(step))
      return user;
  return findIn(getOpenGroup());
}

void HostDevice::deallocate(void *pointer) {
  if (!pointer)
    return;
  auto allocation = allocations.find(pointer);
  if (allocation == allocations.end())
    return fail("frees memory that it does not hold");
  std::span memory(static_cast<const std::byte *>(pointer), allocation->second);
  if (const Call *user = findPendingUser(memory))
    return fail("frees a buffer before waiting for " + user->describe());
  countDeallocation(memory.size());
  budget.used -= memory.size();
  allocations.erase(allocation);
  operator delete(std::exchange(spare, pointer), alignment);
  spareSize = memory.size();
}

void *HostDevice::adopt(HostTensor tensor) {
  countAllocation(tensor.getBytes().size());
  // Moving a tensor leaves its elements where they are.
  return adopted.emplace_back(std::move(tensor)).getBytes().data();
}

void HostDevice::copy(void *target, const void *source, size_t size) {
  if (size != 0)
    std::memmove(target, source, size);
}
