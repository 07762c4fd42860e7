//===- VerifySpmd.cpp - Checks across devices -----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Transforms/VerifySpmd.h"
#include "Transforms/Partition/VerifySpmd/Checker.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/PipelineOps.h"

namespace mlir::mw {
#define GEN_PASS_DEF_VERIFYSPMDPASS
#include "meshwright/Transforms/Partition/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

/// The sub-axes of `mesh` that anything in `module` names.
static AxisList findSubAxes(ModuleOp module, MeshOp mesh) {
  AxisList found;
  auto add = [&](AxisSpan axes) {
    for (const AxisRef &axis : axes)
      if (!mesh.getMesh().isWholeAxis(axis) && !llvm::is_contained(found, axis))
        found.push_back(axis);
  };
  auto addGroup = [&](Operation *op, FlatSymbolRefAttr name,
                      AxisListAttr axes) {
    add(resolveOn(mesh, op, name, axes).value_or(AxisList()));
  };

  for (auto function : module.getOps<FunctionOpInterface>()) {
    if (getPartitionMesh(function) != mesh)
      continue;
    for (unsigned index = 0; index < function.getNumArguments(); ++index)
      add(getGlobalArgument(function, index).layout.getVaryingAxes());
    for (unsigned index = 0; index < function.getNumResults(); ++index)
      add(getGlobalResult(function, index).layout.getVaryingAxes());
  }
  module.walk([&](Operation *op) {
    if (op->getDialect() != mesh->getDialect())
      return;
    if (auto index = dyn_cast<AxisIndexOp>(op))
      return addGroup(op, index.getMeshAttr(), index.getAxes());
    if (auto opaque = dyn_cast<OpaqueOp>(op); opaque && opaque.getSplitAttr())
      return addGroup(op, opaque.getMeshAttr(), flatten(opaque.getSplitAttr()));
    auto collective = dyn_cast<CollectiveOpInterface>(op);
    if (!collective)
      return;
    addGroup(op, collective.getMeshAttr(), collective.getGroupAxes());
    TransitionAttr transition = collective.getTransitionAttr();
    if (transition && collective.getMeshAttr() == mesh.getSymbolRef())
      add(mesh.resolve(transition.getTarget()).getVaryingAxes());
  });
  return found;
}

/// A private function that is called is checked at its calls instead. A
/// pipeline was checked before it was cut.
static bool isEntry(FunctionOpInterface function, ModuleOp module) {
  return !function.isExternal() && !getDispatch(function) &&
         (function.isPublic() || function.symbolKnownUseEmpty(module));
}

namespace {
struct VerifySpmdPass : mw::impl::VerifySpmdPassBase<VerifySpmdPass> {
  using Base::Base;
  void runOnOperation() override;
};
} // namespace

void VerifySpmdPass::runOnOperation() {
  ModuleOp module = getOperation();
  DenseMap<MeshOp, std::optional<AxisPieces>> piecesByMesh;
  for (auto function : module.getOps<FunctionOpInterface>()) {
    MeshOp mesh = getPartitionMesh(function);
    if (!mesh || !isEntry(function, module))
      continue;
    std::optional<AxisPieces> &pieces = piecesByMesh[mesh];
    if (!pieces)
      pieces = AxisPieces::create(mesh.getMesh(),
                                  [&] { return findSubAxes(module, mesh); });
    if (!pieces) {
      emitError(mesh.getLoc())
          << "the program cuts the axes of " << mesh.getSymbolRef()
          << " in too many incompatible ways to be checked";
      return signalPassFailure();
    }
    if (failed(SpmdChecker(function, mesh, *pieces, grad).run()))
      signalPassFailure();
  }
  markAllAnalysesPreserved();
}
