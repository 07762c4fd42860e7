//===- Candidates.h - The splits that rules allow ---------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_CANDIDATES_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_CANDIDATES_H

#include "Transforms/Plan/AutoShard/Program.h"

namespace mlir::mw::search {

/// The axes that a search hands out, each as a whole: those of the mesh, cut
/// wherever an annotation cuts them. With `followShapes`, also where a reshape
/// would, as it does for fewer heads than devices.
AxisList findAtoms(const Program &program, bool followShapes);

/// About how many table entries a search of `numAtoms` axes at once takes.
double estimateTableEntries(const Program &program, size_t numAtoms);

/// Which axes may split an extent. More blocks than elements leave devices
/// idle, but may still beat any other split, or avoid a reshard.
class BlockLimits {
public:
  BlockLimits(const Program &program, bool isThorough);

  /// Whether most devices get an element, or an annotation splits such an
  /// extent by these axes. If thorough, also whether the blocks would grow
  /// without any one of them.
  bool allow(int64_t extent, AxisSpan axes) const;
  bool allowAny(int64_t extent) const {
    return extent > 1 || (extent == 1 && annotated.contains(extent));
  }

private:
  DenseMap<int64_t, SmallVector<AxisList, 1>> annotated;
  bool isThorough;
};

/// Lists of atoms: for each factor of a rule, or else for each dimension of a
/// tensor and then for its pending sum, to follow those of its annotation.
using Arrangement = FactorAxes;

struct SplitCandidate {
  Arrangement arrangement;
  FactorAxes axes;
};

/// Every legal split of `rule` that differs from `base`, which may be empty,
/// only in where the `free` atoms are.
std::vector<SplitCandidate> findSplits(const ShardingRule &rule,
                                       const BlockLimits &blocks,
                                       const Arrangement &base, AxisSpan free);

struct LayoutCandidate {
  Arrangement arrangement;
  Layout layout;
};

/// The same for the layouts that the annotation of `tensor` allows.
std::vector<LayoutCandidate>
findLayouts(const Tensor &tensor, bool mayBePending, const BlockLimits &blocks,
            const Arrangement &base, AxisSpan free);

/// Whether an op that makes `layout` honours `wish`, at once or when its
/// pending reduction is complete.
bool honours(const Layout &layout, ShardingAttr wish, MeshOp mesh);

} // namespace mlir::mw::search

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_CANDIDATES_H
