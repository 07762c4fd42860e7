//===- LowerStages.h - A pipeline as calls to NCCL --------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_CONVERSION_LOWERSTAGES_H
#define MESHWRIGHT_LIB_CONVERSION_LOWERSTAGES_H

#include "Conversion/DeviceState.h"

namespace mlir::mw {

/// Replaces the ops of a pipeline in `function`, which must be on buffers. It
/// may leave a `mw.axis_index`.
LogicalResult lowerStageOps(FunctionOpInterface function, DeviceState &state,
                            RuntimeCalls &runtime);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_CONVERSION_LOWERSTAGES_H
