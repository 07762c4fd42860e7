//===- Sites.h - The places where shardings meet ----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_ANALYSIS_SITES_H
#define MESHWRIGHT_LIB_ANALYSIS_SITES_H

#include "meshwright/Dialect/ShardingInterfaces.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::mw {

/// An op that reads or makes tensors.
struct Computation {
  Operation *op;
  ShardingRule rule;
  /// False if the op has no rule of its own, and `rule` splits nothing.
  bool hasRule;
};

/// Tensors that are handed on unchanged, and must arrive in the sharding of
/// their target: by control flow, a return, a constraint or a reshard.
struct Transfer {
  Operation *op;
  /// For a return there are no targets.
  DataFlowEdge edge;

  bool isReturn() const { return edge.targets.empty(); }
  /// The sharding that the IR records for the target, or null.
  ShardingAttr getSharding() const;
  /// The same as a layout; replicated if there is none.
  Layout getLayout(MeshOp mesh) const;
  RankedTensorType getType() const;
};

/// Whether `value` is a `tensor.empty` that only gives one Linalg op a place
/// for its result. That is nearly half of all ops. It is left out of the op's
/// rule, and has no sharding of its own but the result's.
bool isScratch(Value value);

/// Visits the sites of `function` in program order, so that a value's
/// definition comes before its uses within a block. Ops nested in a computation
/// are part of it, and comm actions are no sites. The IR must not change.
/// Computations for which `skip` holds are passed over before their rule is
/// made.
void forEachSite(FunctionOpInterface function,
                 function_ref<void(Computation &&)> visitComputation,
                 function_ref<void(Transfer &&)> visitTransfer,
                 function_ref<bool(Operation *)> skip = nullptr);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_ANALYSIS_SITES_H
