//===- ManualOps.cpp - Per-device code in a function ----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Dialect/ManualOps.h"
#include "Dialect/Verification.h"
#include "meshwright/Dialect/Annotations.h"
#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace mlir::mw;

//===----------------------------------------------------------------------===//
// Syntax
//===----------------------------------------------------------------------===//

/// Parses a list of axes for each dimension, each after an operand if `inputs`
/// is given.
static ParseResult
parseSplits(OpAsmParser &parser, ArrayAttr &splits,
            SmallVectorImpl<OpAsmParser::UnresolvedOperand> *inputs = nullptr) {
  SmallVector<Attribute> entries;
  auto parseEntry = [&]() -> ParseResult {
    if (inputs && parser.parseOperand(inputs->emplace_back()))
      return failure();
    entries.push_back(AxesPerDimAttr::parse(parser, Type()));
    return success(entries.back() != nullptr);
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, parseEntry))
    return failure();
  splits = parser.getBuilder().getArrayAttr(entries);
  return success();
}

static void printSplits(OpAsmPrinter &printer, Operation *, ArrayAttr splits,
                        ValueRange inputs = {}) {
  printer << '(';
  llvm::interleaveComma(llvm::seq(splits.size()), printer, [&](size_t index) {
    if (!inputs.empty())
      printer << inputs[index] << ' ';
    cast<AxesPerDimAttr>(splits[index]).print(printer);
  });
  printer << ')';
}

static ParseResult
parseSplitInputs(OpAsmParser &parser,
                 SmallVectorImpl<OpAsmParser::UnresolvedOperand> &inputs,
                 ArrayAttr &splits) {
  return parseSplits(parser, splits, &inputs);
}

static void printSplitInputs(OpAsmPrinter &printer, Operation *op,
                             ValueRange inputs, ArrayAttr splits) {
  printSplits(printer, op, splits, inputs);
}

#define GET_OP_CLASSES
#include "meshwright/Dialect/ManualOps.cpp.inc"

bool ManualOp::isPrepared() {
  return getInputs().empty() &&
         llvm::all_of(getOutAxes().getAsRange<AxesPerDimAttr>(),
                      [](AxesPerDimAttr axes) {
                        return flatten(axes).getAxes().empty();
                      });
}

AxisList mw::getManualAxesAround(Operation *op) {
  AxisList axes;
  for (auto manual = op->getParentOfType<ManualOp>(); manual;
       manual = manual->getParentOfType<ManualOp>())
    llvm::append_range(axes, manual.getMeshOp().resolve(manual.getAxes()));
  return sortAxes(axes);
}

//===----------------------------------------------------------------------===//
// Verifiers
//===----------------------------------------------------------------------===//

/// Checks that `axes` of `manual` cut `whole` into blocks of type `block`.
static LogicalResult verifySplit(ManualOp manual, AxesPerDimAttr axes,
                                 Type whole, Type block,
                                 EmitErrorFn emitError) {
  MeshOp mesh = manual.getMeshOp();
  ArrayRef<int64_t> shape = cast<RankedTensorType>(whole).getShape();
  if (axes.getDims().size() != shape.size())
    return emitError() << "lists axes for " << axes.getDims().size()
                       << " dimensions, but the tensor has rank "
                       << shape.size();
  if (failed(verifyAxes(mesh, flatten(axes).getAxes(), emitError)))
    return failure();

  Layout layout{mesh.resolve(axes), {}};
  if (!coversAxes(mesh.resolve(manual.getAxes()), layout.getSplitAxes()))
    return emitError() << "is split along "
                       << mesh.getMesh().toString(layout.getSplitAxes())
                       << ", but the region is manual only along "
                       << mesh.getMesh().toString(
                              mesh.resolve(manual.getAxes()));
  for (auto [dim, extent, list] : llvm::enumerate(shape, layout.dims))
    if (!list.empty() &&
        (ShapedType::isDynamic(extent) || extent % getGroupSize(list) != 0))
      return emitError() << "cannot split dimension " << dim << " of " << whole
                         << " evenly among " << getGroupSize(list)
                         << " devices";
  if (Type expected = getLocalType(whole, layout); block != expected)
    return emitError() << "has blocks of type " << expected << ", not "
                       << block;
  return success();
}

LogicalResult ManualOp::verifyRegions() {
  Block &body = getBody().front();
  if (body.empty() || !isa<ManualReturnOp>(body.back()))
    return emitOpError("must end in 'mw.return'");
  if (getInAxes().size() != getNumOperands() ||
      body.getNumArguments() != getNumOperands())
    return emitOpError(
               "needs a list of axes and a block argument for each of its ")
           << getNumOperands() << " inputs";
  if (getOutAxes().size() != getNumResults() ||
      body.back().getNumOperands() != getNumResults())
    return emitOpError(
               "needs a list of axes and a returned value for each of its ")
           << getNumResults() << " results";
  return success();
}

LogicalResult ManualOp::verifySymbolUses(SymbolTableCollection &) {
  if (failed(verifyGroup(*this, getMeshAttr(), getAxes().getAxes())))
    return failure();
  for (BlockArgument argument : getBody().getArguments()) {
    unsigned index = argument.getArgNumber();
    if (failed(
            verifySplit(*this, cast<AxesPerDimAttr>(getInAxes()[index]),
                        getOperand(index).getType(), argument.getType(),
                        [&] { return emitOpError("input ") << index << " "; })))
      return failure();
  }
  for (OpResult result : getResults()) {
    unsigned index = result.getResultNumber();
    if (failed(verifySplit(*this, getResultAxes(index), result.getType(),
                           getTerminator()->getOperand(index).getType(), [&] {
                             return emitOpError("result ") << index << " ";
                           })))
      return failure();
  }
  return success();
}

LogicalResult ToLocalOp::verify() {
  if ((*this)->getParentRegion() == getInput().getParentRegion())
    return emitOpError("must take a tensor from above its region");
  return success();
}

LogicalResult ToLocalOp::verifySymbolUses(SymbolTableCollection &) {
  return verifySplit(getParentOp(), getAxes(), getInput().getType(), getType(),
                     [&] { return emitOpError(); });
}

LogicalResult ToGlobalOp::verify() {
  if (!llvm::all_of(getResult().getUsers(),
                    llvm::IsaPred<ManualReturnOp, ReshardOp>))
    return emitOpError("may only be returned from its region");
  return success();
}

LogicalResult ToGlobalOp::verifySymbolUses(SymbolTableCollection &) {
  return verifySplit(getParentOp(), getAxes(), getType(), getInput().getType(),
                     [&] { return emitOpError(); });
}
