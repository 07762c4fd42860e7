//===- Meshes.cpp - One mesh for a function -------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Common/Functions.h"
#include "Transforms/Prepare/Prepare.h"

using namespace mlir;
using namespace mlir::mw;

/// `sharding` with the axes of `to`, or null if they cannot express it.
static ShardingAttr translate(ShardingAttr sharding, MeshOp from, MeshOp to) {
  bool fits = from.getMesh().getNumDevices() == to.getMesh().getNumDevices() &&
              from.getMesh().getDeviceIds() == to.getMesh().getDeviceIds();
  auto translateAxes = [&](ArrayRef<AxisRefAttr> attrs) {
    AxisList axes;
    for (const AxisRef &axis : from.resolve(attrs)) {
      std::optional<AxisList> parts =
          to.getMesh().translate(axis, from.getMesh());
      fits &= parts.has_value();
      for (const AxisRef &part : parts.value_or(AxisList()))
        appendMerged(axes, part);
    }
    return to.getAxisAttrs(axes);
  };

  MLIRContext *context = sharding.getContext();
  auto dims = llvm::map_to_vector(sharding.getDims(), [&](DimShardingAttr dim) {
    return DimShardingAttr::get(context, translateAxes(dim.getAxes()),
                                dim.getOpen(), dim.getPriority());
  });
  auto replicated = translateAxes(sharding.getReplicated());
  auto unreduced = translateAxes(sharding.getUnreduced());
  if (!fits)
    return nullptr;
  return ShardingAttr::get(
      context, to.getSymbolRef(), dims, replicated, unreduced,
      unreduced.empty() ? Combiner::Sum : sharding.getCombiner());
}

static LogicalResult reportMisfit(Location loc, MeshOp other, MeshOp main) {
  int64_t count = other.getMesh().getNumDevices(),
          mainCount = main.getMesh().getNumDevices();
  InFlightDiagnostic error = emitError(loc)
                             << "mesh " << other.getSymbolRef()
                             << " does not fit mesh " << main.getSymbolRef()
                             << ", which the function also uses: ";
  if (count != mainCount)
    error << "they have " << count << " and " << mainCount << " devices";
  else if (other.getMesh().getDeviceIds() != main.getMesh().getDeviceIds())
    error << "they order their devices differently";
  else
    error << "the axes of neither are made of whole parts of the other's";
  for (MeshOp mesh : {other, main})
    error.attachNote(mesh.getLoc())
        << mesh.getSymbolRef() << " is declared here";
  return error;
}

LogicalResult mw::unifyMeshes(FunctionOpInterface function) {
  llvm::MapVector<ShardingAttr, Location> shardings;
  llvm::SmallMapVector<Attribute, MeshOp, 2> meshes;
  updateShardings(function, [&](ShardingAttr sharding, Location loc) {
    if (shardings.insert({sharding, loc}).second)
      meshes.insert(
          {sharding.getMesh(), MeshOp::lookup(function, sharding.getMesh())});
    return sharding;
  });
  if (meshes.size() < 2)
    return success();

  auto translateTo = [&](MeshOp main, ShardingAttr sharding) {
    MeshOp own = meshes.lookup(sharding.getMesh());
    return own == main ? sharding : translate(sharding, own, main);
  };
  auto findMisfit = [&](MeshOp main) {
    return llvm::find_if(shardings, [&](const auto &use) {
      return !translateTo(main, use.first);
    });
  };
  for (MeshOp main : llvm::make_second_range(meshes)) {
    if (findMisfit(main) != shardings.end())
      continue;
    updateShardings(function, [&](ShardingAttr sharding, Location) {
      return translateTo(main, sharding);
    });
    return success();
  }
  MeshOp first = meshes.front().second;
  auto [misfit, loc] = *findMisfit(first);
  return reportMisfit(loc, meshes.lookup(misfit.getMesh()), first);
}
