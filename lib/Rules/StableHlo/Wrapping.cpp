//===- Wrapping.cpp - StableHLO's ops as mw.opaque ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Rules/StableHlo/Wrapping.h"
#include "Dialect/Imported.h"
#include "meshwright/Dialect/ManualOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::hlo;

/// In a payload, the text of an op that has only the regions.
constexpr StringLiteral regionsKey = "mw.regions";

static StringAttr printRegions(Operation *op) {
  OperationState state(op->getLoc(), "stablehlo.regions");
  IRMapping mapping;
  for (Region &region : op->getRegions())
    region.cloneInto(state.addRegion(), mapping);
  OwningOpRef<Operation *> holder = Operation::create(state);
  std::string text;
  llvm::raw_string_ostream os(text);
  holder->print(os, OpPrintingFlags().printGenericOpForm().useLocalScope());
  return StringAttr::get(op->getContext(), text);
}

static bool hasEffects(Operation *op) {
  auto declared = op->getAttrOfType<BoolAttr>("has_side_effect");
  return (declared && declared.getValue()) || op->getNumResults() == 0;
}

static bool runsOnce(Operation *op) {
  return hasEffects(op) && !findKind(op) && !op->getParentOfType<ManualOp>();
}

static DictionaryAttr getPayload(Operation *op) {
  NamedAttrList payload(op->getDiscardableAttrDictionary());
  if (op->getPropertiesStorageSize() > 0)
    if (auto properties =
            dyn_cast_or_null<DictionaryAttr>(op->getPropertiesAsAttribute()))
      for (NamedAttribute attr : properties)
        payload.set(attr.getName(), attr.getValue());
  // It would give the sizes of the whole op.
  payload.erase("sdy.sharding_rule");
  payload.erase(MWDialect::shardingAttrName);
  if (runsOnce(op))
    payload.set(onceKey, UnitAttr::get(op->getContext()));
  if (op->getNumRegions() > 0)
    payload.set(regionsKey, printRegions(op));
  return payload.empty() ? nullptr : payload.getDictionary(op->getContext());
}

static LogicalResult describe(const OpKind &kind, Description &rule) {
  Operation *op = rule.op;
  if (op->getNumOperands() < kind.minOperands ||
      op->getNumRegions() != kind.numRegions ||
      (op->getNumResults() == 0 && !is(op, "custom_call")))
    return failure();
  if (llvm::any_of(op->getOperands(), isEmpty) ||
      llvm::any_of(op->getResults(), isEmpty))
    return success();
  return kind.describe(op, rule);
}

FailureOr<OpaqueOp> hlo::wrap(OpBuilder &builder, Operation *op) {
  Description description(op);
  RuleAttr rule;
  const OpKind *kind = findKind(op);
  if (kind && failed(describe(*kind, description)))
    return refuseMalformed(op);
  // What runs once needs whole tensors by its nature, and deserves no remark.
  if (kind || runsOnce(op)) {
    rule = description.getAttr();
    if (!rule)
      return failure();
  }
  OpaqueOp::Properties properties;
  properties.setTarget(op->getName().getIdentifier());
  properties.setPayload(getPayload(op));
  properties.setRule(rule);
  auto opaque = OpaqueOp::create(builder, op->getLoc(), op->getResultTypes(),
                                 op->getOperands(), properties);
  if (description.flops > 0)
    opaque.setFlopsAttr(builder.getF64FloatAttr(description.flops));
  opaque.setView(description.isView);
  opaque.setFuses(description.fuses);
  opaque.setHasEffects(hasEffects(op));
  return opaque;
}

static LogicalResult parseRegions(StringAttr text, OperationState &state) {
  Block block;
  ParserConfig config(state.getContext(), /*verifyAfterParse=*/false);
  if (failed(parseSourceString(text, &block, config)) || block.empty())
    return failure();
  for (Region &region : block.front().getRegions()) {
    for (BlockArgument argument : region.getArguments())
      argument.setLoc(state.location);
    region.walk([&](Operation *op) { op->setLoc(state.location); });
    state.addRegion()->takeBody(region);
  }
  return success();
}

FailureOr<SmallVector<Value>> hlo::unwrap(Builder &builder, OpaqueOp opaque,
                                          ValueRange operands,
                                          LocalOp::IndexFn getIndex) {
  if (!isForeignName(opaque.getTarget()))
    return emitError(opaque.getLoc())
           << "'" << opaque.getTarget() << "' is not an op of StableHLO";
  OperationState state(opaque.getLoc(), opaque.getTarget(), operands,
                       opaque.getResultTypes());
  if (auto payload = dyn_cast_or_null<DictionaryAttr>(opaque.getPayloadAttr()))
    state.addAttributes(payload.getValue());
  if (auto text =
          dyn_cast_or_null<StringAttr>(state.attributes.erase(regionsKey));
      text && failed(parseRegions(text, state)))
    return opaque.emitOpError("has regions that cannot be read");
  state.attributes.erase(onceKey);
  Operation *op = builder.OpBuilder::create(state);

  const OpKind *kind = opaque.getSplitAttr() ? findKind(op) : nullptr;
  if (!kind || !kind->localize)
    return SmallVector<Value>(op->getResults());
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(op);
  LocalOp local(builder, op, opaque, getIndex);
  kind->localize(local);
  if (op->use_empty() && !llvm::equal(local.results, op->getResults()))
    op->erase();
  return std::move(local.results);
}
