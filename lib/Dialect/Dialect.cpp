//===- Dialect.cpp - The mw dialect and its discardable attributes --------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Chunks.h"
#include "Dialect/Imported.h"
#include "Dialect/SearchSummary.h"
#include "Dialect/SizeHints.h"
#include "Dialect/StageSettings.h"
#include "Dialect/StepSettings.h"
#include "Dialect/Ties.h"
#include "Dialect/Verification.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/AsyncOps.h"
#include "meshwright/Dialect/AttentionOps.h"
#include "meshwright/Dialect/ExpertOps.h"
#include "meshwright/Dialect/ManualOps.h"
#include "meshwright/Dialect/OpaqueOps.h"
#include "meshwright/Dialect/Provenance.h"
#include "meshwright/Dialect/RaggedOps.h"
#include "meshwright/Dialect/ScatterOps.h"
#include "meshwright/Dialect/ShardingInterfaces.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/InliningUtils.h"

using namespace mlir;
using namespace mlir::mw;

#include "meshwright/Dialect/Dialect.cpp.inc"

namespace {
struct MWInlinerInterface : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
};
} // namespace

void MWDialect::initialize() {
  registerAttributes();
  registerTypes();
  addOperations<
#define GET_OP_LIST
#include "meshwright/Dialect/Ops.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "meshwright/Dialect/AsyncOps.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "meshwright/Dialect/ManualOps.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "meshwright/Dialect/RaggedOps.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "meshwright/Dialect/ExpertOps.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "meshwright/Dialect/PipelineOps.cpp.inc"
      >();
  addOperations<AttentionOp, AttentionBackwardOp, AttentionYieldOp>();
  addOperations<OpaqueOp, ScatterOp>();
  addInterfaces<MWInlinerInterface>();
}

//===----------------------------------------------------------------------===//
// Attributes on ops
//===----------------------------------------------------------------------===//

static LogicalResult verifyResultShardings(Operation *op, Attribute attr) {
  // In a manual region, a collective is split along the other axes.
  if (isa<ShardingConstraintOp, ReshardOp, CommActionOp>(op) ||
      (isa<CollectiveOpInterface>(op) && !op->getParentOfType<ManualOp>()))
    return op->emitOpError("has a sharding of its own, and takes no '")
           << MWDialect::shardingAttrName << "'";

  SmallVector<Type> types(op->getResultTypes());
  auto array = dyn_cast<ArrayAttr>(attr);
  ArrayRef<Attribute> entries = array ? array.getValue() : ArrayRef(attr);
  // The interface cannot be asked for its edges yet: dialect attributes are
  // verified before the op's regions are.
  if (isa<ShardedControlFlowOpInterface>(op) && entries.size() > types.size() &&
      op->getNumRegions() > 0)
    llvm::append_range(types, op->getRegion(0).getArgumentTypes());
  if (entries.size() != types.size())
    return op->emitOpError("has ") << entries.size() << " shardings for "
                                   << op->getNumResults() << " results";

  for (auto [index, entry, type] : llvm::enumerate(entries, types)) {
    if (array && isa<UnitAttr>(entry))
      continue;
    auto emitError = [&, index = index] {
      return op->emitOpError("sharding of result ") << index << " ";
    };
    auto sharding = dyn_cast<ShardingAttr>(entry);
    if (!sharding)
      return emitError() << "must be a #mw.sharding, not " << entry;
    if (failed(verifySharding(op, sharding, type, emitError)))
      return failure();
  }
  return success();
}

static LogicalResult verifyValidExtents(Operation *op, Attribute attr) {
  auto emitError = [&] {
    return op->emitOpError("'") << MWDialect::validExtentsAttrName << "' ";
  };
  auto array = dyn_cast<ArrayAttr>(attr);
  if (!array || !llvm::all_of(array, llvm::IsaPred<ValidExtentAttr>))
    return emitError() << "must be an array of #mw.valid_extent";
  for (ValidExtentAttr extent : array.getAsRange<ValidExtentAttr>()) {
    FailureOr<MeshOp> mesh = verifyMeshExists(op, extent.getMesh(), emitError);
    if (failed(mesh) ||
        failed(verifyAxes(*mesh, extent.getAxes().getAxes(), emitError)))
      return failure();
  }
  return success();
}

static LogicalResult verifyPartitioned(Operation *op, Attribute attr) {
  auto emitError = [&] {
    return mlir::emitError(op->getLoc(), "'")
           << MWDialect::partitionedAttrName << "' ";
  };
  auto mesh = dyn_cast<FlatSymbolRefAttr>(attr);
  if (!mesh || !isa<FunctionOpInterface>(op))
    return emitError() << "must name a mesh, and be on a function";
  return verifyMeshExists(op, mesh, emitError);
}

static LogicalResult verifyManualAxes(Operation *op, Attribute attr) {
  auto emitError = [&] {
    return mlir::emitError(op->getLoc(), "'")
           << MWDialect::manualAxesAttrName << "' ";
  };
  auto axes = dyn_cast<AxisListAttr>(attr);
  auto name =
      op->getAttrOfType<FlatSymbolRefAttr>(MWDialect::partitionedAttrName);
  if (!axes || !name)
    return emitError() << "must list axes, and be on a partitioned function";
  FailureOr<MeshOp> mesh = verifyMeshExists(op, name, emitError);
  return failure(failed(mesh) ||
                 failed(verifyAxes(*mesh, axes.getAxes(), emitError)));
}

LogicalResult MWDialect::verifyOperationAttribute(Operation *op,
                                                  NamedAttribute attr) {
  if (attr.getName() == shardingAttrName)
    return verifyResultShardings(op, attr.getValue());
  if (attr.getName() == validExtentsAttrName)
    return verifyValidExtents(op, attr.getValue());
  if (attr.getName() == partitionedAttrName)
    return verifyPartitioned(op, attr.getValue());
  if (attr.getName() == manualAxesAttrName)
    return verifyManualAxes(op, attr.getValue());
  if (attr.getName() == SearchSummary::attrName) {
    if (isa<FunctionOpInterface>(op) && SearchSummary::read(attr.getValue()))
      return success();
    return mlir::emitError(op->getLoc())
           << attr.getName()
           << " must be on a function, and have the floats 'estimate_s' and "
              "'bound_s'";
  }
  if (attr.getName() == StepSettings::attrName) {
    if (isa<FunctionOpInterface>(op) && StepSettings::read(attr.getValue()))
      return success();
    return mlir::emitError(op->getLoc())
           << attr.getName()
           << " must be on a function, and hold what mw-describe-step writes";
  }
  if (attr.getName() == accumulatesAttrName ||
      attr.getName() == microbatchesAttrName) {
    if (isa<scf::ForOp>(op) && isa<UnitAttr>(attr.getValue()))
      return success();
    return op->emitOpError() << attr.getName() << " must be a unit on scf.for";
  }
  if (attr.getName() == importedAttrName) {
    if (isa<FunctionOpInterface>(op) &&
        isa<UnitAttr, StringAttr>(attr.getValue()))
      return success();
    return op->emitOpError()
           << attr.getName() << " must be a function's unit or string";
  }
  if (attr.getName() == coversAttrName) {
    if (isa<DenseI64ArrayAttr>(attr.getValue()))
      return success();
    return op->emitOpError() << attr.getName() << " must be an array of i64";
  }
  if (attr.getName() == machineAttrName) {
    if (isa<ModuleOp>(op) && isa<StringAttr>(attr.getValue()))
      return success();
    return op->emitOpError() << attr.getName() << " must be a module's string";
  }
  if (std::optional<LogicalResult> result = verifyStageAttribute(op, attr))
    return *result;
  return op->emitOpError("has the unknown attribute ") << attr.getName();
}

//===----------------------------------------------------------------------===//
// Attributes on function arguments and results
//===----------------------------------------------------------------------===//

/// Checks the `mw.sharding` and `mw.global_type` among `attrs` together.
static LogicalResult verifyBoundarySharding(FunctionOpInterface function,
                                            DictionaryAttr attrs, Type type,
                                            EmitErrorFn emitSubject) {
  auto emitError = [&] { return emitSubject() << "sharding "; };
  Attribute shardingAttr = attrs.get(MWDialect::shardingAttrName);
  Attribute globalAttr = attrs.get(MWDialect::globalTypeAttrName);
  auto partitioned = function->getAttrOfType<FlatSymbolRefAttr>(
      MWDialect::partitionedAttrName);
  auto sharding = dyn_cast_or_null<ShardingAttr>(shardingAttr);
  auto global = dyn_cast_or_null<TypeAttr>(globalAttr);
  if (shardingAttr && !sharding)
    return emitError() << "must be a #mw.sharding, not " << shardingAttr;
  if (globalAttr && !(global && sharding && partitioned))
    return emitSubject() << "'" << MWDialect::globalTypeAttrName
                         << "' must be a type, beside a sharding, in a "
                            "partitioned function";
  if (partitioned && sharding.getMesh() != partitioned)
    return emitError() << "must be on the function's mesh, " << partitioned;

  // Bufferization and later lowerings change the types under the attributes.
  bool isLowered = partitioned && !isa<TensorType>(type);
  if (isLowered && !global)
    return success();
  if (failed(verifySharding(function, sharding,
                            global ? global.getValue() : type, emitError)))
    return failure();
  if (!global || isLowered)
    return success();
  Type expected =
      getLocalType(global.getValue(),
                   MeshOp::lookup(function, partitioned).resolve(sharding),
                   getChunks(attrs));
  if (type != expected)
    return emitSubject() << "has type " << type << ", but a shard of "
                         << global.getValue() << " has type " << expected;
  return success();
}

static bool describesSharding(NamedAttribute attr) {
  return attr.getName() == MWDialect::shardingAttrName ||
         attr.getName() == MWDialect::globalTypeAttrName;
}

static InFlightDiagnostic emitArgumentError(FunctionOpInterface function,
                                            unsigned index) {
  // The body may be absent, or not yet known to match the signature.
  Region &body = function.getFunctionBody();
  Location loc = index < body.getNumArguments()
                     ? body.getArgument(index).getLoc()
                     : function.getLoc();
  return emitError(isa<UnknownLoc>(loc) ? function.getLoc() : loc)
         << "argument " << index << " of @" << function.getName() << ": ";
}

LogicalResult MWDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                  unsigned index,
                                                  NamedAttribute attr) {
  auto function = dyn_cast<FunctionOpInterface>(op);
  if (!function)
    return success();
  auto emitError = [&] { return emitArgumentError(function, index); };
  if (describesSharding(attr))
    return verifyBoundarySharding(function, function.getArgAttrDict(index),
                                  function.getArgumentTypes()[index],
                                  emitError);
  if (attr.getName() == chunksAttrName)
    return verifyChunks(function, function.getArgAttrsAttr(),
                        function.getArgumentTypes(), index, emitError);
  if (attr.getName() == sizeHintAttrName)
    return verifySizeHint(function, index, emitError);
  if (attr.getName() == paramAttrName || attr.getName() == frozenAttrName) {
    if (!isa<UnitAttr>(attr.getValue()))
      return emitError() << "'" << attr.getName().getValue()
                         << "' takes no value";
    return success();
  }
  if (auto result = verifyStageAttribute(function, attr, emitError))
    return *result;
  if (attr.getName() != nameAttrName)
    return emitError() << "unknown attribute " << attr.getName();
  if (!isa<StringAttr>(attr.getValue()))
    return emitError() << "'" << nameAttrName << "' must be a string";
  // The last name stands for all, so that the time is linear in their number.
  auto getName = [&](unsigned other) {
    return function.getArgAttr(other, attr.getName());
  };
  if (llvm::any_of(llvm::seq(index + 1, function.getNumArguments()), getName))
    return success();
  DenseMap<Attribute, unsigned> owners;
  for (unsigned other : llvm::seq_inclusive(0U, index)) {
    Attribute name = getName(other);
    auto [owner, isNew] = owners.try_emplace(name, other);
    if (name && !isNew)
      return emitArgumentError(function, other)
             << "the name " << name << " is already that of argument "
             << owner->second;
  }
  return success();
}

LogicalResult MWDialect::verifyRegionResultAttribute(Operation *op, unsigned,
                                                     unsigned index,
                                                     NamedAttribute attr) {
  auto function = dyn_cast<FunctionOpInterface>(op);
  if (!function)
    return success();
  auto emitError = [&] {
    return mlir::emitError(op->getLoc())
           << "result " << index << " of @" << function.getName() << ": ";
  };
  if (attr.getName() == chunksAttrName)
    return verifyChunks(function, function.getResAttrsAttr(),
                        function.getResultTypes(), index, emitError);
  if (attr.getName() == likeAttrName) {
    if (!findTiedArgument(function, index))
      return emitError()
             << "'" << likeAttrName
             << "' must be the number of an argument with the same shape";
    return success();
  }
  if (attr.getName() == nameAttrName) {
    if (!isa<StringAttr>(attr.getValue()))
      return emitError() << "'" << nameAttrName << "' must be a string";
    return success();
  }
  if (auto result = verifyStageAttribute(function, attr, emitError))
    return *result;
  if (!describesSharding(attr))
    return emitError() << "unknown attribute " << attr.getName();
  return verifyBoundarySharding(function, function.getResultAttrDict(index),
                                function.getResultTypes()[index], emitError);
}
