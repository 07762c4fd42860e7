//===- Allocator.h - Memory of a GPU ----------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RUNTIME_CUDA_ALLOCATOR_H
#define MESHWRIGHT_LIB_RUNTIME_CUDA_ALLOCATOR_H

#include "Runtime/Cuda/Gpu.h"

namespace meshwright::runtime {

/// Keeps freed blocks for reuse, since the driver's calls are slow and may wait
/// for the GPU. A block may be handed out again while kernels still use it: the
/// next use follows them on the compute stream, or waits for that stream.
class Allocator {
public:
  explicit Allocator(const Gpu &gpu) : gpu(gpu) {}
  Allocator(const Allocator &) = delete;
  ~Allocator();

  /// Returns null if the GPU has no room.
  void *allocate(size_t size);
  /// Returns the size that was asked for, or nothing for a foreign pointer.
  std::optional<size_t> deallocate(void *pointer);
  /// Gives the freed blocks back to the driver. The GPU must be idle.
  void trim();

  /// Whether `pointer` is inside a block that is in use.
  bool holds(const void *pointer) const;

private:
  struct Block {
    size_t capacity, size;
  };

  const Gpu &gpu;
  std::map<CUdeviceptr, Block> used;
  /// By capacity.
  std::multimap<size_t, CUdeviceptr> freed;
};

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_RUNTIME_CUDA_ALLOCATOR_H
