//===- AutoShard.h - The search, ready to use -------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_AUTOSHARD_H
#define MESHWRIGHT_TRANSFORMS_AUTOSHARD_H

#include "meshwright/Transforms/Comm.h"
#include "meshwright/Transforms/Plan.h"

namespace mlir::mw {

/// A search that tries its plans on the later phases of `mw-pipeline`.
std::unique_ptr<Pass> createAutoShard(AutoShardOptions options = {});

} // namespace mlir::mw

#endif // MESHWRIGHT_TRANSFORMS_AUTOSHARD_H
