//===- Coverage.h - Gaps and overlaps among shards --------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_CHECKPOINT_COVERAGE_H
#define MESHWRIGHT_LIB_CHECKPOINT_COVERAGE_H

#include "meshwright/Checkpoint/Checkpoint.h"

namespace meshwright::checkpoint {

/// Sets the pieces of `tensor` from its shards. Fails if a rank's shard is
/// missing, if an element is in no shard, and if two shards disagree on one.
Status findPieces(StoredTensor &tensor);

} // namespace meshwright::checkpoint

#endif // MESHWRIGHT_LIB_CHECKPOINT_COVERAGE_H
