//===- ExportStableHlo.cpp - The mw-export-stablehlo pass -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/PlannedProgram.h"
#include "Builders/ForeignAttrs.h"
#include "Export/Exporter.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Export/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::mw {
#define GEN_PASS_DEF_EXPORTSTABLEHLO
#include "meshwright/Export/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

/// The reader need not have our dialect, so what it may want to know of ours
/// goes under another name, as text.
static NamedAttrList translateAttrs(ArrayRef<NamedAttribute> attrs) {
  NamedAttrList kept;
  for (NamedAttribute attr : attrs) {
    StringRef name = attr.getName();
    Attribute value = attr.getValue();
    if (name == MWDialect::shardingAttrName) {
      std::string text = getText(value);
      kept.set("meshwright.sharding",
               StringAttr::get(value.getContext(),
                               StringRef(text).split(", ").second.drop_back()));
    } else if (name == MWDialect::globalTypeAttrName ||
               name == MWDialect::nameAttrName) {
      kept.set(("meshwright" + name.drop_front(2)).str(), value);
    } else if (!name.starts_with("mw.")) {
      kept.push_back(attr);
    }
  }
  return kept;
}

/// Tells XLA that the value is one device's already.
static void markManual(NamedAttrList &attrs, MLIRContext *context) {
  attrs.set("mhlo.sharding", StringAttr::get(context, "{manual}"));
}

static void translateSignature(func::FuncOp function, bool isPartitioned) {
  MLIRContext *context = function.getContext();
  auto translate = [&](ArrayRef<NamedAttribute> own) {
    NamedAttrList attrs = translateAttrs(own);
    if (isPartitioned)
      markManual(attrs, context);
    return attrs;
  };
  SmallVector<DictionaryAttr> arguments, results;
  function.getAllArgAttrs(arguments);
  function.getAllResultAttrs(results);
  ArrayRef<Type> resultTypes = function.getResultTypes();
  for (auto [own, type] :
       llvm::zip_equal(arguments, function.getArgumentTypes())) {
    NamedAttrList attrs = translate(own.getValue());
    // A result that is split otherwise no longer fits in the argument's place.
    if (auto alias =
            dyn_cast_or_null<IntegerAttr>(attrs.get("tf.aliasing_output"));
        alias && alias.getValue().ult(resultTypes.size()) &&
        resultTypes[alias.getValue().getZExtValue()] != type) {
      attrs.erase("tf.aliasing_output");
      attrs.set("jax.buffer_donor", BoolAttr::get(context, true));
    }
    own = attrs.getDictionary(context);
  }
  for (DictionaryAttr &own : results)
    own = translate(own.getValue()).getDictionary(context);
  function.setAllArgAttrs(arguments);
  function.setAllResultAttrs(results);
  function->setDiscardableAttrs(
      translateAttrs(function->getDiscardableAttrDictionary().getValue()));
}

/// Positions take 32 bits, unless some dimension is too long for that.
static unsigned getIndexWidth(func::FuncOp function) {
  int64_t longest = 0;
  auto visit = [&](TypeRange types) {
    for (Type type : types)
      if (auto tensor = dyn_cast<RankedTensorType>(type))
        for (int64_t extent : tensor.getShape())
          longest = std::max(longest, extent);
  };
  visit(function.getArgumentTypes());
  function.walk([&](Operation *op) {
    visit(op->getResultTypes());
    if (auto opaque = dyn_cast<OpaqueOp>(op); opaque && opaque.getRuleAttr())
      for (const Factor &factor : opaque.getRuleAttr().getFactors())
        longest = std::max(longest, factor.size);
  });
  return longest < (int64_t{1} << 30) ? 32 : 64;
}

/// What is built for an op's attributes or its destination may go unread.
static void eraseUnread(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (op.use_empty() && op.getNumResults() == 1 && op.getNumRegions() == 0 &&
        !hlo::is(&op, "custom_call") && !isa<func::CallOp>(op))
      op.erase();
    else if (hlo::is(&op, "while") || hlo::is(&op, "case"))
      for (Region &region : op.getRegions())
        eraseUnread(region.front());
  }
}

/// Locations carry our notes for the report, which the reader cannot parse.
static void dropNotes(Operation *root) {
  AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](FusedLoc fused) -> AttrTypeReplacer::ReplaceFnResult<Attribute> {
        Attribute note = fused.getMetadata();
        if (!note || !isa<MWDialect>(note.getDialect()))
          return std::nullopt;
        auto parts =
            llvm::map_to_vector(fused.getLocations(), [&](Location part) {
              return Location(cast<LocationAttr>(replacer.replace(part)));
            });
        return std::pair<Attribute, WalkResult>(
            FusedLoc::get(fused.getContext(), parts), WalkResult::skip());
      });
  replacer.recursivelyReplaceElementsIn(root, /*replaceAttrs=*/false,
                                        /*replaceLocs=*/true);
}

static LogicalResult exportFunction(func::FuncOp function, Block &target,
                                    int64_t &numChannels) {
  MeshOp mesh = function.isExternal() ? nullptr : getPartitionMesh(function);
  func::FuncOp exported = function.cloneWithoutRegions();
  target.push_back(exported);
  translateSignature(exported, !!mesh);
  if (function.isExternal())
    return success();
  if (!mesh && function.isPublic())
    return emitError(function.getLoc())
           << "@" << function.getName()
           << " is not partitioned; run mw-pipeline first";
  if (!function.getBody().hasOneBlock() ||
      !llvm::all_of(llvm::concat<const Type>(function.getArgumentTypes(),
                                             function.getResultTypes()),
                    llvm::IsaPred<RankedTensorType>))
    return emitError(function.getLoc())
           << "cannot export @" << function.getName()
           << ": it must have one block, and take and return only tensors";

  hlo::Builder builder(function.getLoc(), getIndexWidth(function));
  Block *body = exported.addEntryBlock();
  builder.setInsertionPointToStart(body);
  Exporter exporter(builder, mesh, numChannels);
  func::ReturnOp::create(
      builder, exporter.exportBlock(function.front(), body->getArguments()));
  eraseUnread(*body);
  dropNotes(exported);
  return failure(exporter.hasFailed());
}

static void describeMesh(ModuleOp module, MeshOp mesh) {
  Builder builder(module.getContext());
  std::string grid = getText(mesh.getGrid());
  module->setAttr(
      "meshwright.mesh",
      builder.getStringAttr(StringRef(grid).split('<').second.drop_back()));
  module->setAttr("mhlo.num_replicas", builder.getI32IntegerAttr(1));
  module->setAttr("mhlo.num_partitions",
                  builder.getI32IntegerAttr(
                      static_cast<int32_t>(mesh.getMesh().getNumDevices())));
}

namespace {
struct ExportStableHloPass
    : mw::impl::ExportStableHloBase<ExportStableHloPass> {
  /// These are the host's or our stand-ins, so only their names are known.
  LogicalResult initialize(MLIRContext *context) override {
    for (StringRef name : {"chlo", "stablehlo"})
      context->getOrLoadDialect(name);
    return success();
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    Block exported;
    int64_t numChannels = 0;
    MeshOp mesh;
    for (Operation &op : module.getOps()) {
      auto function = dyn_cast<func::FuncOp>(op);
      if (isa<MeshOp>(op))
        continue;
      if (!function)
        emitError(op.getLoc()) << "cannot export '" << op.getName() << "'";
      if (!function || failed(exportFunction(function, exported, numChannels)))
        return signalPassFailure();
      if (!mesh && !function.isExternal())
        mesh = getPartitionMesh(function);
    }

    OwningOpRef<ModuleOp> &planned = getAnalysis<PlannedProgram>().module;
    planned = module.cloneWithoutRegions();
    Block &kept = planned->getBodyRegion().emplaceBlock();
    kept.getOperations().splice(kept.end(), module.getBody()->getOperations());
    module.getBody()->getOperations().splice(module.getBody()->end(),
                                             exported.getOperations());
    module->setDiscardableAttrs(
        translateAttrs(module->getDiscardableAttrDictionary().getValue()));
    if (mesh)
      describeMesh(module, mesh);
    markAnalysesPreserved<PlannedProgram>();
  }
};
} // namespace
