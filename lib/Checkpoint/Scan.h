//===- Scan.h - Opening a checkpoint that is unfinished ---------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_CHECKPOINT_SCAN_H
#define MESHWRIGHT_LIB_CHECKPOINT_SCAN_H

#include "meshwright/Checkpoint/Checkpoint.h"

namespace meshwright::checkpoint {

/// Reads all that is under `checkpoint.path` but its metadata. Fails unless the
/// `expected` tensors are among it.
Status scanFiles(Checkpoint &checkpoint, std::span<const ShardName> expected);

} // namespace meshwright::checkpoint

#endif // MESHWRIGHT_LIB_CHECKPOINT_SCAN_H
