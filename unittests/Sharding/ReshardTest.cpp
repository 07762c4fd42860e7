//===- ReshardTest.cpp - Plans, checked by simulation ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Sharding/Reshard.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

using namespace meshwright;
using testing::ElementsAre;
using Kind = CollectiveKind;

static std::vector<Kind> getKinds(const ReshardPlan &plan) {
  std::vector<Kind> kinds;
  for (const ReshardStep &step : plan)
    kinds.push_back(step.kind);
  return kinds;
}

TEST(Reshard, MovesTwoAxesInOneAllToAll) {
  AxisRef x{0, 1, 4}, y{1, 1, 2};
  ReshardPlan plan =
      planReshard(Shape{8, 8, 8}, {{{y}, {}, {x}}, {}}, {{{}, {x, y}, {}}, {}});
  ASSERT_THAT(getKinds(plan), ElementsAre(Kind::AllToAll));
  EXPECT_EQ(plan[0].elementsSent, 56);
}

TEST(Reshard, SwapsAxesByAPermute) {
  AxisRef x{0, 1, 2}, y{1, 1, 2};
  EXPECT_THAT(
      getKinds(planReshard(Shape{4, 4}, {{{x}, {y}}, {}}, {{{y}, {x}}, {}})),
      ElementsAre(Kind::Permute));
}

TEST(Reshard, ReducesOnceOverSeveralAxes) {
  AxisRef x{0, 1, 2}, y{1, 1, 2};
  Layout pending{{{}, {}}, {x, y}};
  EXPECT_THAT(
      getKinds(planReshard(Shape{4, 4}, pending, Layout::getReplicated(2))),
      ElementsAre(Kind::AllReduce));
  EXPECT_THAT(getKinds(planReshard(Shape{4, 4}, pending, {{{x, y}, {}}, {}})),
              ElementsAre(Kind::ReduceScatter));
}

TEST(Reshard, ReplacesAnAxisWithoutHoldingTheWhole) {
  AxisRef x{0, 1, 2}, y{1, 1, 3};
  ReshardPlan plan = planReshard(Shape{12}, {{{x}}, {}}, {{{y}}, {}});
  EXPECT_THAT(getKinds(plan),
              ElementsAre(Kind::LocalSlice, Kind::Permute, Kind::AllGather));
}

TEST(Reshard, MovesSixAxesWithoutHoldingTheWhole) {
  AxisRef a{0, 1, 6}, b{1, 1, 2}, c{2, 1, 6}, d{3, 1, 2}, e{4, 1, 12},
      f{5, 1, 8};
  Shape shape(4, 13824);
  Layout source{{{b, f}, {d}, {c}, {e}}, {}},
      target{{{}, {f}, {a}, {c, e}}, {}};
  auto countElements = [&](const Layout &layout) {
    Shape local = layout.getLocalShape(shape);
    return local[0] * local[1] * local[2] * local[3];
  };
  ReshardPlan plan = planReshard(shape, source, target);
  for (const ReshardStep &step : plan)
    EXPECT_LE(countElements(step.target), countElements(source));
  EXPECT_EQ(plan.back().target, target);
}

TEST(Reshard, GathersAllWhenPaddingMisalignsBlocks) {
  AxisRef x{0, 1, 2}, y{1, 1, 2};
  EXPECT_THAT(getKinds(planReshard(Shape{8}, {{{x, y}}, {}}, {{{x}}, {}})),
              ElementsAre(Kind::AllGather));
  EXPECT_THAT(getKinds(planReshard(Shape{5}, {{{x, y}}, {}}, {{{x}}, {}})),
              ElementsAre(Kind::AllGather, Kind::LocalSlice));
}

namespace {

/// Follows which indices of each dimension every device holds, using only the
/// axes that a step names.
class Simulation {
public:
  Simulation(const Mesh &mesh, const Shape &shape, const Layout &layout)
      : mesh(mesh), shape(shape), devices(place(layout)) {}

  void apply(const ReshardStep &step) {
    std::vector<Device> before = devices;
    std::vector<Shape> senders = mesh.getGroups(step.axes);
    std::vector<Shape> receivers = mesh.getGroups(
        step.kind == Kind::Permute ? step.targetAxes : step.axes);
    for (size_t group = 0; group < senders.size(); ++group) {
      for (size_t index = 0; index < senders[group].size(); ++index) {
        int64_t receiver = receivers[group][index];
        devices[receiver] = before[senders[group][index]];
        for (size_t dim = 0; dim < step.concatAxes.size(); ++dim)
          resize(step, dim, receiver, senders[group], before);
      }
    }
  }

  bool matches(const Layout &layout) const { return devices == place(layout); }

private:
  /// For each dimension, the global index at each local one; -1 for padding.
  using Device = std::vector<Shape>;

  std::vector<Device> place(const Layout &layout) const {
    std::vector<Device> placed(mesh.getNumDevices());
    for (int64_t position = 0; position < mesh.getNumDevices(); ++position) {
      Tile tile = layout.getTile(shape, mesh, position);
      for (size_t dim = 0; dim < shape.size(); ++dim) {
        Shape &indices =
            placed[position].emplace_back(layout.getLocalShape(shape)[dim], -1);
        std::iota(indices.begin(), indices.begin() + tile.extents[dim],
                  tile.offsets[dim]);
      }
    }
    return placed;
  }

  void resize(const ReshardStep &step, size_t dim, int64_t receiver,
              const Shape &group, const std::vector<Device> &before) {
    std::map<int64_t, Shape> blocks;
    for (int64_t sender : group) {
      const Shape &held = before[sender][dim];
      // Devices that contribute to one block must hold the same indices.
      auto [block, isNew] = blocks.emplace(
          mesh.getIndexInGroup(sender, step.concatAxes[dim]), held);
      EXPECT_EQ(block->second, held);
    }
    Shape joined;
    for (const auto &[index, block] : blocks)
      joined.insert(joined.end(), block.begin(), block.end());
    int64_t extent = step.target.getLocalShape(shape)[dim];
    int64_t start =
        extent * mesh.getIndexInGroup(receiver, step.splitAxes[dim]);
    joined.resize(start + extent, -1);
    devices[receiver][dim].assign(joined.begin() + start, joined.end());
  }

  const Mesh &mesh;
  Shape shape;
  std::vector<Device> devices;
};

} // namespace

static Layout makeRandomLayout(std::mt19937 &random, const Mesh &mesh,
                               size_t rank) {
  AxisList parts;
  for (unsigned index = 0; index < mesh.getAxes().size(); ++index) {
    AxisRef axis = mesh.getAxis(index);
    int64_t major = 2 + random() % 3;
    if (axis.size > major && axis.size % major == 0) {
      parts.push_back(axis.takeMajor(major));
      axis = axis.dropMajor(major);
    }
    parts.push_back(axis);
  }
  Layout layout = Layout::getReplicated(rank);
  while (!parts.empty()) {
    auto part = parts.begin() + static_cast<int64_t>(random() % parts.size());
    size_t place = random() % (rank + 2);
    if (place <= rank)
      appendMerged(place == rank ? layout.unreduced : layout.dims[place],
                   *part);
    parts.erase(part);
  }
  layout.setUnreduced(layout.unreduced,
                      random() % 4 ? Combiner::Sum : Combiner::Max);
  return layout;
}

TEST(Reshard, RandomPlansDeliverEveryBlockAndReduceOnce) {
  std::mt19937 random(1);
  const Shape axisSizes = {1, 2, 2, 3, 4, 6}, extents = {1, 5, 7, 8, 12, 36};
  for (int trial = 0; trial < 1500; ++trial) {
    std::vector<MeshAxis> axes(1 + random() % 3);
    for (size_t i = 0; i < axes.size(); ++i)
      axes[i] = {std::string(1, static_cast<char>('x' + i)),
                 axisSizes[random() % axisSizes.size()]};
    Mesh mesh = *Mesh::create(axes);
    Shape shape(1 + random() % 3);
    for (int64_t &extent : shape)
      extent = extents[random() % extents.size()];
    Layout source = makeRandomLayout(random, mesh, shape.size());
    Layout target = makeRandomLayout(random, mesh, shape.size());
    SCOPED_TRACE(source.toString(mesh) + " -> " + target.toString(mesh));

    Simulation simulation(mesh, shape, source);
    AxisList pending = source.unreduced;
    for (const ReshardStep &step : planReshard(shape, source, target)) {
      simulation.apply(step);
      if (step.kind == Kind::AllReduce || step.kind == Kind::ReduceScatter) {
        EXPECT_EQ(step.source.combiner, source.combiner);
        AxisList rest = subtractAxes(pending, step.axes);
        EXPECT_EQ(getGroupSize(rest) * getGroupSize(step.axes),
                  getGroupSize(pending));
        pending = rest;
        continue;
      }
      for (const AxisRef &axis : step.axes)
        EXPECT_FALSE(conflictsWithAny(axis, pending));
      if (step.kind == Kind::MakePending)
        pending.insert(pending.end(), step.axes.begin(), step.axes.end());
    }
    ASSERT_TRUE(simulation.matches(target));
    EXPECT_EQ(mesh.getGroups(sortAxes(pending)),
              mesh.getGroups(target.unreduced));
  }
}
