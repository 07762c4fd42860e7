//===- MeshTest.cpp - Axes, groups and tiles ------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Sharding/Layout.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

using namespace meshwright;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Mesh, RefusesBadAxesAndIds) {
  auto refusal = [](std::vector<MeshAxis> axes, std::vector<int64_t> ids = {}) {
    Result<Mesh> mesh = Mesh::create(std::move(axes), std::move(ids));
    return mesh ? "accepted" : mesh.getError().message;
  };
  EXPECT_THAT(refusal({{"x", 2}, {"x", 2}}), HasSubstr("repeated"));
  EXPECT_THAT(refusal({{"x", 0}}), HasSubstr("size 0"));
  EXPECT_THAT(refusal({{"x", 1 << 16}, {"y", 1 << 16}}),
              HasSubstr("overflows"));
  EXPECT_THAT(refusal({{"x", 2}}, {1, 1}), HasSubstr("id 1 is repeated"));
  EXPECT_EQ(refusal({{"x", 2}}, {1, 0}), "accepted");
}

TEST(Mesh, GroupsFollowTheOrderOfAxesAndDeviceIds) {
  Mesh mesh = *Mesh::create({{"x", 2}, {"y", 2}}, {3, 2, 1, 0});
  AxisRef x = mesh.getAxis(0), y = mesh.getAxis(1);
  EXPECT_THAT(mesh.getGroups(AxisList{x}),
              ElementsAre(Shape{3, 1}, Shape{2, 0}));
  EXPECT_THAT(mesh.getGroups(AxisList{y, x}), ElementsAre(Shape{3, 1, 2, 0}));
}

TEST(Mesh, SubAxesConflictUnlessIndependent) {
  AxisRef whole{0, 1, 6}, major2{0, 1, 2}, minor3{0, 2, 3}, minor2{0, 3, 2};
  EXPECT_FALSE(major2.conflictsWith(minor3));
  EXPECT_TRUE(major2.conflictsWith(whole));
  // Their ranges do not overlap, but no reshape of 6 has both as dimensions.
  EXPECT_TRUE(major2.conflictsWith(minor2));
  EXPECT_FALSE(coversAxes(AxisList{major2}, AxisList{minor2}));
  EXPECT_FALSE(coversAxes(AxisList{major2}, AxisList{whole}));
  EXPECT_TRUE(coversAxes(AxisList{minor3, major2}, AxisList{minor2}));
  EXPECT_EQ(mergeSubAxes(AxisList{major2, minor3}), AxisList{whole});
  EXPECT_EQ(subtractAxes(AxisList{whole}, AxisList{major2}), AxisList{minor3});
  EXPECT_EQ(getFreePrefix(AxisList{whole}, AxisList{minor3}), AxisList{major2});
  EXPECT_TRUE(isPrefixOf(AxisList{major2}, AxisList{whole}));
  EXPECT_FALSE(isPrefixOf(AxisList{minor3}, AxisList{whole}));
}

TEST(Mesh, TranslatesAxesThatNumberDevicesAlike) {
  Mesh line = *Mesh::create({{"i", 6}});
  Mesh wide = *Mesh::create({{"a", 2}, {"b", 3}});
  Mesh tall = *Mesh::create({{"c", 3}, {"d", 2}});
  EXPECT_EQ(wide.translate(line.getAxis(0), line),
            (AxisList{wide.getAxis(0), wide.getAxis(1)}));
  EXPECT_EQ(line.translate(wide.getAxis(1), wide), (AxisList{{0, 2, 3}}));
  EXPECT_EQ(wide.translate(tall.getAxis(0), tall), std::nullopt);
}

TEST(Layout, UnevenTilesEndShortOrEmpty) {
  Mesh mesh = *Mesh::create({{"x", 4}});
  Layout layout{{{mesh.getAxis(0)}}, {}};
  Shape shape = {5}, extents;
  for (int64_t position = 0; position < 4; ++position)
    extents.push_back(layout.getTile(shape, mesh, position).extents[0]);
  EXPECT_THAT(extents, ElementsAre(2, 2, 1, 0));
  EXPECT_THAT(layout.getLocalShape(shape), ElementsAre(2));
}
