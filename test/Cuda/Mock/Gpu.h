//===- Gpu.h - A model of a GPU's memory and streams ------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Stands in for the driver, NCCL and cuBLAS on a machine without a GPU. Work is
// done as soon as it is enqueued, but each stream keeps a vector clock. So two
// uses of memory that only luck would order on a real GPU end the process, as
// does an access outside an allocation.
//
//   MOCK_GPU_FOLDER  for the ranks' messages, and each one's log.RANK
//   MOCK_GPU_COUNT   the number of GPUs; 8 by default
//   MOCK_GPU_MEMORY  the bytes of each
//   MOCK_GPU_FAULT   see `hasFault`
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TEST_CUDA_MOCK_GPU_H
#define MESHWRIGHT_TEST_CUDA_MOCK_GPU_H

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace mock {

[[noreturn]] void die(const std::string &message);
void log(const std::string &line);
std::string getVariable(const char *name, const std::string &fallback = "");

/// Whether MOCK_GPU_FAULT is `name`, or `name:RANK` for this rank. At a rank's
/// first collective, it can `stall` or lose the `network`. With
/// `unordered-N`, the Nth stream ignores the events that it should wait for.
bool hasFault(const std::string &name);

/// For each stream, how many of its operations are known to be complete.
struct Clock {
  std::array<uint64_t, 4> counts{};
  /// Whether it includes an operation that never ends.
  bool isStuck = false;

  void join(const Clock &other);
  bool covers(const Clock &other) const;
};

struct Stream {
  size_t id;
  Clock clock;
};

struct Allocation;

/// The host would fault on a GPU's address.
inline bool isGpuAddress(uint64_t address) { return address >> 56 == 0x7E; }
bool hasRoom(size_t size);
uint64_t allocate(size_t size);
void deallocate(uint64_t address);

Stream *createStream();
/// What the host has seen complete, and what it has enqueued.
Clock &getHostClock();
Clock getEnqueued();

/// Which pieces of 16 bytes an operation has used of one allocation, which may
/// hold many buffers.
struct Footprint {
  static constexpr size_t pieceSize = 16;

  void add(size_t offset, size_t size);
  bool meets(const Footprint &other) const;

  /// For each 64 pieces of which any is used, a bit for each.
  std::map<size_t, uint64_t> bits;
};

/// One piece of work on a stream. Its accesses are judged when it ends.
class Operation {
public:
  Operation(void *stream, std::string name);
  Operation(const Operation &) = delete;
  ~Operation();

  const std::byte *read(uint64_t address, size_t size) {
    return access(address, size, /*isWrite=*/false);
  }
  std::byte *write(uint64_t address, size_t size) {
    return access(address, size, /*isWrite=*/true);
  }

private:
  struct Extent {
    Allocation *allocation;
    bool isWrite;
    Footprint footprint = {};
  };

  std::byte *access(uint64_t address, size_t size, bool isWrite);

  Stream *stream;
  std::string name;
  std::vector<Extent> extents;
};

/// The GPU whose context is current, or -1.
int &getCurrentGpu();

} // namespace mock

#endif // MESHWRIGHT_TEST_CUDA_MOCK_GPU_H
