//===- Mesh.h - Device meshes and their axes --------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_SHARDING_MESH_H
#define MESHWRIGHT_SHARDING_MESH_H

#include "meshwright/Sharding/Result.h"

#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace meshwright {

/// A mesh axis or a part of one. Reshape the axis to [preSize, size, rest]: the
/// reference is the middle dimension.
struct AxisRef {
  /// The index of the axis in its mesh.
  unsigned axis = 0;
  int64_t preSize = 1;
  int64_t size = 1;

  /// The pre-size of the part that follows this one.
  int64_t getNextPreSize() const { return preSize * size; }

  /// Whether a device's coordinates along the two are not independent, so that
  /// they cannot be used in one sharding.
  bool conflictsWith(const AxisRef &other) const;

  /// The major part of this reference that has `majorSize` devices.
  AxisRef takeMajor(int64_t majorSize) const {
    return {axis, preSize, majorSize};
  }
  /// What `takeMajor` leaves.
  AxisRef dropMajor(int64_t majorSize) const {
    return {axis, preSize * majorSize, size / majorSize};
  }

  auto operator<=>(const AxisRef &) const = default;
};

/// Axes that together number a group of devices, major first.
using AxisList = std::vector<AxisRef>;
using AxisSpan = std::span<const AxisRef>;

/// The number of devices along `axes`.
int64_t getGroupSize(AxisSpan axes);

/// Whether any of `axes` conflicts with `axis`.
bool conflictsWithAny(const AxisRef &axis, AxisSpan axes);

/// Appends `axis`, joining it to the last entry if it continues that sub-axis.
void appendMerged(AxisList &axes, const AxisRef &axis);

/// Returns `axes` with neighbouring sub-axes of one axis joined.
AxisList mergeSubAxes(AxisSpan axes);

/// The canonical form of axes whose order has no meaning: mesh order, merged.
AxisList sortAxes(AxisSpan axes);

/// Cuts each of `axes` wherever one of `cuts` begins or ends inside it.
AxisList refineAxes(AxisSpan axes, AxisSpan cuts);

/// The parts of `axes` that do not conflict with `removed`, in their order.
AxisList subtractAxes(AxisSpan axes, AxisSpan removed);

/// Whether all of `parts` lie within `axes`. Sizes cannot tell: of an axis of
/// 6,
/// `(1)2` and `(3)2` conflict and are equally large, yet group other devices.
bool coversAxes(AxisSpan axes, AxisSpan parts);

/// The longest prefix of `axes` that does not conflict with `taken`. Its last
/// entry may be the major part of an axis.
AxisList getFreePrefix(AxisSpan axes, AxisSpan taken);

/// The longest list that is a prefix of both, sub-axes considered.
AxisList getCommonPrefix(AxisSpan lhs, AxisSpan rhs);

/// Whether `axes` begins with `prefix`, sub-axes considered.
bool isPrefixOf(AxisSpan prefix, AxisSpan axes);

struct MeshAxis {
  std::string name;
  int64_t size = 1;

  bool operator==(const MeshAxis &) const = default;
};

/// A name for a list of a mesh's axes or sub-axes, which may be empty.
struct MeshGroup {
  std::string name;
  AxisList axes;

  bool operator==(const MeshGroup &) const = default;
};

/// A grid of devices with named axes. A *position* numbers the grid in
/// row-major order; `deviceIds`, when present, names the device at each one.
class Mesh {
public:
  /// NCCL numbers ranks with a C int.
  static constexpr int64_t maxDevices = INT32_MAX;

  /// A mesh of one device with no axes.
  Mesh() = default;

  /// Fails for an empty or repeated name, a size below one, too many devices,
  /// and ids that are not a permutation of the positions.
  static Result<Mesh> create(std::vector<MeshAxis> axes,
                             std::vector<int64_t> deviceIds = {});

  /// Fails if the name is empty or taken, or if the axes are not this mesh's or
  /// overlap.
  Status addGroup(MeshGroup group);

  /// The same devices, on axes of which any that begins and ends at one of
  /// `strides` is made. Axes that do not allow that are joined, and keep their
  /// names as groups. Each stride must divide the number of devices.
  Mesh joinAxesFor(std::span<const int64_t> strides) const;

  const std::vector<MeshAxis> &getAxes() const { return axes; }
  const std::vector<MeshGroup> &getNamedGroups() const { return groups; }
  /// Empty when every device's id is its position.
  const std::vector<int64_t> &getDeviceIds() const { return deviceIds; }
  int64_t getNumDevices() const;

  AxisRef getAxis(unsigned index) const { return {index, 1, axes[index].size}; }
  std::optional<AxisRef> findAxis(std::string_view name) const;
  /// What the name of an axis or of a group stands for.
  std::optional<AxisList> findAxes(std::string_view name) const;
  bool isWholeAxis(const AxisRef &ref) const {
    return ref == getAxis(ref.axis);
  }

  /// The distance in positions between neighbours along `ref`.
  int64_t getStride(const AxisRef &ref) const;

  /// The index of the device at `position` within its group along `refs`.
  int64_t getIndexInGroup(int64_t position, AxisSpan refs) const;

  int64_t getDeviceId(int64_t position) const {
    return deviceIds.empty() ? position : deviceIds[position];
  }

  /// The device ids of every group along `refs`, each in index order. This
  /// enumerates devices, so it is for tools and tests, not for passes.
  std::vector<std::vector<int64_t>> getGroups(AxisSpan refs) const;

  /// The axes of this mesh that number the devices as `ref` of `other` does, if
  /// there are any.
  std::optional<AxisList> translate(const AxisRef &ref,
                                    const Mesh &other) const;

  /// As the IR spells them: `"x"`, `"x":(1)2` and `{"x", "y"}`.
  std::string toString(const AxisRef &ref) const;
  std::string toString(AxisSpan refs) const;

  bool operator==(const Mesh &) const = default;

private:
  std::vector<MeshAxis> axes;
  std::vector<int64_t> deviceIds;
  std::vector<MeshGroup> groups;
};

} // namespace meshwright

#endif // MESHWRIGHT_SHARDING_MESH_H
