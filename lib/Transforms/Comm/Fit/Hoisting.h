//===- Hoisting.h - Collectives once a step ---------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_COMM_FIT_HOISTING_H
#define MESHWRIGHT_LIB_TRANSFORMS_COMM_FIT_HOISTING_H

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::mw {

// Both take collectives out of the loop over micro-batches, if there is one,
// until that would add more than `room` bytes to the function's peak. They
// return whether they have moved any.

/// Gathers weights before the loop, and keeps them.
bool gatherOnce(FunctionOpInterface function, double room);

/// Adds up each device's own terms of gradients, and reduces after the loop.
bool reduceOnce(FunctionOpInterface function, double room);

/// Removes the barriers by which weights enter the loop, which have only kept
/// their gathers in it.
void removeEntryBarriers(FunctionOpInterface function);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_COMM_FIT_HOISTING_H
