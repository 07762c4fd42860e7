//===- ManualRegions.h - Manual regions in the pipeline ---------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_COMMON_MANUALREGIONS_H
#define MESHWRIGHT_LIB_TRANSFORMS_COMMON_MANUALREGIONS_H

#include "meshwright/Dialect/ManualOps.h"
#include "mlir/IR/Builders.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::mw {

/// Builds one `mw.manual`. It inserts into the body.
class ManualBuilder : public ImplicitLocOpBuilder {
public:
  ManualBuilder(Location loc, MeshOp mesh, AxisSpan axes);

  /// The device's block of `tensor`, in which `axes` split `dim`.
  Value addInput(Value tensor, AxisSpan axes, unsigned dim = 0);

  /// Adds the result in whose `dim` the devices along `axes` have `block`.
  void addResult(Value block, AxisSpan axes, unsigned dim = 0);

  /// Creates the op where `outer` inserts.
  ManualOp finish(OpBuilder &outer);

private:
  MeshOp mesh;
  AxisListAttr manualAxes;
  Region body;
  SmallVector<Value> inputs, blocks;
  SmallVector<Attribute> inputAxes, resultAxes;
  SmallVector<Type> resultTypes;
};

SmallVector<ManualOp> getOutermostManualRegions(Operation *root);

/// Makes every tensor enter and leave the manual regions of `function` by an
/// op, and checks them. The function must use one mesh.
LogicalResult prepareManualRegions(FunctionOpInterface function);

/// Takes the manual axes out of what control flow and constraints hand on in
/// manual regions, which no rule keeps a plan from splitting along them.
void dropManualAxes(FunctionOpInterface function, MeshOp mesh);

/// Replaces `region`, which has no boundary ops left, with its body.
void inlineManualRegion(ManualOp region);

/// Removes all regions and their boundary ops, once shapes are local.
void inlineManualRegions(FunctionOpInterface function, MeshOp mesh);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_COMMON_MANUALREGIONS_H
