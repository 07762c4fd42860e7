//===- Shardy.cpp - Shardy's annotations and manual regions ---------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Our attributes have Shardy's syntax, so theirs are printed and parsed again.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Imported.h"
#include "Transforms/Import/Foreign/Importer.h"
#include "meshwright/Dialect/ManualOps.h"
#include "mlir/AsmParser/AsmParser.h"

using namespace mlir;
using namespace mlir::mw;

constexpr StringLiteral shardyAttrName = "sdy.sharding";

/// Our spelling of `attr`, which may be ours already. A list of shardings
/// becomes an array.
template <typename AttrT>
static FailureOr<AttrT> translate(Attribute attr, Operation *op) {
  std::string text = getText(attr);
  StringRef rest = text;
  std::string ours = text;
  if (rest.consume_front("#sdy.sharding_per_value<")) {
    SmallVector<StringRef> parts;
    rest.drop_back().split(parts, "<@");
    ours = llvm::join(parts, "#mw.sharding<@");
  } else if (rest.consume_front("#sdy<manual_axes")) {
    ours = "#mw<axes" + rest.str();
  } else if (rest.consume_front("#sdy.")) {
    ours = "#mw." + rest.str();
  }

  std::string reason;
  Attribute parsed;
  {
    ScopedDiagnosticHandler keep(
        op->getContext(), [&](Diagnostic &error) { reason = error.str(); });
    parsed = parseAttribute(ours, op->getContext());
  }
  if (auto wanted = dyn_cast_or_null<AttrT>(parsed))
    return wanted;
  if (!attr)
    return refuseMalformed(op);
  return refuse(op) << "cannot read " << text << (reason.empty() ? "" : ": ")
                    << reason;
}

static FailureOr<SmallVector<ShardingAttr>>
translateEach(Attribute attr, Operation *op, size_t count) {
  FailureOr<ArrayAttr> list = translate<ArrayAttr>(attr, op);
  if (failed(list))
    return failure();
  if (list->size() != count ||
      !llvm::all_of(*list, llvm::IsaPred<ShardingAttr>))
    return refuseMalformed(op);
  return llvm::to_vector(list->getAsRange<ShardingAttr>());
}

namespace {
class AnnotationImporter {
public:
  AnnotationImporter(MLIRContext *context, bool keepsOthers)
      : rewriter(context), keepsOthers(keepsOthers) {}

  LogicalResult importMesh(Operation *op);
  LogicalResult importOp(Operation *op);

private:
  bool isDropped(StringRef name) const {
    return keepsOthers ? name == shardyAttrName : isForeignName(name);
  }
  bool saysSomething(ShardingAttr sharding) const;
  FailureOr<DictionaryAttr> importAttrs(DictionaryAttr attrs, Operation *op);
  LogicalResult importSignature(FunctionOpInterface function);
  LogicalResult importConstraint(Operation *op);
  LogicalResult importResultShardings(Operation *op, Attribute attr);

  IRRewriter rewriter;
  bool keepsOthers;
  /// JAX uses one where it does not know the mesh, as for a random key.
  DenseSet<Attribute> emptyMeshes;
};
} // namespace

LogicalResult AnnotationImporter::importMesh(Operation *op) {
  auto name = op->getAttrOfType<StringAttr>(SymbolTable::getSymbolAttrName());
  if (!name || op->getNumResults() != 0)
    return refuseMalformed(op);
  if (StringRef(getText(op->getAttr("mesh"))).contains("<[]")) {
    emptyMeshes.insert(FlatSymbolRefAttr::get(name));
  } else {
    FailureOr<MeshAttr> mesh = translate<MeshAttr>(op->getAttr("mesh"), op);
    if (failed(mesh))
      return failure();
    rewriter.setInsertionPoint(op);
    MeshOp::create(rewriter, op->getLoc(), name, *mesh);
  }
  rewriter.eraseOp(op);
  return success();
}

bool AnnotationImporter::saysSomething(ShardingAttr sharding) const {
  return !emptyMeshes.contains(sharding.getMesh()) &&
         (!sharding.getUnreduced().empty() ||
          !sharding.getReplicated().empty() ||
          llvm::any_of(sharding.getDims(), [](DimShardingAttr dim) {
            return !dim.getOpen() || !dim.getAxes().empty();
          }));
}

FailureOr<DictionaryAttr> AnnotationImporter::importAttrs(DictionaryAttr attrs,
                                                          Operation *op) {
  NamedAttrList kept;
  for (NamedAttribute attr : attrs)
    if (!isDropped(attr.getName()))
      kept.push_back(attr);
  if (Attribute theirs = attrs.get(shardyAttrName)) {
    FailureOr<ShardingAttr> sharding = translate<ShardingAttr>(theirs, op);
    if (failed(sharding))
      return failure();
    if (!emptyMeshes.contains(sharding->getMesh()))
      kept.set(MWDialect::shardingAttrName, *sharding);
  }
  return kept.getDictionary(op->getContext());
}

LogicalResult
AnnotationImporter::importSignature(FunctionOpInterface function) {
  SmallVector<DictionaryAttr> arguments, results;
  function.getAllArgAttrs(arguments);
  function.getAllResultAttrs(results);
  for (DictionaryAttr &attrs :
       llvm::concat<DictionaryAttr>(arguments, results)) {
    FailureOr<DictionaryAttr> ours =
        importAttrs(attrs ? attrs : rewriter.getDictionaryAttr({}), function);
    if (failed(ours))
      return failure();
    attrs = *ours;
  }
  function.setAllArgAttrs(arguments);
  function.setAllResultAttrs(results);
  return success();
}

LogicalResult AnnotationImporter::importConstraint(Operation *op) {
  if (op->getNumOperands() != 1 ||
      !llvm::equal(op->getOperandTypes(), op->getResultTypes()))
    return refuseMalformed(op);
  Value value = op->getOperand(0);
  StringRef name = op->getName().stripDialect();
  if (name != "propagation_barrier") {
    auto sharding = translate<ShardingAttr>(op->getAttr("sharding"), op);
    if (failed(sharding))
      return failure();

    rewriter.setInsertionPoint(op);
    if (name == "reshard" && saysSomething(*sharding))
      value = ReshardOp::create(rewriter, op->getLoc(), value, *sharding);
    else if (saysSomething(*sharding))
      value = ShardingConstraintOp::create(rewriter, op->getLoc(), value,
                                           *sharding);
  }
  rewriter.replaceOp(op, value);
  return success();
}

/// Constraints outlive the op's replacement.
LogicalResult AnnotationImporter::importResultShardings(Operation *op,
                                                        Attribute attr) {
  auto shardings = translateEach(attr, op, op->getNumResults());
  if (failed(shardings))
    return failure();
  rewriter.setInsertionPointAfter(op);
  for (auto [result, sharding] : llvm::zip(op->getResults(), *shardings)) {
    if (!saysSomething(sharding))
      continue;
    auto constraint =
        ShardingConstraintOp::create(rewriter, op->getLoc(), result, sharding);
    rewriter.replaceAllUsesExcept(result, constraint, constraint);
  }
  return success();
}

LogicalResult AnnotationImporter::importOp(Operation *op) {
  StringRef name = op->getName().getStringRef();
  if (llvm::is_contained(
          {"sdy.sharding_constraint", "sdy.reshard", "sdy.propagation_barrier"},
          name))
    return importConstraint(op);
  // A hint that values be sharded alike; they are, wherever that pays.
  if (name == "sdy.sharding_group" && op->use_empty()) {
    rewriter.eraseOp(op);
    return success();
  }

  if (auto function = dyn_cast<FunctionOpInterface>(op))
    if (failed(importSignature(function)))
      return failure();
  if (Attribute attr = op->getDiscardableAttr(shardyAttrName);
      attr && op->getNumResults() > 0 &&
      failed(importResultShardings(op, attr)))
    return failure();
  for (NamedAttribute attr : op->getDiscardableAttrDictionary())
    if (isDropped(attr.getName()))
      op->removeDiscardableAttr(attr.getName());
  return success();
}

LogicalResult mw::importAnnotations(ModuleOp module, bool keepsOthers) {
  AnnotationImporter importer(module.getContext(), keepsOthers);
  for (Operation &op : llvm::make_early_inc_range(module.getOps()))
    if (op.getName().getStringRef() == "sdy.mesh" &&
        failed(importer.importMesh(&op)))
      return failure();
  WalkResult result = module.walk(
      [&](Operation *op) -> WalkResult { return importer.importOp(op); });
  return failure(result.wasInterrupted());
}

//===----------------------------------------------------------------------===//
// Manual regions
//===----------------------------------------------------------------------===//

/// The part of `sharding` that is along the `manual` axes. Sets `hasMore` if it
/// also splits along others.
static Attribute getManualPart(ShardingAttr sharding, AxisListAttr manual,
                               bool &hasMore) {
  MLIRContext *context = sharding.getContext();
  auto dims = llvm::map_to_vector(sharding.getDims(), [&](DimShardingAttr dim) {
    ArrayRef<AxisRefAttr> axes =
        dim.getAxes().take_while([&](AxisRefAttr axis) {
          return llvm::is_contained(manual.getAxes(), axis);
        });
    hasMore |= axes.size() < dim.getAxes().size();
    return AxisListAttr::get(context, axes);
  });
  return AxesPerDimAttr::get(context, dims);
}

LogicalResult Importer::importManualComputation(Operation *op) {
  auto axes = translate<AxisListAttr>(op->getAttr("manual_axes"), op);
  if (failed(axes))
    return failure();
  auto ins =
      translateEach(op->getAttr("in_shardings"), op, op->getNumOperands());
  if (failed(ins))
    return failure();
  auto outs =
      translateEach(op->getAttr("out_shardings"), op, op->getNumResults());
  if (failed(outs))
    return failure();
  if (outs->empty())
    return refuse(op) << "it has no results";
  if (llvm::any_of(
          llvm::concat<ShardingAttr>(*ins, *outs),
          [](ShardingAttr one) { return !one.getUnreduced().empty(); }))
    return refuse(op) << "its inputs and results cannot be unreduced";

  Location loc = op->getLoc();
  SmallVector<Attribute> inAxes, outAxes;
  auto split = [&](Value value, ShardingAttr sharding,
                   SmallVectorImpl<Attribute> &splits) -> Value {
    bool hasMore = false;
    splits.push_back(getManualPart(sharding, *axes, hasMore));
    if (!hasMore)
      return value;
    return ShardingConstraintOp::create(rewriter, loc, value, sharding);
  };
  SmallVector<Value> inputs, outputs;
  for (auto [input, sharding] : llvm::zip_equal(op->getOperands(), *ins))
    inputs.push_back(split(input, sharding, inAxes));
  auto manual = ManualOp::create(rewriter, loc, op->getResultTypes(),
                                 outs->front().getMesh(), *axes, inputs,
                                 rewriter.getArrayAttr(inAxes), ArrayAttr());
  for (auto [output, sharding] : llvm::zip_equal(manual.getResults(), *outs))
    outputs.push_back(split(output, sharding, outAxes));
  manual.setOutAxesAttr(rewriter.getArrayAttr(outAxes));

  manual.getBody().takeBody(op->getRegion(0));
  Operation *terminator = &manual.getBody().front().back();
  rewriter.setInsertionPoint(terminator);
  rewriter.replaceOpWithNewOp<ManualReturnOp>(terminator,
                                              terminator->getOperands());
  rewriter.replaceOp(op, outputs);
  // The collectives inside take its mesh and axes for granted.
  SymbolTableCollection symbols;
  return failure(failed(manual.verifyRegions()) ||
                 !llvm::all_of(manual.getBody().getArgumentTypes(),
                               llvm::IsaPred<RankedTensorType>) ||
                 failed(manual.verifySymbolUses(symbols)));
}
