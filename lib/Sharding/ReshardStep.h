//===- ReshardStep.h - What one collective can do ---------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The layouts here are refined: any two of their sub-axes are equal, disjoint,
// or beyond reconciling, so lists of axes can be compared entry by entry.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_SHARDING_RESHARDSTEP_H
#define MESHWRIGHT_LIB_SHARDING_RESHARDSTEP_H

#include "meshwright/Sharding/Reshard.h"

namespace meshwright {

/// Whether each of `coarse` blocks of `extent` is exactly its share of `fine`
/// blocks. Padding can break this: 5 in two blocks is 3+2, but in four 2+2+1+0.
bool areBlocksNested(int64_t extent, int64_t coarse, int64_t fine);

/// The elements of a shard, padding included. A dynamic extent counts as one.
double countLocalElements(ShapeSpan shape, const Layout &layout);

/// Names the axes of a collective that turns `source` into `target`.
ReshardStep makeStep(CollectiveKind kind, Layout source, Layout target);

/// Joins the sub-axes of `step` that are neighbours wherever it names them.
void mergeSubAxes(ReshardStep &step);

} // namespace meshwright

#endif // MESHWRIGHT_LIB_SHARDING_RESHARDSTEP_H
