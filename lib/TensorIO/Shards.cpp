//===- Shards.cpp - Splitting and joining host tensors --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Runtime/Shards.h"
#include "Support/HostMemory.h"
#include "TensorIO/Elements.h"

#include <algorithm>
#include <map>

using namespace meshwright;
using namespace meshwright::runtime;

namespace {
/// Elements that are consecutive both in the whole tensor and in a shard.
struct Run {
  size_t wholeIndex;
  size_t shardIndex;
  size_t count;
};
} // namespace

/// Calls `fn` with the runs of the device at `position`.
template <typename Fn>
static void forEachShardRun(ShapeSpan shape, const Layout &layout,
                            const Chunks &chunks, const Mesh &mesh,
                            int64_t position, Fn fn) {
  Shape localShape = getLocalShape(shape, layout, chunks);
  for (const auto &[localOffsets, tile] :
       getSlicePairs(shape, layout, chunks, mesh, position))
    forEachRun(tile.extents, {shape, tile.offsets}, {localShape, localOffsets},
               [&](size_t wholeIndex, size_t shardIndex, size_t count) {
                 fn(Run{wholeIndex, shardIndex, count});
               });
}

static Status checkLayout(ElementType type, ShapeSpan shape,
                          const Layout &layout, const Chunks &chunks) {
  if (layout.dims.size() != shape.size())
    return Error{"a layout of rank " + std::to_string(layout.dims.size()) +
                 " does not fit " + formatTensorType(type, shape)};
  if (Status status = checkChunks(chunks, shape); !status)
    return status;
  return checkCombiner(type, layout.combiner);
}

int64_t runtime::getPosition(const Mesh &mesh, int64_t device) {
  assert(device >= 0 && device < mesh.getNumDevices() && "no such device");
  const std::vector<int64_t> &ids = mesh.getDeviceIds();
  return ids.empty() ? device : std::ranges::find(ids, device) - ids.begin();
}

Result<HostTensor> runtime::readShard(ElementType type, ShapeSpan shape,
                                      const Layout &layout, const Mesh &mesh,
                                      int64_t device, const ReadBytes &read,
                                      const Chunks &chunks) {
  if (Status status = checkLayout(type, shape, layout, chunks); !status)
    return status.getError();
  Result<HostTensor> shard =
      HostTensor::create(type, getLocalShape(shape, layout, chunks));
  if (!shard)
    return shard;
  fillPoison(*shard);

  int64_t position = getPosition(mesh, device);
  bool isFirst = mesh.getIndexInGroup(position, layout.unreduced) == 0;
  size_t width = getByteWidth(type);
  Status status = ok();
  forEachShardRun(shape, layout, chunks, mesh, position, [&](Run run) {
    std::span<std::byte> target =
        shard->getBytes().subspan(run.shardIndex * width, run.count * width);
    if (!isFirst)
      fillNeutral(type, layout.combiner, target.data(), run.count);
    else if (status)
      status = read(run.wholeIndex * width, target);
  });
  if (!status)
    return status.getError();
  return shard;
}

Result<HostTensor> runtime::extractShard(const HostTensor &whole,
                                         const Layout &layout, const Mesh &mesh,
                                         int64_t device, const Chunks &chunks) {
  return readShard(
      whole.getElementType(), whole.getShape(), layout, mesh, device,
      [&](size_t offset, std::span<std::byte> target) {
        std::memcpy(target.data(), &whole.getBytes()[offset], target.size());
        return ok();
      },
      chunks);
}

bool runtime::isReplica(const Layout &layout, const Mesh &mesh,
                        int64_t device) {
  // The first holder's position has no other coordinates than these.
  int64_t position = getPosition(mesh, device), first = 0;
  for (const AxisRef &axis : layout.getVaryingAxes())
    first += mesh.getIndexInGroup(position, {&axis, 1}) * mesh.getStride(axis);
  return position != first;
}

Result<std::vector<HostTensor>> runtime::splitTensor(const HostTensor &whole,
                                                     const Layout &layout,
                                                     const Mesh &mesh,
                                                     const Chunks &chunks) {
  std::vector<HostTensor> shards;
  for (int64_t device = 0, e = mesh.getNumDevices(); device < e; ++device) {
    Result<HostTensor> shard =
        extractShard(whole, layout, mesh, device, chunks);
    if (!shard)
      return shard.getError();
    if (shard->getBytes().size() > getHostMemorySize() / e)
      return Error{"out of memory: " + std::to_string(e) +
                   " devices each need a " + shard->formatType()};
    shards.push_back(std::move(*shard));
  }
  return shards;
}

/// The offset in `run` of the first element at which the shards differ.
static std::optional<size_t> findDifference(const HostTensor &lhs,
                                            const HostTensor &rhs, Run run) {
  return dispatch(
      lhs.getElementType(), [&]<typename T>(T) -> std::optional<size_t> {
        for (size_t i = 0; i < run.count; ++i) {
          auto a = +loadElement<T>(lhs.getBytes().data(), run.shardIndex + i);
          auto b = +loadElement<T>(rhs.getBytes().data(), run.shardIndex + i);
          if (a != b && !(std::isnan(a) && std::isnan(b)))
            return i;
        }
        return std::nullopt;
      });
}

/// Fails unless the devices at two positions hold the same elements.
static Status checkReplica(std::span<const HostTensor> shards, ShapeSpan shape,
                           const Layout &layout, const Chunks &chunks,
                           const Mesh &mesh, int64_t original,
                           int64_t replica) {
  int64_t lhs = mesh.getDeviceId(original), rhs = mesh.getDeviceId(replica);
  Status status = ok();
  forEachShardRun(shape, layout, chunks, mesh, replica, [&](Run run) {
    if (!status)
      return;
    if (auto offset = findDifference(shards[lhs], shards[rhs], run))
      status = Error{
          "replicas disagree at element " +
          formatCoordinates(delinearize(run.wholeIndex + *offset, shape)) +
          ": device " + std::to_string(lhs) + " has " +
          shards[lhs].formatElement(run.shardIndex + *offset) + ", device " +
          std::to_string(rhs) + " has " +
          shards[rhs].formatElement(run.shardIndex + *offset)};
  });
  return status;
}

static Status checkShards(std::span<const HostTensor> shards, ShapeSpan shape,
                          const Layout &layout, const Chunks &chunks,
                          const Mesh &mesh, ReplicaCheck check) {
  if (std::ssize(shards) != mesh.getNumDevices())
    return Error{"got " + std::to_string(shards.size()) + " shards for " +
                 std::to_string(mesh.getNumDevices()) + " devices"};
  ElementType type = shards.front().getElementType();
  if (Status status = checkLayout(type, shape, layout, chunks); !status)
    return status;
  Shape localShape = getLocalShape(shape, layout, chunks);
  for (int64_t device = 0; device < std::ssize(shards); ++device)
    if ((shards[device].getElementType() != type ||
         shards[device].getShape() != localShape) &&
        (check != ReplicaCheck::Skip || !isReplica(layout, mesh, device)))
      return Error{"device " + std::to_string(device) + " has a " +
                   shards[device].formatType() + ", expected " +
                   formatTensorType(type, localShape)};
  return ok();
}

Result<HostTensor> runtime::joinShards(std::span<const HostTensor> shards,
                                       ShapeSpan shape, const Layout &layout,
                                       const Mesh &mesh, ReplicaCheck check,
                                       const Chunks &chunks) {
  if (Status status = checkShards(shards, shape, layout, chunks, mesh, check);
      !status)
    return status.getError();
  ElementType type = shards.front().getElementType();
  Result<HostTensor> whole =
      HostTensor::create(type, Shape(shape.begin(), shape.end()));
  if (!whole)
    return whole;

  size_t width = getByteWidth(type);
  AxisList varying = layout.getVaryingAxes();
  // The first position that holds each distinct shard.
  std::map<int64_t, int64_t> originals;
  for (int64_t position = 0; position < std::ssize(shards); ++position) {
    auto [original, isNew] = originals.try_emplace(
        mesh.getIndexInGroup(position, varying), position);
    if (!isNew) {
      if (check == ReplicaCheck::RequireEqual)
        if (Status status = checkReplica(shards, shape, layout, chunks, mesh,
                                         original->second, position);
            !status)
          return status.getError();
      continue;
    }
    // Index 0 of a group has its lowest position, so the copy comes first.
    bool isFirst = mesh.getIndexInGroup(position, layout.unreduced) == 0;
    const HostTensor &shard = shards[mesh.getDeviceId(position)];
    forEachShardRun(shape, layout, chunks, mesh, position, [&](Run run) {
      std::byte *target = &whole->getBytes()[run.wholeIndex * width];
      const std::byte *source = &shard.getBytes()[run.shardIndex * width];
      if (isFirst)
        std::memcpy(target, source, run.count * width);
      else
        combineElements(type, layout.combiner, target, source, run.count);
    });
  }
  return whole;
}
