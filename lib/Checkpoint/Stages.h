//===- Stages.h - Which pipeline stage has a tensor -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_CHECKPOINT_STAGES_H
#define MESHWRIGHT_LIB_CHECKPOINT_STAGES_H

#include "meshwright/Checkpoint/Operations.h"

namespace meshwright::checkpoint {

/// Sets the stage of `specs`, which describe tensors of `source`.
Status assignStages(const Checkpoint &source, const ReshardOptions &options,
                    int64_t numStages, std::span<TensorSpec> specs);

/// In a checkpoint that does not list its tensors, a lost host shows only as a
/// stage without shards.
Status checkNoStageIsMissing(const Checkpoint &checkpoint);

} // namespace meshwright::checkpoint

#endif // MESHWRIGHT_LIB_CHECKPOINT_STAGES_H
