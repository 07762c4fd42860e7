//===- Hardware.h - The machine that a module is for ------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_ANALYSIS_HARDWARE_H
#define MESHWRIGHT_LIB_ANALYSIS_HARDWARE_H

#include "meshwright/Sharding/Machine.h"
#include "mlir/IR/Operation.h"

namespace mlir::mw {

/// Loads the machine of the module that is or holds `op`, or reports why not.
FailureOr<meshwright::Machine> loadMachine(Operation *op);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_ANALYSIS_HARDWARE_H
