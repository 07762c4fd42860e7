//===- GatherLimit.h - Refusing large gathers -------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_ANALYSIS_GATHERLIMIT_H
#define MESHWRIGHT_LIB_ANALYSIS_GATHERLIMIT_H

#include "mlir/IR/Operation.h"

namespace mlir::mw {

/// Reports an error, with its cause, at each gather under `root` that leaves a
/// whole tensor of more than `maxBytes` on a device. A gather that does not
/// record its layouts counts as whole.
LogicalResult checkGatherLimit(Operation *root, uint64_t maxBytes);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_ANALYSIS_GATHERLIMIT_H
