//===- BlockGraph.h - What may move in a block ------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_COMM_SCHEDULE_BLOCKGRAPH_H
#define MESHWRIGHT_LIB_TRANSFORMS_COMM_SCHEDULE_BLOCKGRAPH_H

#include "Analysis/KernelTimes.h"
#include "Analysis/OpCosts.h"

namespace mlir::mw {

/// An op of a block. Nodes are numbered in the block's order.
struct BlockNode {
  enum Kind : uint8_t {
    /// Keeps its order relative to the other fixed ops.
    Fixed,
    /// A fixed op that takes long enough to hide a collective.
    Heavy,
    /// A cheap op, such as a view or a transposition, that moves when a
    /// collective before or after it does.
    Glue,
    Collective,
  };

  Operation *op;
  Kind kind;
  /// What a collective sends.
  std::optional<Traffic> traffic = std::nullopt;
  /// What any other op takes, its loops included.
  double seconds = 0;
  /// The memory that is free while the op runs in its own place.
  double room = meshwright::unbounded;
  /// The nodes whose results the op or its regions use, and the reverse.
  SmallVector<unsigned, 3> producers = {}, users = {};
  /// How many heavy ops precede the first fixed op that needs this node.
  unsigned deadline = 0;
  /// How much the device computes before this node has to be done.
  double dueSeconds = 0;
  /// Whether a collective follows from it through glue alone.
  bool feedsCollective = false;

  bool isFixed() const { return kind == Fixed || kind == Heavy; }
};

struct BlockGraph {
  /// `block` must end in a terminator. Collectives that may not be launched are
  /// fixed.
  BlockGraph(Block &block, function_ref<bool(Operation *)> mayLaunch,
             const meshwright::CostModel &costs, KernelTimes &kernels);

  std::vector<BlockNode> nodes;
  unsigned numHeavy = 0;
  /// Both buffers of the largest gather that is repeated behind a barrier.
  double regatherBytes = 0;
  /// The barriers that only hold back such gathers. They are glue, and depend
  /// on their first operand alone.
  SetVector<Operation *> gatherBarriers;

private:
  void findGatherBarriers(Block &block);
  void findDeadlines(const meshwright::CostModel &costs);
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_COMM_SCHEDULE_BLOCKGRAPH_H
