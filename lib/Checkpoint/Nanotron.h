//===- Nanotron.h - What nanotron expects beyond its format -----*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_CHECKPOINT_NANOTRON_H
#define MESHWRIGHT_LIB_CHECKPOINT_NANOTRON_H

#include "meshwright/Checkpoint/Checkpoint.h"

namespace meshwright::checkpoint {

/// What nanotron takes a layer and the head to cost. Other blocks are free.
struct BlockCosts {
  double layer, head;
};

/// Nothing unless `model_config.json` or the tensors show one of its models.
Result<std::optional<BlockCosts>> findBlockCosts(const Checkpoint &checkpoint);

/// The stage of each block after the embedding, which is on the first.
struct Pipeline {
  std::vector<int64_t> layers;
  int64_t norm, head;
};

/// nanotron places the blocks itself, and refuses an optimizer's file that does
/// not have exactly the parameters of its stage.
Pipeline balanceLikeNanotron(const BlockCosts &costs, int64_t numLayers,
                             int64_t numStages);

/// The path that a new shard must have for nanotron to read it rightly, given
/// the checkpoint that it came from, if any.
std::string getPathForNanotron(const StoredTensor &tensor,
                               const StoredShard &shard,
                               const Checkpoint *origin);

} // namespace meshwright::checkpoint

#endif // MESHWRIGHT_LIB_CHECKPOINT_NANOTRON_H
