//===- BlockGraph.h - What may move in a block ------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_COMM_SCHEDULE_BLOCKGRAPH_H
#define MESHWRIGHT_LIB_TRANSFORMS_COMM_SCHEDULE_BLOCKGRAPH_H

#include "mlir/IR/Block.h"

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
  /// Must not move to an earlier place.
  bool isPinned = false;
  /// The nodes whose results the op or its regions use, and the reverse.
  SmallVector<unsigned, 3> producers = {}, users = {};
  /// How many heavy ops precede the first fixed op that needs this node.
  unsigned deadline = 0;

  bool isFixed() const { return kind == Fixed || kind == Heavy; }
};

struct BlockGraph {
  /// `block` must end in a terminator. Collectives that may not be launched are
  /// fixed.
  BlockGraph(Block &block, function_ref<bool(Operation *)> mayLaunch);

  std::vector<BlockNode> nodes;
  unsigned numHeavy = 0;
  /// Both buffers of the largest gather that is repeated behind a barrier.
  double regatherBytes = 0;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_COMM_SCHEDULE_BLOCKGRAPH_H
