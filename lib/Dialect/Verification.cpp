//===- Verification.cpp - Checks that need the mesh -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Verification.h"
#include "Dialect/SizeHints.h"

using namespace mlir;
using namespace mlir::mw;

FailureOr<MeshOp> mw::verifyMeshExists(Operation *user, FlatSymbolRefAttr name,
                                       EmitErrorFn emitError) {
  // The mesh may not have been verified yet, and so may lack its attribute.
  MeshOp mesh = MeshOp::lookup(user, name);
  if (mesh && mesh.getGridAttr())
    return mesh;
  return emitError() << "refers to the unknown mesh " << name
                     << "; declare it as in 'mw.mesh " << name
                     << " = <[\"x\"=2]>'";
}

static LogicalResult verifyAxis(MeshOp meshOp, AxisRefAttr axis,
                                EmitErrorFn emitError) {
  const Mesh &mesh = meshOp.getMesh();
  std::optional<AxisRef> whole = mesh.findAxis(axis.getName());
  if (!whole && mesh.findAxes(axis.getName())) {
    if (!axis.getSize())
      return success();
    return emitError() << "takes a sub-axis of \"" << axis.getName()
                       << "\", which is a group and not an axis";
  }
  if (!whole) {
    AxisList known;
    for (unsigned i = 0; i < mesh.getAxes().size(); ++i)
      known.push_back(mesh.getAxis(i));
    std::string groups;
    for (const meshwright::MeshGroup &group : mesh.getNamedGroups())
      groups +=
          (groups.empty() ? " and the groups \"" : ", \"") + group.name + '"';
    return emitError() << "uses the unknown axis \"" << axis.getName()
                       << "\"; mesh " << meshOp.getSymbolRef() << " has "
                       << mesh.toString(known) << groups;
  }
  std::optional<int64_t> size = axis.getSize();
  if (size && (whole->size % axis.getPreSize() != 0 ||
               whole->size / axis.getPreSize() % *size != 0))
    return emitError() << "uses the sub-axis \"" << axis.getName() << "\":("
                       << axis.getPreSize() << ")" << *size
                       << ", which does not divide an axis of size "
                       << whole->size;
  return success();
}

LogicalResult mw::verifyAxes(MeshOp meshOp, ArrayRef<AxisRefAttr> axes,
                             EmitErrorFn emitError) {
  const Mesh &mesh = meshOp.getMesh();
  for (AxisRefAttr attr : axes)
    if (failed(verifyAxis(meshOp, attr, emitError)))
      return failure();
  SmallVector<AxisRef> seen;
  for (const AxisRef &axis : meshOp.resolve(axes)) {
    for (const AxisRef &earlier : seen) {
      if (earlier == axis)
        return emitError() << "uses the axis " << mesh.toString(axis)
                           << " twice: an axis cannot be repeated";
      if (earlier.conflictsWith(axis))
        return emitError() << "uses " << mesh.toString(earlier) << " and "
                           << mesh.toString(axis) << ", which overlap";
    }
    seen.push_back(axis);
  }
  return success();
}

static bool canCombine(Combiner combiner, Type type) {
  switch (combiner) {
  case Combiner::Sum:
  case Combiner::Product:
    return type.isIntOrIndexOrFloat() || isa<ComplexType>(type);
  case Combiner::Max:
  case Combiner::Min:
    return type.isIntOrIndexOrFloat();
  case Combiner::MaxNum:
  case Combiner::MinNum:
    return type.isFloat();
  case Combiner::UnsignedMax:
  case Combiner::UnsignedMin:
  case Combiner::And:
  case Combiner::Or:
  case Combiner::Xor:
    return type.isIntOrIndex();
  }
  llvm_unreachable("unknown combiner");
}

FailureOr<MeshOp> mw::verifyGroup(Operation *op, FlatSymbolRefAttr meshName,
                                  ArrayRef<AxisRefAttr> axes) {
  auto emitError = [&] { return op->emitOpError(); };
  FailureOr<MeshOp> mesh = verifyMeshExists(op, meshName, emitError);
  if (failed(mesh) || failed(verifyAxes(*mesh, axes, emitError)))
    return failure();
  return mesh;
}

LogicalResult mw::verifyCombiner(Combiner combiner, Type elementType,
                                 EmitErrorFn emitError) {
  if (canCombine(combiner, elementType))
    return success();
  return emitError() << "cannot combine elements of type " << elementType
                     << " by '" << StringRef(getName(combiner)) << "'";
}

/// The function that has the hints may be one that calls that of `user`.
static bool maySplitDynamicDims(Operation *user, MeshOp mesh) {
  return hasSizeHints(user) ||
         llvm::any_of(mesh->getBlock()->getOps<FunctionOpInterface>(),
                      [](Operation *function) {
                        return hasSizeHints(function) ||
                               function->hasAttr(
                                   MWDialect::partitionedAttrName);
                      });
}

LogicalResult mw::verifySharding(Operation *user, ShardingAttr sharding,
                                 ArrayRef<int64_t> shape,
                                 EmitErrorFn emitError) {
  FailureOr<MeshOp> mesh =
      verifyMeshExists(user, sharding.getMesh(), emitError);
  if (failed(mesh))
    return failure();
  if (sharding.getDims().size() != shape.size())
    return emitError() << "has " << sharding.getDims().size()
                       << " dimensions, but the tensor has rank "
                       << shape.size();

  SmallVector<AxisRefAttr> axes;
  for (auto [index, dim, extent] : llvm::enumerate(sharding.getDims(), shape)) {
    if (ShapedType::isDynamic(extent) && !dim.getAxes().empty() &&
        !maySplitDynamicDims(user, *mesh))
      return emitError() << "splits dimension " << index
                         << ", which is dynamic; its extent must follow from "
                            "the '"
                         << sizeHintAttrName << "' of the arguments";
    llvm::append_range(axes, dim.getAxes());
  }
  llvm::append_range(axes, sharding.getReplicated());
  llvm::append_range(axes, sharding.getUnreduced());
  return verifyAxes(*mesh, axes, emitError);
}

LogicalResult mw::verifySharding(Operation *user, ShardingAttr sharding,
                                 Type type, EmitErrorFn emitError) {
  auto tensorType = dyn_cast<RankedTensorType>(type);
  if (!tensorType)
    return emitError() << "needs a ranked tensor, not " << type;
  if (failed(verifySharding(user, sharding, tensorType.getShape(), emitError)))
    return failure();
  if (sharding.getUnreduced().empty())
    return success();
  return verifyCombiner(sharding.getCombiner(), tensorType.getElementType(),
                        emitError);
}
