//===- Shards.h - Splitting and joining host tensors ------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_RUNTIME_SHARDS_H
#define MESHWRIGHT_RUNTIME_SHARDS_H

#include "meshwright/Runtime/HostTensor.h"
#include "meshwright/Sharding/Slices.h"

#include <functional>

namespace meshwright::runtime {

/// Returns the shard of `whole` for the device with the id `device`.
///
/// Padding holds NaN, or an integer far from zero, so that a program that reads
/// it gives a wrong result. Along unreduced axes the first device gets the
/// values, and the others the combiner's neutral element.
Result<HostTensor> extractShard(const HostTensor &whole, const Layout &layout,
                                const Mesh &mesh, int64_t device,
                                const Chunks &chunks = {});

/// Fills its second argument with a tensor's bytes, from an offset on.
using ReadBytes = std::function<Status(size_t, std::span<std::byte>)>;

/// The same for a tensor that is elsewhere. It reads only the device's tile.
Result<HostTensor> readShard(ElementType type, ShapeSpan shape,
                             const Layout &layout, const Mesh &mesh,
                             int64_t device, const ReadBytes &read,
                             const Chunks &chunks = {});

/// Where the device with the id `device` is in `mesh`.
int64_t getPosition(const Mesh &mesh, int64_t device);

/// Whether a device at an earlier position has the same shard.
bool isReplica(const Layout &layout, const Mesh &mesh, int64_t device);

/// Returns every device's shard, by device id.
Result<std::vector<HostTensor>> splitTensor(const HostTensor &whole,
                                            const Layout &layout,
                                            const Mesh &mesh,
                                            const Chunks &chunks = {});

enum class ReplicaCheck : uint8_t { Skip, RequireEqual };

/// Returns the tensor of `shape` that `shards`, by device id, are the parts of.
/// Drops padding and combines partial results. With `RequireEqual`, fails if
/// two devices that should hold the same elements do not. Without it, the
/// shards of replicas are ignored.
Result<HostTensor> joinShards(std::span<const HostTensor> shards,
                              ShapeSpan shape, const Layout &layout,
                              const Mesh &mesh,
                              ReplicaCheck check = ReplicaCheck::Skip,
                              const Chunks &chunks = {});

} // namespace meshwright::runtime

#endif // MESHWRIGHT_RUNTIME_SHARDS_H
