//===- Mesh.cpp - Device meshes and their axes ----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Sharding/Mesh.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

using namespace meshwright;

bool AxisRef::conflictsWith(const AxisRef &other) const {
  if (axis != other.axis)
    return false;
  // Equality is tested apart for axes of size one, which would pass below.
  return *this == other || (other.preSize % getNextPreSize() != 0 &&
                            preSize % other.getNextPreSize() != 0);
}

int64_t meshwright::getGroupSize(AxisSpan axes) {
  int64_t size = 1;
  for (const AxisRef &axis : axes)
    size *= axis.size;
  return size;
}

bool meshwright::conflictsWithAny(const AxisRef &axis, AxisSpan axes) {
  return std::ranges::any_of(
      axes, [&](const AxisRef &other) { return axis.conflictsWith(other); });
}

void meshwright::appendMerged(AxisList &axes, const AxisRef &axis) {
  if (!axes.empty() && axes.back().axis == axis.axis &&
      axes.back().getNextPreSize() == axis.preSize)
    axes.back().size *= axis.size;
  else
    axes.push_back(axis);
}

AxisList meshwright::mergeSubAxes(AxisSpan axes) {
  AxisList merged;
  for (const AxisRef &axis : axes)
    appendMerged(merged, axis);
  return merged;
}

AxisList meshwright::sortAxes(AxisSpan axes) {
  AxisList sorted(axes.begin(), axes.end());
  std::ranges::sort(sorted);
  return mergeSubAxes(sorted);
}

/// Appends `axis` in pieces, cut at the boundaries of `cuts` that divide it.
static void appendRefined(AxisList &result, const AxisRef &axis,
                          AxisSpan cuts) {
  for (const AxisRef &cut : cuts) {
    if (cut.axis != axis.axis)
      continue;
    for (int64_t boundary : {cut.preSize, cut.getNextPreSize()}) {
      if (boundary <= axis.preSize || boundary >= axis.getNextPreSize() ||
          boundary % axis.preSize != 0 || axis.getNextPreSize() % boundary != 0)
        continue;
      appendRefined(result, axis.takeMajor(boundary / axis.preSize), cuts);
      appendRefined(result, axis.dropMajor(boundary / axis.preSize), cuts);
      return;
    }
  }
  result.push_back(axis);
}

AxisList meshwright::refineAxes(AxisSpan axes, AxisSpan cuts) {
  AxisList refined;
  for (const AxisRef &axis : axes)
    appendRefined(refined, axis, cuts);
  return refined;
}

AxisList meshwright::subtractAxes(AxisSpan axes, AxisSpan removed) {
  AxisList rest;
  for (const AxisRef &axis : refineAxes(axes, removed))
    if (!conflictsWithAny(axis, removed))
      appendMerged(rest, axis);
  return rest;
}

bool meshwright::coversAxes(AxisSpan axes, AxisSpan parts) {
  AxisList whole = sortAxes(axes), pieces = refineAxes(whole, parts);
  return std::ranges::all_of(
      refineAxes(parts, whole), [&](const AxisRef &part) {
        return part.size == 1 || std::ranges::count(pieces, part) != 0;
      });
}

AxisList meshwright::getFreePrefix(AxisSpan axes, AxisSpan taken) {
  AxisList prefix;
  for (const AxisRef &axis : refineAxes(axes, taken)) {
    if (conflictsWithAny(axis, taken))
      break;
    appendMerged(prefix, axis);
  }
  return prefix;
}

AxisList meshwright::getCommonPrefix(AxisSpan lhs, AxisSpan rhs) {
  AxisList prefix;
  for (size_t i = 0; i < std::min(lhs.size(), rhs.size()); ++i) {
    if (lhs[i] == rhs[i]) {
      prefix.push_back(lhs[i]);
      continue;
    }
    int64_t shared = std::gcd(lhs[i].size, rhs[i].size);
    if (lhs[i].axis == rhs[i].axis && lhs[i].preSize == rhs[i].preSize &&
        shared > 1)
      prefix.push_back(lhs[i].takeMajor(shared));
    break;
  }
  return prefix;
}

bool meshwright::isPrefixOf(AxisSpan prefix, AxisSpan axes) {
  if (prefix.empty())
    return true;
  size_t last = prefix.size() - 1;
  return prefix.size() <= axes.size() &&
         std::ranges::equal(prefix.first(last), axes.first(last)) &&
         prefix[last].axis == axes[last].axis &&
         prefix[last].preSize == axes[last].preSize &&
         axes[last].size % prefix[last].size == 0;
}

static Status checkDeviceIds(std::span<const int64_t> ids, int64_t numDevices) {
  if (std::ssize(ids) != numDevices)
    return Error{"device_ids lists " + std::to_string(ids.size()) +
                 " devices, but the mesh has " + std::to_string(numDevices)};
  std::vector<bool> seen(ids.size());
  for (int64_t id : ids) {
    if (id < 0 || id >= numDevices)
      return Error{"device id " + std::to_string(id) + " is outside 0.." +
                   std::to_string(numDevices - 1)};
    if (seen[id])
      return Error{"device id " + std::to_string(id) + " is repeated"};
    seen[id] = true;
  }
  return ok();
}

Result<Mesh> Mesh::create(std::vector<MeshAxis> axes,
                          std::vector<int64_t> deviceIds) {
  std::set<std::string_view> names;
  int64_t numDevices = 1;
  for (const MeshAxis &axis : axes) {
    std::string subject = "mesh axis \"" + axis.name + "\"";
    if (axis.name.empty())
      return Error{"a mesh axis has an empty name"};
    if (!names.insert(axis.name).second)
      return Error{subject + " is repeated"};
    if (axis.size < 1)
      return Error{subject + " has size " + std::to_string(axis.size) +
                   ", but sizes must be positive"};
    if (axis.size > maxDevices / numDevices)
      return Error{subject + " overflows the mesh, which can have at most " +
                   std::to_string(maxDevices) + " devices"};
    numDevices *= axis.size;
  }
  if (!deviceIds.empty())
    if (Status status = checkDeviceIds(deviceIds, numDevices); !status)
      return status.getError();

  Mesh mesh;
  mesh.axes = std::move(axes);
  if (!std::ranges::is_sorted(deviceIds))
    mesh.deviceIds = std::move(deviceIds);
  return mesh;
}

Status Mesh::addGroup(MeshGroup group) {
  std::string subject = "group \"" + group.name + "\"";
  if (group.name.empty())
    return Error{"a group has an empty name"};
  if (findAxes(group.name))
    return Error{subject + " has the name of an axis or of another group"};
  AxisList seen;
  for (const AxisRef &ref : group.axes) {
    if (ref.axis >= axes.size() || ref.preSize < 1 || ref.size < 1 ||
        axes[ref.axis].size % ref.preSize != 0 ||
        axes[ref.axis].size / ref.preSize % ref.size != 0)
      return Error{subject + " has a sub-axis that does not divide its axis"};
    if (conflictsWithAny(ref, seen))
      return Error{subject + " has axes that overlap"};
    seen.push_back(ref);
  }
  groups.push_back(std::move(group));
  return ok();
}

Mesh Mesh::joinAxesFor(std::span<const int64_t> strides) const {
  Mesh joined;
  joined.deviceIds = deviceIds;
  bool continues = false;
  for (unsigned index = 0; index < axes.size(); ++index) {
    if (continues) {
      MeshAxis &last = joined.axes.back();
      last.size *= axes[index].size;
      last.name += '_' + axes[index].name;
      while (findAxes(last.name))
        last.name += '_';
    } else {
      joined.axes.push_back(axes[index]);
    }
    int64_t own = getStride(getAxis(index));
    continues = std::ranges::any_of(strides, [&](int64_t stride) {
      return own % stride != 0 && stride % own != 0;
    });
  }

  auto keepName = [&](const std::string &name, AxisSpan refs) {
    if (joined.findAxis(name))
      return;
    AxisList parts;
    for (const AxisRef &ref : refs)
      for (const AxisRef &part :
           joined.translate(ref, *this).value_or(AxisList()))
        appendMerged(parts, part);
    joined.groups.push_back({name, std::move(parts)});
  };
  for (unsigned index = 0; index < axes.size(); ++index)
    keepName(axes[index].name, AxisList{getAxis(index)});
  for (const MeshGroup &group : groups)
    keepName(group.name, group.axes);
  return joined;
}

int64_t Mesh::getNumDevices() const {
  int64_t count = 1;
  for (const MeshAxis &axis : axes)
    count *= axis.size;
  return count;
}

std::optional<AxisRef> Mesh::findAxis(std::string_view name) const {
  auto found = std::ranges::find(axes, name, &MeshAxis::name);
  if (found == axes.end())
    return std::nullopt;
  return getAxis(found - axes.begin());
}

std::optional<AxisList> Mesh::findAxes(std::string_view name) const {
  if (std::optional<AxisRef> axis = findAxis(name))
    return AxisList{*axis};
  auto found = std::ranges::find(groups, name, &MeshGroup::name);
  if (found == groups.end())
    return std::nullopt;
  return found->axes;
}

int64_t Mesh::getStride(const AxisRef &ref) const {
  int64_t stride = axes[ref.axis].size / ref.getNextPreSize();
  for (size_t i = ref.axis + 1; i < axes.size(); ++i)
    stride *= axes[i].size;
  return stride;
}

int64_t Mesh::getIndexInGroup(int64_t position, AxisSpan refs) const {
  int64_t index = 0;
  for (const AxisRef &ref : refs)
    index = index * ref.size + position / getStride(ref) % ref.size;
  return index;
}

std::vector<std::vector<int64_t>> Mesh::getGroups(AxisSpan refs) const {
  std::map<int64_t, std::vector<int64_t>> byFirstMember;
  for (int64_t position = 0; position < getNumDevices(); ++position) {
    int64_t first = position;
    for (const AxisRef &ref : refs)
      first -= position / getStride(ref) % ref.size * getStride(ref);
    std::vector<int64_t> &group = byFirstMember[first];
    group.resize(getGroupSize(refs));
    group[getIndexInGroup(position, refs)] = getDeviceId(position);
  }
  std::vector<std::vector<int64_t>> all;
  all.reserve(byFirstMember.size());
  for (auto &[first, group] : byFirstMember)
    all.push_back(std::move(group));
  return all;
}

std::optional<AxisList> Mesh::translate(const AxisRef &ref,
                                        const Mesh &other) const {
  if (getNumDevices() != other.getNumDevices() || deviceIds != other.deviceIds)
    return std::nullopt;
  // In either mesh an axis is a range of strides, [low, high).
  int64_t low = other.getStride(ref), high = low * ref.size;
  AxisList parts;
  for (unsigned i = 0; i < axes.size(); ++i) {
    int64_t axisLow = getStride(getAxis(i)), axisHigh = axisLow * axes[i].size;
    int64_t partLow = std::max(low, axisLow);
    int64_t partHigh = std::min(high, axisHigh);
    if (partLow >= partHigh)
      continue;
    if (partLow % axisLow != 0 || partHigh % partLow != 0 ||
        axisHigh % partHigh != 0)
      return std::nullopt;
    parts.push_back({i, axisHigh / partHigh, partHigh / partLow});
  }
  return parts;
}

std::string Mesh::toString(const AxisRef &ref) const {
  std::string text = '"' + axes[ref.axis].name + '"';
  if (!isWholeAxis(ref))
    text += ":(" + std::to_string(ref.preSize) + ")" + std::to_string(ref.size);
  return text;
}

std::string Mesh::toString(AxisSpan refs) const {
  std::string text;
  for (const AxisRef &ref : refs)
    text += (text.empty() ? "" : ", ") + toString(ref);
  return "{" + text + "}";
}
