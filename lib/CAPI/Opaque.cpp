//===- Opaque.cpp - C API for other engines' ops --------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright-c/Opaque.h"
#include "meshwright/Dialect/OpaqueOps.h"
#include "mlir/AsmParser/AsmParser.h"
#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"

using namespace mlir;
using namespace mlir::mw;

bool mwAttributeIsARule(MlirAttribute attr) {
  return isa<RuleAttr>(unwrap(attr));
}

MlirAttribute mwRuleAttrParse(MlirContext context, MlirStringRef rule) {
  return wrap(parseAttribute(("#mw.rule<" + unwrap(rule) + ">").str(),
                             unwrap(context)));
}

bool mwOperationIsAOpaque(MlirOperation op) {
  return isa<OpaqueOp>(unwrap(op));
}

MlirOperation mwOpaqueOpCreate(MlirLocation loc, MlirStringRef target,
                               MlirAttribute rule, intptr_t numOperands,
                               const MlirValue *operands, intptr_t numResults,
                               const MlirType *resultTypes) {
  OpBuilder builder(unwrap(loc).getContext());
  SmallVector<Value> values;
  SmallVector<Type> types;
  OpaqueOp::Properties properties;
  properties.target = builder.getStringAttr(unwrap(target));
  properties.rule = cast_or_null<RuleAttr>(unwrap(rule));
  return wrap(OpaqueOp::create(builder, unwrap(loc),
                               unwrapList(numResults, resultTypes, types),
                               unwrapList(numOperands, operands, values),
                               properties)
                  .getOperation());
}

bool mwAttributeIsAAxesPerDim(MlirAttribute attr) {
  return isa<AxesPerDimAttr>(unwrap(attr));
}

intptr_t mwAxesPerDimAttrGetNumDims(MlirAttribute attr) {
  return std::ssize(cast<AxesPerDimAttr>(unwrap(attr)).getDims());
}

MlirAttribute mwAxesPerDimAttrGetDim(MlirAttribute attr, intptr_t pos) {
  return wrap(cast<AxesPerDimAttr>(unwrap(attr)).getDims()[pos]);
}

bool mwAttributeIsAAxisList(MlirAttribute attr) {
  return isa<AxisListAttr>(unwrap(attr));
}

intptr_t mwAxisListAttrGetNumAxes(MlirAttribute attr) {
  return std::ssize(cast<AxisListAttr>(unwrap(attr)).getAxes());
}

MlirAttribute mwAxisListAttrGetAxis(MlirAttribute attr, intptr_t pos) {
  return wrap(cast<AxisListAttr>(unwrap(attr)).getAxes()[pos]);
}

MlirStringRef mwCombinerAttrGetName(MlirAttribute attr) {
  return wrap(StringRef(getName(cast<CombinerAttr>(unwrap(attr)).getValue())));
}
