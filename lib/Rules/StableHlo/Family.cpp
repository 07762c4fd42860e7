//===- Family.cpp - What the families of ops share ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Rules/StableHlo/Family.h"
#include "Builders/Scalars.h"
#include "Dialect/Combiners.h"
#include "Rules/Models.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::hlo;

const OpKind *hlo::findKind(Operation *op) {
  static const OpKinds kinds = [] {
    OpKinds all;
    for (auto add :
         {addBatched, addContractions, addCustomCalls, addElementwise,
          addIndexing, addReductions, addShapes, addSlices, addWindows})
      add(all);
    return all;
  }();
  // Nothing tells how to split a call to unknown code.
  if (is(op, "custom_call") && !op->hasAttr("sdy.sharding_rule"))
    return nullptr;
  auto found = kinds.find(op->getName().getStringRef());
  return found == kinds.end() ? nullptr : &found->second;
}

std::optional<Ints> hlo::getEntries(Operation *op, StringRef name, size_t count,
                                    std::optional<int64_t> absent) {
  if (absent && !op->hasAttr(name))
    return Ints(count, *absent);
  SmallVector<int64_t> entries = getIntegers(op, name);
  if (entries.size() != count)
    return std::nullopt;
  return Ints(ArrayRef(entries));
}

std::optional<Combiner> hlo::matchSplitCombiner(Region &region, Value start) {
  std::optional<Combiner> combiner = hlo::matchCombiner(region);
  if (!combiner)
    return std::nullopt;
  // A start that is not known is taken for one that would count.
  Attribute splat = getSplat(start);
  if (!canCombineRepeatedly(*combiner,
                            splat ? splat : UnitAttr::get(start.getContext())))
    return std::nullopt;
  return combiner;
}

//===----------------------------------------------------------------------===//
// Description
//===----------------------------------------------------------------------===//

Description::Description(Operation *op)
    : ShardingRule(ShardingRule::getWhole(op)), op(op) {}

void Description::shareDim(unsigned dim, int64_t extent) {
  DimRule shared(addFactor(extent));
  for (OperandRule &operand : operands)
    if (dim < operand.dims.size())
      operand.dims[dim] = shared;
  for (ResultRule &result : results)
    if (dim < result.dims.size())
      result.dims[dim] = shared;
}

void Description::setLinear(ArrayRef<int64_t> terms) {
  if (getElementTypeOrSelf(op->getResult(0)).isFloat())
    linear.assign(terms);
}

DimRule Description::addLookup(int64_t extent) {
  Type type = getElementTypeOrSelf(op->getResult(0));
  std::optional<Combiner> lookup = getLookupCombiner(getSignlessType(type));
  // The narrowest floats may have no zero, and few machines add them.
  if (!lookup || (type.isFloat() && type.getIntOrFloatBitWidth() < 16))
    return {};
  combiner = *lookup;
  return addFactor(extent, FactorKind::Indexed);
}

RuleAttr Description::getAttr() const {
  mlir::Builder builder(op->getContext());
  auto convert = [&](const auto &tensor) {
    return builder.getArrayAttr(
        llvm::map_to_vector(tensor.dims, [&](const DimRule &dim) -> Attribute {
          return builder.getDenseI64ArrayAttr(
              llvm::to_vector_of<int64_t>(dim.factors));
        }));
  };
  SmallVector<OperandWindow> windows;
  for (auto [index, operand] : llvm::enumerate(operands))
    for (auto [dim, rule] : llvm::enumerate(operand.dims))
      if (rule.window)
        windows.emplace_back(index, dim, getShape(operand.use->get())[dim],
                             *rule.window);
  SmallVector<ArrayAttr> inputs = llvm::map_to_vector(operands, convert);
  SmallVector<ArrayAttr> outputs = llvm::map_to_vector(results, convert);
  auto attr = RuleAttr::getChecked(
      [&] { return refuse(op); }, op->getContext(), ArrayRef<Factor>(factors),
      ArrayRef<ArrayAttr>(inputs), ArrayRef<ArrayAttr>(outputs),
      ArrayRef<OperandWindow>(windows), ArrayRef<int64_t>(linear), combiner);
  if (!attr || failed(attr.verifyShapes(op, Ints(factors.size(), 1))))
    return nullptr;
  return attr;
}

//===----------------------------------------------------------------------===//
// LocalOp
//===----------------------------------------------------------------------===//

LocalOp::LocalOp(Builder &builder, Operation *op, OpaqueOp opaque,
                 IndexFn getIndex)
    : builder(builder), op(op), results(op->getResults()),
      attr(opaque.getRuleAttr()), rule(attr.bind(op)),
      axes(opaque.getFactorAxes()), getIndex(getIndex) {}

int64_t LocalOp::getNumBlocks(const DimRule &dim) const {
  return dim.factors.empty() ? 1 : getGroupSize(axes[dim.factors.front()]);
}

int64_t LocalOp::getBlockExtent(const DimRule &dim) const {
  return meshwright::getBlockExtent(getFactor(dim).size, getNumBlocks(dim));
}

Value LocalOp::buildOffset(const DimRule &dim) {
  return builder.binary("multiply", buildIndex(dim), getBlockExtent(dim));
}

void LocalOp::maskReduced(unsigned operand, function_ref<Value()> buildFill) {
  for (auto [index, dim] : llvm::enumerate(rule.operands[operand].dims)) {
    if (!isSplit(dim) || dim.window ||
        getFactor(dim).kind != FactorKind::Reduced ||
        getFactor(dim).size % getNumBlocks(dim) == 0)
      continue;
    Value tensor = op->getOperand(operand);
    Value positions = builder.iota(getShape(tensor), index, buildOffset(dim));
    Value isValid =
        builder.compare("LT", positions, builder.position(getFactor(dim).size));
    op->setOperand(operand, builder.select(isValid, tensor, buildFill()));
  }
}

bool LocalOp::isFetched(unsigned operand, unsigned dim) const {
  const DimRule &read = getOperandDim(operand, dim);
  return read.window && isSplit(read);
}

void LocalOp::openWindow(unsigned operand, unsigned dim, Value fill) {
  const DimRule &read = getOperandDim(operand, dim);
  auto [stride, offset, span, dilation] = *read.window;
  int64_t block = getBlockExtent(read), count = getNumBlocks(read);
  int64_t extent = attr.findWindow(operand, dim)->extent;
  DeviceRange held = DeviceRange{0, block, block}.through(*read.window, count);
  auto buildLinear = [&](int64_t start, int64_t step) {
    if (step == 0)
      return builder.position(start);
    return builder.binary(
        "add", builder.binary("multiply", buildIndex(read), step), start);
  };

  Value tensor = op->getOperand(operand);
  if (held.start < 0 ||
      held.start + held.advance * (count - 1) + held.extent > extent) {
    Value positions = builder.iota(getShape(tensor), dim,
                                   buildLinear(held.start, held.advance));
    tensor = builder.select(builder.isBelow(positions, extent), tensor, fill);
  }
  if (dilation > 1) {
    // The window may begin in the gap before the first element that is held.
    int64_t low = dilation - 1, length = (block - 1) * stride + span;
    int64_t first = offset - held.start * dilation + low;
    int64_t drift = stride * block - held.advance * dilation;
    int64_t high = first + drift * (count - 1) + length -
                   (low + (held.extent - 1) * dilation + 1);
    tensor = builder.padAlong(tensor, dim, fill, low,
                              std::max<int64_t>(high, 0), dilation - 1);
    tensor = builder.sliceAlong(tensor, dim, buildLinear(first, drift), length);
  }
  op->setOperand(operand, tensor);
}

Value LocalOp::findInBlock(Value position, const DimRule &dim, Value &isOwned) {
  Value local = builder.binary("subtract", position, buildOffset(dim));
  Value isHere = builder.isBelow(local, getBlockExtent(dim));
  isOwned = isOwned ? builder.binary("and", isOwned, isHere) : isHere;
  return local;
}

void LocalOp::keepIf(Value isOwned) {
  if (!isOwned)
    return;
  builder.setInsertionPointToEnd(op->getBlock());
  Value &result = results.front();
  result = builder.select(
      isOwned, result,
      builder.neutral(getCombiner(), getElementTypeOrSelf(result)));
}

void LocalOp::setEntry(StringRef name, unsigned index, int64_t value) {
  SmallVector<int64_t> entries = getIntegers(op, name);
  if (entries.empty())
    return;
  entries[index] = value;
  op->setAttr(name, builder.getDenseI64ArrayAttr(entries));
}

void LocalOp::clearPadding(unsigned dim) {
  SmallVector<int64_t> pairs = getIntegers(op, "padding");
  if (pairs.empty())
    return;
  pairs[2 * size_t{dim}] = pairs[2 * size_t{dim} + 1] = 0;
  op->setAttr("padding", builder.getTable(pairs, 2));
}
