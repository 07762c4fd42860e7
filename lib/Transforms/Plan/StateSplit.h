//===- StateSplit.h - Where ZeRO puts parameters ----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLAN_STATESPLIT_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLAN_STATESPLIT_H

#include "meshwright/Dialect/Ops.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::mw {

/// What a function's `mw.step` demands of the layouts of its parameters. The
/// optimizer's state and the gradients lie as those do.
class StateSplit {
public:
  StateSplit(FunctionOpInterface function, MeshOp mesh);

  /// Whether the step has a say in how `value` lies.
  bool governs(Value value) const;

  /// For such a value, the allowed layout that is closest to `layout`.
  Layout adapt(Value value, Layout layout) const;

private:
  MeshOp mesh;
  std::optional<bool> splits;
  /// The axes along which devices have different examples or tokens.
  AxisList dataAxes;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_STATESPLIT_H
