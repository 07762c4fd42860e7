//===- Topology.h - Meshes from parallel sizes ------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_SHARDING_TOPOLOGY_H
#define MESHWRIGHT_SHARDING_TOPOLOGY_H

#include "meshwright/Sharding/Mesh.h"

namespace meshwright {

/// The degrees of parallelism. One that is absent is 1, except that `dp` takes
/// whatever the others leave of `world`.
struct TopologySizes {
  std::optional<int64_t> dp, tp, ep, cp, ulysses, world, pp;

  /// Fails for a name that is no field, or whose field is set already.
  Status set(std::string_view name, int64_t size);
};

/// Where the experts lie.
enum class TopologyKind : uint8_t {
  /// Every device has all of them.
  BaseModelOnly,
  /// They are all that is split.
  PureEp,
  /// They are spread over the devices of one copy of the model.
  EpPerDpShard,
  /// They are spread over all devices.
  GlobalEp,
  /// They are spread over any other divisor of the number of devices.
  PartialEp,
};

/// For example "pure_ep".
std::string_view getName(TopologyKind kind);

/// A rank's place in one of its groups.
struct Membership {
  std::string name;
  /// In the order of their indices.
  std::vector<int64_t> ranks;
  int64_t index;
};

/// Where one rank is.
struct RankInfo {
  int64_t node, localRank;
  /// One for each axis of the mesh.
  std::vector<int64_t> coordinates;
  /// One for each of `Topology::getGroupNames`.
  std::vector<Membership> groups;
};

/// A mesh on which each of these names is an axis or a group:
///
/// - "dp", "cp", "ulysses" and "tp" number the ranks, the last fastest.
/// - "unified" is "cp" and "ulysses", which together split the sequence.
/// - "model_parallel" is the devices of one copy of the model.
/// - "ep" is `ep` consecutive ranks, which together hold every expert once, and
///   "expert_dp" is the ranks that hold the same experts.
/// - "world" is all ranks.
///
/// A `pp` above 1 repeats all that along a first axis of that name, for the
/// stages of a pipeline. Only "world" spans it.
class Topology {
public:
  /// An error lists the sizes that would work.
  static Result<Topology> create(const TopologySizes &sizes);

  static std::span<const std::string_view> getGroupNames();

  TopologyKind getKind() const { return kind; }
  const Mesh &getMesh() const { return mesh; }
  int64_t getWorldSize() const { return mesh.getNumDevices(); }

  /// Whether tokens travel between copies of the model.
  bool isCrossDpEp() const;

  /// Ranks fill one node after another.
  Result<RankInfo> locate(int64_t rank, int64_t devicesPerNode) const;

private:
  Topology(TopologyKind kind, Mesh mesh) : kind(kind), mesh(std::move(mesh)) {}

  static Result<Topology> createPipeline(TopologySizes sizes);

  TopologyKind kind;
  Mesh mesh;
};

} // namespace meshwright

#endif // MESHWRIGHT_SHARDING_TOPOLOGY_H
