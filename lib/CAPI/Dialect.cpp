//===- Dialect.cpp - C API of the mw dialect ------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright-c/Dialect.h"
#include "Analysis/Limits.h"
#include "Dialect/Verification.h"
#include "Driver/Source.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Driver/Registration.h"
#include "meshwright/Sharding/Topology.h"
#include "meshwright/Transforms/Import.h"
#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Registration.h"
#include "mlir/CAPI/Support.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;
using namespace mlir::mw;

MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Meshwright, mw, MWDialect)

void mwRegisterDialect(MlirDialectRegistry registry) {
  registerMeshwright(*unwrap(registry));
}

void mwRegisterForeignDialects(MlirDialectRegistry registry) {
  registerForeignDialects(*unwrap(registry));
}

MlirModule mwModuleCreateParse(MlirContext context, MlirStringRef source,
                               MlirStringRef name) {
  if (llvm::Error error = limits::checkText({unwrap(source), unwrap(name)})) {
    emitError(UnknownLoc::get(unwrap(context)), toString(std::move(error)));
    return {nullptr};
  }
  // The parser needs a terminating zero, which a string reference may lack.
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(
      unwrap(source).str(),
      ParserConfig(unwrap(context), /*verifyAfterParse=*/false), unwrap(name));
  if (!module || failed(verifyInput(*module)))
    return {nullptr};
  return wrap(module.release());
}

template <typename AttrT>
static AttrT unwrapAs(MlirAttribute attr) {
  return cast<AttrT>(unwrap(attr));
}

template <typename AttrT>
static SmallVector<AttrT> unwrapAll(intptr_t count,
                                    const MlirAttribute *attrs) {
  return llvm::map_to_vector(ArrayRef(attrs, count), unwrapAs<AttrT>);
}

//===----------------------------------------------------------------------===//
// #mw.mesh
//===----------------------------------------------------------------------===//

static const Mesh &unwrapMesh(MlirAttribute attr) {
  return unwrapAs<MeshAttr>(attr).getValue();
}

static MlirAttribute wrapMesh(MlirLocation loc,
                              const meshwright::Result<Mesh> &mesh) {
  if (mesh)
    return wrap(MeshAttr::get(unwrap(loc).getContext(), *mesh));
  emitError(unwrap(loc), mesh.getError().message);
  return {};
}

bool mwAttributeIsAMesh(MlirAttribute attr) {
  return isa<MeshAttr>(unwrap(attr));
}

MlirAttribute mwMeshAttrGetChecked(MlirLocation loc, intptr_t numAxes,
                                   const MlirStringRef *names,
                                   const int64_t *sizes, intptr_t numDeviceIds,
                                   const int64_t *deviceIds) {
  std::vector<meshwright::MeshAxis> axes;
  for (intptr_t i = 0; i < numAxes; ++i)
    axes.push_back({unwrap(names[i]).str(), sizes[i]});
  return wrapMesh(loc, Mesh::create(std::move(axes),
                                    ArrayRef(deviceIds, numDeviceIds).vec()));
}

intptr_t mwMeshAttrGetNumAxes(MlirAttribute attr) {
  return std::ssize(unwrapMesh(attr).getAxes());
}
MlirStringRef mwMeshAttrGetAxisName(MlirAttribute attr, intptr_t pos) {
  return wrap(StringRef(unwrapMesh(attr).getAxes()[pos].name));
}
int64_t mwMeshAttrGetAxisSize(MlirAttribute attr, intptr_t pos) {
  return unwrapMesh(attr).getAxes()[pos].size;
}
intptr_t mwMeshAttrGetNumDeviceIds(MlirAttribute attr) {
  return std::ssize(unwrapMesh(attr).getDeviceIds());
}
int64_t mwMeshAttrGetDeviceId(MlirAttribute attr, intptr_t pos) {
  return unwrapMesh(attr).getDeviceId(pos);
}

MlirAttribute mwMeshAttrAddGroupChecked(MlirLocation loc, MlirAttribute attr,
                                        MlirStringRef name, intptr_t numAxes,
                                        const MlirAttribute *axes) {
  Mesh mesh = unwrapMesh(attr);
  meshwright::MeshGroup group{unwrap(name).str(), {}};
  for (AxisRefAttr axis : unwrapAll<AxisRefAttr>(numAxes, axes)) {
    std::optional<AxisRef> whole = mesh.findAxis(axis.getName());
    if (!whole)
      return wrapMesh(loc, meshwright::Error{"group \"" + group.name +
                                             "\" uses the unknown axis \"" +
                                             axis.getName().str() + "\""});
    group.axes.push_back(
        {whole->axis, axis.getPreSize(), axis.getSize().value_or(whole->size)});
  }
  if (meshwright::Status status = mesh.addGroup(std::move(group)); !status)
    return wrapMesh(loc, status.getError());
  return wrapMesh(loc, std::move(mesh));
}

intptr_t mwMeshAttrGetNumGroups(MlirAttribute attr) {
  return std::ssize(unwrapMesh(attr).getNamedGroups());
}
MlirStringRef mwMeshAttrGetGroupName(MlirAttribute attr, intptr_t group) {
  return wrap(StringRef(unwrapMesh(attr).getNamedGroups()[group].name));
}
intptr_t mwMeshAttrGetGroupNumAxes(MlirAttribute attr, intptr_t group) {
  return std::ssize(unwrapMesh(attr).getNamedGroups()[group].axes);
}
MlirAttribute mwMeshAttrGetGroupAxis(MlirAttribute attr, intptr_t group,
                                     intptr_t pos) {
  const Mesh &mesh = unwrapMesh(attr);
  const AxisRef &axis = mesh.getNamedGroups()[group].axes[pos];
  return wrap(AxisRefAttr::get(
      unwrap(attr).getContext(), mesh.getAxes()[axis.axis].name, axis.preSize,
      mesh.isWholeAxis(axis) ? std::nullopt : std::optional(axis.size)));
}

MlirAttribute mwMeshAttrGetTopologyChecked(MlirLocation loc, intptr_t numSizes,
                                           const MlirStringRef *names,
                                           const int64_t *sizes) {
  meshwright::TopologySizes degrees;
  for (intptr_t i = 0; i < numSizes; ++i)
    if (meshwright::Status status = degrees.set(unwrap(names[i]), sizes[i]);
        !status)
      return wrapMesh(loc, status.getError());
  auto topology = meshwright::Topology::create(degrees);
  if (!topology)
    return wrapMesh(loc, topology.getError());
  return wrapMesh(loc, topology->getMesh());
}

//===----------------------------------------------------------------------===//
// #mw.axis
//===----------------------------------------------------------------------===//

bool mwAttributeIsAAxisRef(MlirAttribute attr) {
  return isa<AxisRefAttr>(unwrap(attr));
}

MlirAttribute mwAxisRefAttrGetChecked(MlirLocation loc, MlirStringRef name,
                                      int64_t preSize, int64_t size) {
  return wrap(AxisRefAttr::getChecked(
      [&] { return emitError(unwrap(loc)); }, unwrap(loc).getContext(),
      unwrap(name), preSize, size == 0 ? std::nullopt : std::optional(size)));
}

MlirStringRef mwAxisRefAttrGetName(MlirAttribute attr) {
  return wrap(unwrapAs<AxisRefAttr>(attr).getName());
}
int64_t mwAxisRefAttrGetPreSize(MlirAttribute attr) {
  return unwrapAs<AxisRefAttr>(attr).getPreSize();
}
int64_t mwAxisRefAttrGetSize(MlirAttribute attr) {
  return unwrapAs<AxisRefAttr>(attr).getSize().value_or(0);
}

//===----------------------------------------------------------------------===//
// #mw.dim_sharding
//===----------------------------------------------------------------------===//

bool mwAttributeIsADimSharding(MlirAttribute attr) {
  return isa<DimShardingAttr>(unwrap(attr));
}

MlirAttribute mwDimShardingAttrGet(MlirContext context, intptr_t numAxes,
                                   const MlirAttribute *axes, bool isOpen,
                                   int64_t priority) {
  return wrap(DimShardingAttr::get(
      unwrap(context), unwrapAll<AxisRefAttr>(numAxes, axes), isOpen,
      priority < 0 ? std::nullopt : std::optional(priority)));
}

intptr_t mwDimShardingAttrGetNumAxes(MlirAttribute attr) {
  return std::ssize(unwrapAs<DimShardingAttr>(attr).getAxes());
}
MlirAttribute mwDimShardingAttrGetAxis(MlirAttribute attr, intptr_t pos) {
  return wrap(unwrapAs<DimShardingAttr>(attr).getAxes()[pos]);
}
bool mwDimShardingAttrIsOpen(MlirAttribute attr) {
  return unwrapAs<DimShardingAttr>(attr).getOpen();
}
int64_t mwDimShardingAttrGetPriority(MlirAttribute attr) {
  return unwrapAs<DimShardingAttr>(attr).getPriority().value_or(-1);
}

//===----------------------------------------------------------------------===//
// #mw.sharding
//===----------------------------------------------------------------------===//

bool mwAttributeIsASharding(MlirAttribute attr) {
  return isa<ShardingAttr>(unwrap(attr));
}

MlirAttribute mwShardingAttrGetChecked(
    MlirLocation loc, MlirStringRef meshName, intptr_t numDims,
    const MlirAttribute *dims, intptr_t numReplicated,
    const MlirAttribute *replicated, intptr_t numUnreduced,
    const MlirAttribute *unreduced, MlirStringRef combiner) {
  std::optional<Combiner> parsed = meshwright::parseCombiner(unwrap(combiner));
  if (!parsed) {
    emitError(unwrap(loc), "unknown combiner '") << unwrap(combiner) << "'";
    return {};
  }
  MLIRContext *context = unwrap(loc).getContext();
  return wrap(ShardingAttr::get(
      context, FlatSymbolRefAttr::get(context, unwrap(meshName)),
      unwrapAll<DimShardingAttr>(numDims, dims),
      unwrapAll<AxisRefAttr>(numReplicated, replicated),
      unwrapAll<AxisRefAttr>(numUnreduced, unreduced),
      numUnreduced == 0 ? Combiner::Sum : *parsed));
}

MlirStringRef mwShardingAttrGetMeshName(MlirAttribute attr) {
  return wrap(unwrapAs<ShardingAttr>(attr).getMesh().getValue());
}
intptr_t mwShardingAttrGetNumDims(MlirAttribute attr) {
  return std::ssize(unwrapAs<ShardingAttr>(attr).getDims());
}
MlirAttribute mwShardingAttrGetDim(MlirAttribute attr, intptr_t pos) {
  return wrap(unwrapAs<ShardingAttr>(attr).getDims()[pos]);
}
intptr_t mwShardingAttrGetNumReplicated(MlirAttribute attr) {
  return std::ssize(unwrapAs<ShardingAttr>(attr).getReplicated());
}
MlirAttribute mwShardingAttrGetReplicated(MlirAttribute attr, intptr_t pos) {
  return wrap(unwrapAs<ShardingAttr>(attr).getReplicated()[pos]);
}
intptr_t mwShardingAttrGetNumUnreduced(MlirAttribute attr) {
  return std::ssize(unwrapAs<ShardingAttr>(attr).getUnreduced());
}
MlirAttribute mwShardingAttrGetUnreduced(MlirAttribute attr, intptr_t pos) {
  return wrap(unwrapAs<ShardingAttr>(attr).getUnreduced()[pos]);
}
MlirStringRef mwShardingAttrGetCombiner(MlirAttribute attr) {
  return wrap(StringRef(getName(unwrapAs<ShardingAttr>(attr).getCombiner())));
}

//===----------------------------------------------------------------------===//
// mw.mesh
//===----------------------------------------------------------------------===//

bool mwOperationIsAMesh(MlirOperation op) { return isa<MeshOp>(unwrap(op)); }

MlirOperation mwMeshOpCreate(MlirLocation loc, MlirStringRef name,
                             MlirAttribute grid) {
  OpBuilder builder(unwrap(loc).getContext());
  return wrap(MeshOp::create(builder, unwrap(loc),
                             builder.getStringAttr(unwrap(name)),
                             unwrapAs<MeshAttr>(grid))
                  .getOperation());
}

MlirLogicalResult mwMeshOpGetTiles(MlirOperation mesh, MlirAttribute sharding,
                                   intptr_t rank, const int64_t *shape,
                                   int64_t *offsets, int64_t *extents) {
  auto op = cast<MeshOp>(unwrap(mesh));
  auto attr = unwrapAs<ShardingAttr>(sharding);
  ArrayRef<int64_t> dims(shape, rank);
  auto emitError = [&] {
    return mlir::emitError(op.getLoc(), "the sharding ");
  };
  if (attr.getMesh() != op.getSymbolRef())
    return wrap(emitError() << "is not on the mesh " << op.getSymbolRef());
  if (llvm::any_of(dims, [](int64_t extent) { return extent < 0; }))
    return wrap(emitError() << "has tiles only for a static shape");
  if (failed(verifySharding(op, attr, dims, emitError)))
    return wrap(failure());

  const Mesh &grid = op.getMesh();
  Layout layout = op.resolve(attr);
  for (int64_t position = 0; position < grid.getNumDevices(); ++position) {
    meshwright::Tile tile = layout.getTile(dims, grid, position);
    int64_t start = grid.getDeviceId(position) * rank;
    llvm::copy(tile.offsets, offsets + start);
    llvm::copy(tile.extents, extents + start);
  }
  return wrap(success());
}

//===----------------------------------------------------------------------===//
// Functions
//===----------------------------------------------------------------------===//

MlirOperation mwFunctionGetPartitionMesh(MlirOperation function) {
  return wrap(getPartitionMesh(cast<FunctionOpInterface>(unwrap(function)))
                  .getOperation());
}

static MwGlobalValue wrap(FunctionOpInterface function,
                          const GlobalValue &value) {
  MeshOp mesh = getPartitionMesh(function);
  return {wrap(value.type),
          wrap(mesh ? mesh.getShardingAttr(value.layout) : Attribute())};
}

MwGlobalValue mwFunctionGetGlobalArgument(MlirOperation function,
                                          intptr_t pos) {
  auto op = cast<FunctionOpInterface>(unwrap(function));
  return wrap(op, getGlobalArgument(op, pos));
}

MwGlobalValue mwFunctionGetGlobalResult(MlirOperation function, intptr_t pos) {
  auto op = cast<FunctionOpInterface>(unwrap(function));
  return wrap(op, getGlobalResult(op, pos));
}
