//===- Heads.h - Heads that divide ------------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_IMPORT_SEQUENCEPARALLEL_HEADS_H
#define MESHWRIGHT_LIB_TRANSFORMS_IMPORT_SEQUENCEPARALLEL_HEADS_H

#include "Transforms/Import/SequenceParallel/Attention.h"

namespace mlir::mw {

/// Gives an attention two loops for its heads: one for those of the keys and
/// values, and one for the queries that share each. Keys and values get no more
/// copies of a head than `devices` need to divide the work.
class HeadGrouping {
public:
  HeadGrouping(ImplicitLocOpBuilder &builder, Attention &attention,
               int64_t devices);

  unsigned getHeadLoop() const { return headLoop; }
  unsigned getGroupLoop() const { return groupLoop; }

  /// `result` with the heads that it had before.
  Indexed restore(const Indexed &result);

private:
  void findOldLoops(const Attention &attention);
  int64_t countSharers(const Indexed &tensor) const;
  Loops replaceOldLoops(const Loops &loops, const Loops &replacement) const;
  Indexed regroup(const Indexed &tensor);
  Indexed takeOnePerGroup(const Indexed &tensor);
  void regroupPositions(ScoreCode &code);

  ImplicitLocOpBuilder &builder;
  /// Up to two, major first, and their extents.
  Loops oldLoops;
  SmallVector<int64_t> oldExtents;
  unsigned headLoop, groupLoop;
  int64_t numHeads = 1, groupSize = 1;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_IMPORT_SEQUENCEPARALLEL_HEADS_H
