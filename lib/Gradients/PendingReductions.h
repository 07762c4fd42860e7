//===- PendingReductions.h - Split maxima and products ----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_GRADIENTS_PENDINGREDUCTIONS_H
#define MESHWRIGHT_LIB_GRADIENTS_PENDINGREDUCTIONS_H

#include "meshwright/Dialect/GradientInterface.h"

namespace mlir::mw {

/// The cotangent of this device's input to the all-reduce or reduce-scatter
/// `op`, given the cotangent `dy` of its whole result, before any scattering.
Value shareAmongDevices(ReverseSweep &sweep, CollectiveOpInterface op,
                        Value dy);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_GRADIENTS_PENDINGREDUCTIONS_H
