//===- Topology.cpp - Meshes from parallel sizes --------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Sharding/Topology.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

using namespace meshwright;

using SizeField = std::optional<int64_t> TopologySizes::*;

static constexpr std::array<std::pair<std::string_view, SizeField>, 7> fields =
    {{{"dp", &TopologySizes::dp},
      {"tp", &TopologySizes::tp},
      {"ep", &TopologySizes::ep},
      {"cp", &TopologySizes::cp},
      {"ulysses", &TopologySizes::ulysses},
      {"pp", &TopologySizes::pp},
      {"world", &TopologySizes::world}}};

Status TopologySizes::set(std::string_view name, int64_t size) {
  for (auto [known, field] : fields) {
    if (name != known)
      continue;
    if (this->*field)
      return Error{std::string(name) + " is given twice"};
    this->*field = size;
    return ok();
  }
  return Error{"unknown size '" + std::string(name) +
               "'; expected dp, tp, ep, cp, ulysses, pp or world"};
}

std::string_view meshwright::getName(TopologyKind kind) {
  constexpr std::array<std::string_view, 5> names = {
      "base_model_only", "pure_ep", "ep_per_dp_shard", "global_ep",
      "partial_ep"};
  return names[static_cast<size_t>(kind)];
}

std::span<const std::string_view> Topology::getGroupNames() {
  static constexpr std::array<std::string_view, 9> names = {
      "dp", "cp",        "ulysses", "tp", "unified", "model_parallel",
      "ep", "expert_dp", "world"};
  return names;
}

/// For example "1, 2 or 4".
static std::string listDivisors(int64_t number) {
  std::set<int64_t> divisors;
  for (int64_t divisor = 1; divisor * divisor <= number; ++divisor)
    if (number % divisor == 0)
      divisors.insert({divisor, number / divisor});
  std::string text;
  for (int64_t divisor : divisors)
    text += (divisor == 1        ? ""
             : divisor == number ? " or "
                                 : ", ") +
            std::to_string(divisor);
  return text;
}

static Status checkRanges(const TopologySizes &sizes) {
  for (auto [name, field] : fields) {
    int64_t size = (sizes.*field).value_or(1);
    if (size < 1 || size > Mesh::maxDevices)
      return Error{std::string(name) + " is " + std::to_string(size) +
                   ", but sizes must be positive and below 2^31"};
  }
  return ok();
}

/// The axes of a mesh before any are joined for the experts' sake.
static Result<Mesh> createGrid(const TopologySizes &sizes, bool isPureEp) {
  std::vector<MeshAxis> axes = {{"dp", sizes.dp.value_or(1)},
                                {"cp", sizes.cp.value_or(1)},
                                {"ulysses", sizes.ulysses.value_or(1)},
                                {"tp", sizes.tp.value_or(1)},
                                {"ep", isPureEp ? *sizes.ep : 1}};
  std::erase_if(axes, [](const MeshAxis &axis) { return axis.size == 1; });
  return Mesh::create(std::move(axes));
}

/// `sizes` with the `dp` that their `world` implies.
static Result<TopologySizes> inferDp(TopologySizes sizes) {
  if (sizes.dp || !sizes.world)
    return sizes;
  Result<Mesh> copy = createGrid(sizes, /*isPureEp=*/false);
  if (!copy)
    return copy.getError();
  if (*sizes.world % copy->getNumDevices() != 0)
    return Error{
        "cp x ulysses x tp is " + std::to_string(copy->getNumDevices()) +
        ", which does not divide a world of " + std::to_string(*sizes.world) +
        "; it can be " + listDivisors(*sizes.world)};
  sizes.dp = *sizes.world / copy->getNumDevices();
  return sizes;
}

/// Names the groups that `mesh` lacks. Each is a range of strides.
static void addGroups(Mesh &mesh, const TopologySizes &sizes) {
  int64_t world = mesh.getNumDevices(), ep = sizes.ep.value_or(1);
  int64_t tp = sizes.tp.value_or(1), head = tp * sizes.ulysses.value_or(1);
  int64_t sequence = head * sizes.cp.value_or(1),
          copy = world / sizes.dp.value_or(1);
  Mesh flat = *Mesh::create({{"ranks", world}});
  auto add = [&](const char *name, int64_t low, int64_t high) {
    if (mesh.findAxes(name))
      return;
    [[maybe_unused]] Status status = mesh.addGroup(
        {name, *mesh.translate({0, world / high, high / low}, flat)});
    assert(status && "the mesh's axes were joined to fit");
  };
  add("dp", copy, world);
  add("cp", head, sequence);
  add("ulysses", tp, head);
  add("tp", 1, tp);
  add("unified", tp, sequence);
  add("model_parallel", 1, copy);
  add("ep", 1, ep);
  add("expert_dp", ep, world);
  add("world", 1, world);
}

Result<Topology> Topology::createPipeline(TopologySizes sizes) {
  int64_t pp = *std::exchange(sizes.pp, std::nullopt);
  if (sizes.world && *sizes.world % pp != 0)
    return Error{"pp is " + std::to_string(pp) +
                 ", which does not divide a world of " +
                 std::to_string(*sizes.world) + "; it can be " +
                 listDivisors(*sizes.world)};
  if (sizes.world)
    *sizes.world /= pp;
  Result<Topology> stage = create(sizes);
  if (!stage)
    return Error{"in each of " + std::to_string(pp) + " stages, " +
                 stage.getError().message};

  std::vector<MeshAxis> axes = stage->mesh.getAxes();
  axes.insert(axes.begin(), {"pp", pp});
  Result<Mesh> mesh = Mesh::create(std::move(axes));
  if (!mesh)
    return mesh.getError();
  for (MeshGroup group : stage->mesh.getNamedGroups()) {
    for (AxisRef &ref : group.axes)
      ++ref.axis;
    if (group.name == "world")
      group.axes.insert(group.axes.begin(), mesh->getAxis(0));
    if (Status status = mesh->addGroup(std::move(group)); !status)
      return status.getError();
  }
  return Topology(stage->kind, std::move(*mesh));
}

Result<Topology> Topology::create(const TopologySizes &given) {
  if (Status status = checkRanges(given); !status)
    return status.getError();
  if (given.pp > 1)
    return createPipeline(given);
  Result<TopologySizes> sizes = inferDp(given);
  if (!sizes)
    return sizes.getError();
  int64_t ep = sizes->ep.value_or(1);
  Result<Mesh> grid = createGrid(*sizes, /*isPureEp=*/false);
  bool isPureEp = grid && grid->getNumDevices() == 1 && ep > 1;
  if (isPureEp)
    grid = createGrid(*sizes, isPureEp);
  if (!grid)
    return grid.getError();

  int64_t world = grid->getNumDevices();
  if (world % ep != 0)
    return Error{"ep is " + std::to_string(ep) +
                 ", which does not divide the " + std::to_string(world) +
                 " devices of dp x cp x ulysses x tp; it can be " +
                 listDivisors(world)};
  if (sizes->world.value_or(world) != world)
    return Error{"world is " + std::to_string(*sizes->world) +
                 ", but the other sizes make it " + std::to_string(world)};

  Mesh mesh = grid->joinAxesFor(std::array{ep});
  addGroups(mesh, *sizes);
  TopologyKind kind = ep == 1    ? TopologyKind::BaseModelOnly
                      : isPureEp ? TopologyKind::PureEp
                      : ep == world / sizes->dp.value_or(1)
                          ? TopologyKind::EpPerDpShard
                      : ep == world ? TopologyKind::GlobalEp
                                    : TopologyKind::PartialEp;
  return Topology(kind, std::move(mesh));
}

bool Topology::isCrossDpEp() const {
  return getGroupSize(*mesh.findAxes("model_parallel")) %
             getGroupSize(*mesh.findAxes("ep")) !=
         0;
}

Result<RankInfo> Topology::locate(int64_t rank, int64_t devicesPerNode) const {
  if (rank < 0 || rank >= getWorldSize())
    return Error{"rank " + std::to_string(rank) + " is outside 0.." +
                 std::to_string(getWorldSize() - 1)};
  if (devicesPerNode < 1)
    return Error{"a node must have at least one device"};

  RankInfo info{rank / devicesPerNode, rank % devicesPerNode, {}, {}};
  for (unsigned axis = 0; axis < mesh.getAxes().size(); ++axis)
    info.coordinates.push_back(
        mesh.getIndexInGroup(rank, AxisList{mesh.getAxis(axis)}));
  for (std::string_view name : getGroupNames()) {
    // The ranks of each group are evenly spaced.
    AxisList axes = *mesh.findAxes(name);
    int64_t stride = axes.empty() ? 0 : mesh.getStride(axes.back());
    Membership group{std::string(name), {}, mesh.getIndexInGroup(rank, axes)};
    for (int64_t index = 0; index < getGroupSize(axes); ++index)
      group.ranks.push_back(rank + (index - group.index) * stride);
    info.groups.push_back(std::move(group));
  }
  return info;
}
