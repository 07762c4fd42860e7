//===- Causes.h - Saying why devices communicate ----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_COMMON_CAUSES_H
#define MESHWRIGHT_LIB_TRANSFORMS_COMMON_CAUSES_H

#include "meshwright/Dialect/Provenance.h"

namespace mlir::mw {

/// The location for communication that the owner of `use` needs for it.
Location getCauseLoc(CauseKind kind, OpOperand &use);

/// The same for a reshard; the kind follows from the user.
Location getReshardLoc(OpOperand &use);

/// The location for a hook on `value`, which serves several users.
Location getHookLoc(Value value);

/// Tells the collectives that differentiation adds from those it finds.
class BackwardMarker {
public:
  /// Takes what `function` has now as the forward pass.
  explicit BackwardMarker(Operation *function);

  /// Notes on each new collective that it transposes or repeats an old one.
  void markNewCollectives() const;

private:
  Operation *function;
  DenseSet<Operation *> forward;
  DenseSet<std::tuple<Location, OperationName, DictionaryAttr>> signatures;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_COMMON_CAUSES_H
