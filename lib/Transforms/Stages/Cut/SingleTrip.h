//===- SingleTrip.h - A loop for one micro-batch ----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_STAGES_CUT_SINGLETRIP_H
#define MESHWRIGHT_LIB_TRANSFORMS_STAGES_CUT_SINGLETRIP_H

#include "Transforms/Stages/Cut/Copies.h"

namespace mlir::mw::stages {

/// Moves the two passes of `function` into a loop over one micro-batch. What
/// only works on finished gradients stays behind it. Returns the op in the loop
/// that stands for `forwardEnd`, which is null if there is no backward pass.
FailureOr<Operation *> buildSingleTrip(FunctionOpInterface function,
                                       Operation *forwardEnd,
                                       const Copies &copies);

} // namespace mlir::mw::stages

#endif // MESHWRIGHT_LIB_TRANSFORMS_STAGES_CUT_SINGLETRIP_H
