//===- Meshes.cpp - One mesh for a function -------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Common/Functions.h"
#include "Transforms/Import/Prepare/Prepare.h"
#include "meshwright/Dialect/ManualOps.h"

using namespace mlir;
using namespace mlir::mw;

namespace {
/// What a function uses of one mesh.
struct MeshUse {
  Location firstLoc;
  AxisList axes = {};
};

using MeshUses = llvm::SmallMapVector<MeshOp, MeshUse, 2>;
using RespellFn = function_ref<SmallVector<AxisRefAttr>(
    MeshOp, ArrayRef<AxisRefAttr>, Location)>;
} // namespace

/// Replaces each list of axes in the shardings of `function`, and names
/// `target` as their mesh unless it is null.
static void respellShardings(FunctionOpInterface function, MeshOp target,
                             RespellFn respell) {
  MLIRContext *context = function.getContext();
  DenseMap<ShardingAttr, ShardingAttr> known;
  updateShardings(function, [&](ShardingAttr sharding, Location loc) {
    ShardingAttr &updated = known[sharding];
    if (updated)
      return updated;
    MeshOp own = MeshOp::lookup(function, sharding.getMesh());
    auto dims =
        llvm::map_to_vector(sharding.getDims(), [&](DimShardingAttr dim) {
          return DimShardingAttr::get(context, respell(own, dim.getAxes(), loc),
                                      dim.getOpen(), dim.getPriority());
        });
    auto unreduced = respell(own, sharding.getUnreduced(), loc);
    return updated = ShardingAttr::get(
               context, (target ? target : own).getSymbolRef(), dims,
               respell(own, sharding.getReplicated(), loc), unreduced,
               unreduced.empty() ? Combiner::Sum : sharding.getCombiner());
  });
}

/// The same for manual regions and the device ops in them.
static void respellManualOps(FunctionOpInterface function, MeshOp target,
                             RespellFn respell) {
  constexpr StringLiteral meshName = "mesh";
  // A region comes after its boundary ops, which are on its mesh.
  function->walk([&](Operation *op) {
    bool isBoundary = isa<ToLocalOp, ToGlobalOp>(op);
    if (!isBoundary && !isa<ManualOp>(op) &&
        !(isa<CollectiveOpInterface, AxisIndexOp>(op) &&
          op->getParentOfType<ManualOp>()))
      return;
    MeshOp own =
        MeshOp::lookup(op, (isBoundary ? op->getParentOp() : op)
                               ->getAttrOfType<FlatSymbolRefAttr>(meshName));
    AttrTypeReplacer replacer;
    replacer.addReplacement([&](AxisListAttr list) {
      return std::pair<Attribute, WalkResult>(
          AxisListAttr::get(op->getContext(),
                            respell(own, list.getAxes(), op->getLoc())),
          WalkResult::skip());
    });
    for (NamedAttribute attr : op->getAttrDictionary())
      op->setAttr(attr.getName(), replacer.replace(attr.getValue()));
    if (target && !isBoundary)
      op->setAttr(meshName, target.getSymbolRef());
  });
}

static LogicalResult verifySameDevices(Location loc, MeshOp other,
                                       MeshOp main) {
  int64_t count = other.getMesh().getNumDevices(),
          mainCount = main.getMesh().getNumDevices();
  if (count == mainCount &&
      other.getMesh().getDeviceIds() == main.getMesh().getDeviceIds())
    return success();
  InFlightDiagnostic error = emitError(loc)
                             << "mesh " << other.getSymbolRef()
                             << " does not fit mesh " << main.getSymbolRef()
                             << ", which the function also uses: ";
  if (count != mainCount)
    error << "they have " << count << " and " << mainCount << " devices";
  else
    error << "they order their devices differently";
  for (MeshOp mesh : {other, main})
    error.attachNote(mesh.getLoc())
        << mesh.getSymbolRef() << " is declared here";
  return error;
}

/// A mesh of whose axes all the used ones are made.
static MeshOp findCommonMesh(MeshUses &uses) {
  for (MeshOp main : uses.keys()) {
    bool fits = true;
    for (auto &[mesh, use] : uses)
      for (const AxisRef &axis : use.axes)
        fits &= main.getMesh().translate(axis, mesh.getMesh()).has_value();
    if (fits)
      return main;
  }

  // Both 2 x 3 and 3 x 2 devices are sub-axes of one axis of 6.
  SmallVector<int64_t> strides;
  for (auto &[mesh, use] : uses)
    for (const AxisRef &axis : use.axes)
      strides.append({mesh.getMesh().getStride(axis),
                      mesh.getMesh().getStride(axis) * axis.size});
  MeshOp first = uses.front().first;
  auto grid =
      MeshAttr::get(first.getContext(), first.getMesh().joinAxesFor(strides));
  for (MeshOp existing : first->getBlock()->getOps<MeshOp>())
    if (existing.getGrid() == grid)
      return existing;
  OpBuilder builder(first.getContext());
  auto joined = MeshOp::create(builder, first.getLoc(),
                               (first.getSymName() + "_joined").str(), grid);
  SymbolTable(first->getParentOp())
      .insert(joined, std::next(first->getIterator()));
  return joined;
}

LogicalResult mw::unifyMeshes(FunctionOpInterface function) {
  MeshUses uses;
  auto record = [&](MeshOp mesh, ArrayRef<AxisRefAttr> axes, Location loc) {
    llvm::append_range(uses.try_emplace(mesh, MeshUse{loc}).first->second.axes,
                       mesh.resolve(axes));
    return llvm::to_vector(axes);
  };
  respellShardings(function, nullptr, record);
  respellManualOps(function, nullptr, record);
  if (uses.empty() || (uses.size() == 1 &&
                       uses.front().first.getMesh().getNamedGroups().empty()))
    return success();
  for (auto &[mesh, use] : uses)
    if (failed(verifySameDevices(use.firstLoc, mesh, uses.front().first)))
      return failure();

  MeshOp main = findCommonMesh(uses);
  auto translate = [&](MeshOp own, ArrayRef<AxisRefAttr> attrs) {
    AxisList axes;
    for (const AxisRef &axis : own.resolve(attrs))
      llvm::append_range(
          axes, AxisList(*main.getMesh().translate(axis, own.getMesh())));
    return axes;
  };
  respellShardings(
      function, main, [&](MeshOp own, ArrayRef<AxisRefAttr> axes, Location) {
        return main.getAxisAttrs(mergeSubAxes(translate(own, axes)));
      });
  // Not merged, as some collectives list the same axes in two orders.
  respellManualOps(function, main,
                   [&](MeshOp own, ArrayRef<AxisRefAttr> axes, Location) {
                     return main.getAxisAttrs(translate(own, axes));
                   });
  return success();
}
