//===- Gpu.cpp - A model of a GPU's memory and streams --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Gpu.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <fstream>
#include <map>

using namespace mock;

void mock::die(const std::string &message) {
  std::fprintf(stderr, "mock GPU: %s\n", message.c_str());
  std::_Exit(EXIT_FAILURE);
}

std::string mock::getVariable(const char *name, const std::string &fallback) {
  const char *value = std::getenv(name);
  return value ? value : fallback;
}

static std::string getRank() {
  return getVariable("OMPI_COMM_WORLD_RANK",
                     getVariable("RANK", getVariable("SLURM_PROCID")));
}

void mock::log(const std::string &line) {
  static std::ofstream file(getVariable("MOCK_GPU_FOLDER") + "/log." +
                            getRank());
  file << line << '\n' << std::flush;
}

bool mock::hasFault(const std::string &name) {
  static const std::string fault = getVariable("MOCK_GPU_FAULT");
  return fault == name || fault == name + ":" + getRank();
}

int &mock::getCurrentGpu() {
  static int gpu = -1;
  return gpu;
}

void Clock::join(const Clock &other) {
  std::ranges::transform(counts, other.counts, counts.begin(),
                         std::ranges::max);
  isStuck |= other.isStuck;
}

bool Clock::covers(const Clock &other) const {
  return std::ranges::equal(counts, other.counts, std::greater_equal());
}

static std::deque<Stream> streams;

Stream *mock::createStream() {
  if (streams.size() == Clock().counts.size())
    die("too many streams");
  return &streams.emplace_back(Stream{streams.size(), {}});
}

Clock &mock::getHostClock() {
  static Clock clock;
  return clock;
}

Clock mock::getEnqueued() {
  Clock all;
  for (const Stream &stream : streams)
    all.join(stream.clock);
  return all;
}

void Footprint::add(size_t offset, size_t size) {
  for (size_t piece = offset / pieceSize; piece * pieceSize < offset + size;
       ++piece)
    bits[piece / 64] |= uint64_t{1} << piece % 64;
}

bool Footprint::meets(const Footprint &other) const {
  return std::ranges::any_of(bits, [&](const auto &own) {
    auto theirs = other.bits.find(own.first);
    return theirs != other.bits.end() && (theirs->second & own.second) != 0;
  });
}

struct mock::Allocation {
  struct Use {
    size_t stream;
    uint64_t time;
    bool isWrite;
    Footprint footprint;
    std::string name;
  };

  bool holds(uint64_t first, size_t size) const {
    return first >= address && first + size <= address + bytes.size();
  }

  uint64_t address;
  std::vector<std::byte> bytes;
  /// Those that the host has not seen complete.
  std::vector<Use> uses;
};

static std::map<uint64_t, Allocation> allocations;
static size_t usedBytes = 0;

bool mock::hasRoom(size_t size) {
  static const size_t limit =
      std::stoull(getVariable("MOCK_GPU_MEMORY", "1000000000"));
  return usedBytes + size <= limit;
}

uint64_t mock::allocate(size_t size) {
  // Addresses are far apart and never return, so a stray one hits nothing.
  static uint64_t next = uint64_t{0x7E} << 56;
  next += uint64_t{1} << 32;
  usedBytes += size;
  allocations[next] = {next, std::vector(size, std::byte{0xFF}), {}};
  return next;
}

void mock::deallocate(uint64_t address) {
  auto entry = allocations.extract(address);
  if (!entry)
    die("frees what is not allocated");
  if (!getHostClock().covers(getEnqueued()))
    die("frees memory while the GPU is busy, which waits with no deadline");
  usedBytes -= entry.mapped().bytes.size();
}

Operation::Operation(void *handle, std::string name)
    : stream(static_cast<Stream *>(handle)), name(std::move(name)) {
  if (!stream)
    die(this->name + " uses the default stream");
  stream->clock.join(getHostClock());
  constexpr uint64_t queueSize = 1024;
  if (++stream->clock.counts[stream->id] >
      getHostClock().counts[stream->id] + queueSize)
    die(this->name + " finds the queue full, and waits without polling NCCL");
}

std::byte *Operation::access(uint64_t address, size_t size, bool isWrite) {
  if (size == 0)
    return nullptr;
  auto extent = std::ranges::find_if(extents, [&](const Extent &known) {
    return known.isWrite == isWrite && known.allocation->holds(address, size);
  });
  if (extent == extents.end()) {
    auto next = allocations.upper_bound(address);
    if (next == allocations.begin() ||
        !std::prev(next)->second.holds(address, size))
      die(name + " uses memory that is not allocated on the GPU");
    extent = extents.insert(extent, {&std::prev(next)->second, isWrite});
  }
  extent->footprint.add(address - extent->allocation->address, size);
  return &extent->allocation->bytes[address - extent->allocation->address];
}

Operation::~Operation() {
  for (auto &[allocation, isWrite, footprint] : extents) {
    std::erase_if(allocation->uses, [](const Allocation::Use &use) {
      return use.time <= getHostClock().counts[use.stream];
    });
    for (const Allocation::Use &use : allocation->uses)
      if (use.time > stream->clock.counts[use.stream] &&
          (isWrite || use.isWrite) && footprint.meets(use.footprint))
        die("race: nothing orders " + name + " after " + use.name);
    allocation->uses.push_back({stream->id, stream->clock.counts[stream->id],
                                isWrite, std::move(footprint), name});
  }
}
