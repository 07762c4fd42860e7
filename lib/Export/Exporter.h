//===- Exporter.h - A function's body as StableHLO --------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_EXPORT_EXPORTER_H
#define MESHWRIGHT_LIB_EXPORT_EXPORTER_H

#include "Export/Device.h"
#include "meshwright/Dialect/OpaqueOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::mw {

/// Builds new ops, and leaves the old ones alone. A scalar becomes a tensor of
/// rank 0, or in the body of a Linalg op one with an element for each
/// iteration.
class Exporter {
public:
  /// `mesh` is null for a function that is not partitioned.
  Exporter(hlo::Builder &builder, MeshOp mesh, int64_t &numChannels)
      : builder(builder), mesh(mesh), device(builder, mesh, numChannels) {}

  /// Appends the ops of `block` at the builder's place, and returns what stands
  /// for the operands of its terminator.
  SmallVector<Value> exportBlock(Block &block, ValueRange arguments);

  /// Whether an error has been reported. The new ops are then incomplete.
  bool hasFailed() const { return isBroken; }

private:
  using Values = SmallVector<Value>;

  // Exporter.cpp
  /// Nothing if the op has no counterpart.
  std::optional<Values> exportOp(Operation *op, ValueRange operands);
  Values exportOpaque(OpaqueOp op, ValueRange operands);
  Values runOnFirstDevice(TypeRange types, function_ref<Values()> build);
  Type convert(Type type);

  // ControlFlow.cpp
  Values exportFor(scf::ForOp loop, ValueRange operands);
  std::optional<Values> exportWhile(scf::WhileOp loop, ValueRange operands);
  Values exportSwitch(scf::IndexSwitchOp branch, Value index);

  // Upstream.cpp. These return null for an op without a counterpart.
  Value exportArithmetic(Operation *op, ValueRange operands);
  Value exportTensorOp(Operation *op, ValueRange operands);
  Value exportMap(linalg::LinalgOp op, ValueRange operands);
  Value getPosition(OpFoldResult position);

  hlo::Builder &builder;
  MeshOp mesh;
  DeviceBuilder device;
  IRMapping mapping;
  bool isBroken = false;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_EXPORT_EXPORTER_H
