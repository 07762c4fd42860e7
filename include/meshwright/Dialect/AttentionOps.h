//===- AttentionOps.h - Attention -------------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_ATTENTIONOPS_H
#define MESHWRIGHT_DIALECT_ATTENTIONOPS_H

#include "meshwright/Dialect/CostInterface.h"
#include "meshwright/Dialect/ShardingInterfaces.h"

namespace mlir::mw {

/// The loops of an attention that have a fixed meaning.
enum AttentionLoop : uint8_t { QueryLoop, KeyLoop, HeadLoop, GroupLoop };

enum class AttentionRole : uint8_t {
  /// The queries, keys, values or output, or a cotangent of one.
  Features,
  /// A tensor that `scores` reads, or its gradient. Even in a ring, each device
  /// has all its keys.
  Input,
  /// The maxima or the sums.
  Rows,
};

/// The query at position `i` sees the keys from `i - behind` to `i + ahead`.
struct Band {
  std::optional<int64_t> ahead, behind;

  /// How many pairs it has of some consecutive queries and keys, where the
  /// first query lies `distance` positions after the first key.
  double countPairs(int64_t numQueries, int64_t numKeys,
                    int64_t distance) const;

  auto operator<=>(const Band &) const = default;
};

struct RingPlan {
  /// Each device needs the keys of this many, counting back from itself.
  int64_t numSteps;
  /// Of `n` devices, the one with index `i` works on the positions `i`, `i + n`
  /// and so on. A causal mask then hides half of every step from each.
  bool isStriped;
};

} // namespace mlir::mw

#include "meshwright/Dialect/AttentionInterface.h.inc"

#define GET_OP_CLASSES
#include "meshwright/Dialect/AttentionOps.h.inc"

#endif // MESHWRIGHT_DIALECT_ATTENTIONOPS_H
