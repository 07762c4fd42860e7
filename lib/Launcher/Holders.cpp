//===- Holders.cpp - Who has a tensor in a pipeline -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launcher/Holders.h"
#include "meshwright/Runtime/Shards.h"

#include <algorithm>

using namespace meshwright;
using namespace meshwright::execution;
using runtime::getPosition;

static int64_t getRank(const Mesh &mesh, const AxisRef &axis, int64_t device) {
  return mesh.getIndexInGroup(getPosition(mesh, device), {&axis, 1});
}

static int64_t moveToRank(const Mesh &mesh, const AxisRef &axis, int64_t device,
                          int64_t rank) {
  int64_t distance = rank - getRank(mesh, axis, device);
  return mesh.getDeviceId(getPosition(mesh, device) +
                          (distance * mesh.getStride(axis)));
}

bool Holders::include(const Mesh &mesh, int64_t device) const {
  return ranks.empty() ||
         std::ranges::binary_search(ranks, getRank(mesh, axis, device));
}

bool Holders::beginWith(const Mesh &mesh, int64_t device) const {
  return ranks.empty() || ranks.front() == getRank(mesh, axis, device);
}

int64_t Holders::getStandIn(const Mesh &mesh, int64_t device) const {
  return include(mesh, device) ? device
                               : moveToRank(mesh, axis, device, ranks.front());
}

int64_t Holders::getInFirstRank(const Mesh &mesh, int64_t device) const {
  return ranks.empty() ? device : moveToRank(mesh, axis, device, 0);
}
