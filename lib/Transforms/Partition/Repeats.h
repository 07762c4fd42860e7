//===- Repeats.h - Ops that are split as an earlier one ---------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PARTITION_REPEATS_H
#define MESHWRIGHT_LIB_TRANSFORMS_PARTITION_REPEATS_H

#include "mlir/IR/Operation.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::mw {

/// A model repeats a few ops many times, and what a pass has worked out for one
/// holds for its repeats.
class Repeats {
public:
  /// The first op that was asked about with the rule, types and shardings of
  /// `op`. An op whose rule cannot be compared without making it is its own
  /// first.
  Operation *findFirst(Operation *op);

private:
  llvm::StringMap<Operation *> firsts;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_PARTITION_REPEATS_H
