//===- Holders.h - Who has a tensor in a pipeline ---------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_LAUNCHER_HOLDERS_H
#define MESHWRIGHT_LIB_LAUNCHER_HOLDERS_H

#include "meshwright/Sharding/Mesh.h"

namespace meshwright::execution {

/// The ranks of a pipeline that hold a tensor. Each of them has all of it,
/// split over the other axes.
struct Holders {
  AxisRef axis;
  /// In order. If there are none, all devices hold it.
  std::vector<int64_t> ranks;

  bool include(const Mesh &mesh, int64_t device) const;
  /// Whether `device` is of the first rank that holds it.
  bool beginWith(const Mesh &mesh, int64_t device) const;
  /// `device` if it holds the tensor, or else one that holds its shard.
  int64_t getStandIn(const Mesh &mesh, int64_t device) const;
  /// The device of rank 0 that would have the shard of `device`.
  int64_t getInFirstRank(const Mesh &mesh, int64_t device) const;
};

} // namespace meshwright::execution

#endif // MESHWRIGHT_LIB_LAUNCHER_HOLDERS_H
