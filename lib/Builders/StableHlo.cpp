//===- StableHlo.cpp - Building StableHLO by name -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/StableHlo.h"
#include "Builders/Scalars.h"
#include "Builders/Tensors.h"
#include "Dialect/Combiners.h"
#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;
using hlo::Ints;

bool hlo::is(Operation *op, StringRef name) {
  StringRef own = op ? op->getName().getStringRef() : "";
  return own.consume_front("stablehlo.") && own == name;
}

Attribute hlo::getSplat(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  while ((is(op, "broadcast_in_dim") || is(op, "reshape")) &&
         op->getNumOperands() == 1)
    op = op->getOperand(0).getDefiningOp();
  if (!is(op, "constant"))
    return getSplatValue(tensor);
  auto splat = op->getAttrOfType<SplatElementsAttr>("value");
  return splat ? splat.getSplatValue<Attribute>() : nullptr;
}

static StringRef getOpName(Combiner combiner) {
  switch (combiner) {
  case Combiner::Sum:
    return "add";
  case Combiner::Product:
    return "multiply";
  case Combiner::Max:
  case Combiner::UnsignedMax:
  case Combiner::MaxNum:
    return "maximum";
  case Combiner::Min:
  case Combiner::UnsignedMin:
  case Combiner::MinNum:
    return "minimum";
  case Combiner::And:
  case Combiner::Or:
  case Combiner::Xor:
    return getName(combiner);
  }
  llvm_unreachable("unknown combiner");
}

std::optional<Combiner> hlo::matchCombiner(Region &region) {
  Block &body = region.front();
  Operation &op = body.front();
  if (body.getNumArguments() != 2 || !llvm::hasNItems(body, 2) ||
      !llvm::equal(body.back().getOperands(), op.getResults()) ||
      op.getNumOperands() != 2 ||
      !llvm::all_of(body.getArguments(), [&](Value argument) {
        return llvm::is_contained(op.getOperands(), argument);
      }))
    return std::nullopt;

  using enum Combiner;
  Type type = getElementTypeOrSelf(body.getArgument(0));
  // On booleans, arithmetic is logic.
  if (type.isInteger(1) && (is(&op, "add") || is(&op, "maximum")))
    return Or;
  if (type.isInteger(1) && (is(&op, "multiply") || is(&op, "minimum")))
    return And;
  SmallVector<Combiner> candidates = {Sum, Product};
  if (type.isUnsignedInteger())
    candidates.append({UnsignedMax, UnsignedMin});
  if (type.isIntOrFloat())
    candidates.append({Max, Min});
  if (type.isInteger())
    candidates.append({And, Or, Xor});
  for (Combiner combiner : candidates)
    if (is(&op, getOpName(combiner)))
      return combiner;
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Ops, regions and attributes
//===----------------------------------------------------------------------===//

Operation *hlo::Builder::createOp(StringRef name, TypeRange types,
                                  ValueRange operands,
                                  ArrayRef<NamedAttribute> attrs,
                                  unsigned numRegions) {
  OperationState state(getLoc(), ("stablehlo." + name).str(), operands, types);
  state.addAttributes(attrs);
  for (unsigned index = 0; index < numRegions; ++index)
    state.addRegion();
  return OpBuilder::create(state);
}

void hlo::Builder::fill(Region &region, TypeRange types,
                        function_ref<SmallVector<Value>(ValueRange)> body) {
  InsertionGuard guard(*this);
  Block *block = createBlock(&region, {}, types,
                             SmallVector<Location>(types.size(), getLoc()));
  createOp("return", {}, body(block->getArguments()));
}

void hlo::Builder::fill(Region &region, Combiner combiner, Type elementType) {
  Type type = RankedTensorType::get({}, elementType);
  fill(region, {type, type}, [&](ValueRange both) -> SmallVector<Value> {
    return {createValue(getOpName(combiner), type, both)};
  });
}

Attribute hlo::Builder::parse(StringRef text) {
  Attribute &attr = parsed[text];
  if (!attr)
    attr = parseAttribute(text, getContext());
  return attr;
}

DenseIntElementsAttr hlo::Builder::getTable(ArrayRef<int64_t> values,
                                            int64_t width) {
  return DenseIntElementsAttr::get(
      RankedTensorType::get({std::ssize(values) / width, width}, getI64Type()),
      values);
}

//===----------------------------------------------------------------------===//
// Constants
//===----------------------------------------------------------------------===//

Value hlo::Builder::constant(ElementsAttr value) {
  ShapedType type = value.getShapedType();
  auto splat = dyn_cast<SplatElementsAttr>(value);
  if (splat && type.getRank() > 0)
    return broadcast(constant(splat.resizeSplat(type.clone(Ints()))),
                     type.getShape());
  return createValue("constant", type, {}, {{"value", value}});
}

Value hlo::Builder::scalar(Attribute value, Type type) {
  return constant(
      DenseElementsAttr::get(RankedTensorType::get({}, type), value));
}

Value hlo::Builder::integer(int64_t value, Type type) {
  return scalar(getIntegerAttr(type, value), type);
}

Value hlo::Builder::zero(Type type) {
  auto complex = dyn_cast<ComplexType>(type);
  Attribute part = getZeroAttr(complex ? complex.getElementType() : type);
  return scalar(complex ? getArrayAttr({part, part}) : part, type);
}

Value hlo::Builder::neutral(Combiner combiner, Type type) {
  if (isa<ComplexType>(type))
    return convert(integer(combiner == Combiner::Product, positionType), type);
  // Adding -0 changes no float, whereas adding 0 changes -0.
  if (type.isFloat())
    return scalar(combiner == Combiner::Sum ? getFloatAttr(type, -0.0)
                                            : getNeutralElement(combiner, type),
                  type);
  auto bits =
      cast<IntegerAttr>(getNeutralElement(combiner, getSignlessType(type)));
  return scalar(getIntegerAttr(type, bits.getValue()), type);
}

Value hlo::Builder::iota(ArrayRef<int64_t> shape, int64_t dim, Value offset) {
  return binary("add",
                createValue("iota", RankedTensorType::get(shape, positionType),
                            {}, getInt("iota_dimension", dim)),
                offset);
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

void hlo::Builder::align(ArrayRef<Value *> tensors) {
  ArrayRef<int64_t> shape;
  for (Value *tensor : tensors)
    if (shape.empty())
      shape = getShape(*tensor);
  for (Value *tensor : tensors)
    if (getShape(*tensor).empty())
      *tensor = broadcast(*tensor, shape);
}

Value hlo::Builder::binary(StringRef name, Value lhs, Value rhs) {
  align({&lhs, &rhs});
  return createValue(name, lhs.getType(), {lhs, rhs});
}

Value hlo::Builder::binary(StringRef name, Value lhs, int64_t rhs) {
  if (rhs == (name == "add" ? 0 : 1) &&
      llvm::is_contained({"add", "multiply", "divide"}, name))
    return lhs;
  return binary(name, lhs, integer(rhs, getElementTypeOrSelf(lhs)));
}

Value hlo::Builder::compare(StringRef direction, Value lhs, Value rhs) {
  align({&lhs, &rhs});
  Attribute attr =
      parse(("#stablehlo<comparison_direction " + direction + ">").str());
  return createValue("compare", getTensorType(lhs).clone(getI1Type()),
                     {lhs, rhs}, {{"comparison_direction", attr}});
}

Value hlo::Builder::select(Value condition, Value ifTrue, Value ifFalse) {
  align({&condition, &ifTrue, &ifFalse});
  return createValue("select", ifTrue.getType(), {condition, ifTrue, ifFalse});
}

Value hlo::Builder::convert(Value tensor, Type elementType) {
  Type type = getTensorType(tensor).clone(elementType);
  return type == tensor.getType() ? tensor
                                  : createValue("convert", type, tensor);
}

Value hlo::Builder::clamp(Value indices, int64_t low, int64_t high) {
  // Converting must lose nothing, and the bounds must fit the type.
  Type type = getElementTypeOrSelf(indices);
  if (type.getIntOrFloatBitWidth() < positionType.getIntOrFloatBitWidth())
    indices = convert(indices, type = positionType);
  if (type.isUnsignedInteger())
    low = std::max<int64_t>(low, 0);
  return convert(
      createValue("clamp", indices.getType(),
                  {integer(low, type), indices, integer(high, type)}),
      positionType);
}

Value hlo::Builder::isBelow(Value positions, int64_t end) {
  Value hasBegun = compare("GE", positions, position(0));
  return binary("and", hasBegun, compare("LT", positions, position(end)));
}

//===----------------------------------------------------------------------===//
// Moving elements
//===----------------------------------------------------------------------===//

Value hlo::Builder::broadcast(Value tensor, ArrayRef<int64_t> shape,
                              ArrayRef<int64_t> dims) {
  if (getShape(tensor) == shape && llvm::is_sorted(dims))
    return tensor;
  return createValue("broadcast_in_dim", getTensorType(tensor).clone(shape),
                     tensor, getInts("broadcast_dimensions", dims));
}

Value hlo::Builder::reshape(Value tensor, ArrayRef<int64_t> shape) {
  if (getShape(tensor) == shape)
    return tensor;
  return createValue("reshape", getTensorType(tensor).clone(shape), tensor);
}

Value hlo::Builder::transpose(Value tensor, ArrayRef<int64_t> permutation) {
  if (llvm::is_sorted(permutation))
    return tensor;
  Ints shape;
  for (int64_t dim : permutation)
    shape.push_back(getShape(tensor)[dim]);
  return createValue("transpose", getTensorType(tensor).clone(shape), tensor,
                     getInts("permutation", permutation));
}

Value hlo::Builder::concatenate(ValueRange tensors, int64_t dim) {
  if (tensors.size() == 1)
    return tensors.front();
  Ints shape(getShape(tensors.front()));
  for (Value tensor : tensors.drop_front())
    shape[dim] += getShape(tensor)[dim];
  return createValue("concatenate", getTensorType(tensors.front()).clone(shape),
                     tensors, getInt("dimension", dim));
}

Value hlo::Builder::slice(Value tensor, ArrayRef<int64_t> starts,
                          ArrayRef<int64_t> shape, ArrayRef<int64_t> strides) {
  if (getShape(tensor) == shape)
    return tensor;
  Ints steps(strides), limits;
  steps.resize(shape.size(), 1);
  for (auto [start, extent, step] : llvm::zip_equal(starts, shape, steps))
    limits.push_back(extent == 0 ? start : start + (extent - 1) * step + 1);
  return createValue("slice", getTensorType(tensor).clone(shape), tensor,
                     {getInts("start_indices", starts),
                      getInts("limit_indices", limits),
                      getInts("strides", steps)});
}

Value hlo::Builder::dynamicSlice(Value tensor, ArrayRef<Value> starts,
                                 ArrayRef<int64_t> shape) {
  if (getShape(tensor) == shape)
    return tensor;
  SmallVector<Value> operands = {tensor};
  for (Value start : starts)
    operands.push_back(start ? start : position(0));
  return createValue("dynamic_slice", getTensorType(tensor).clone(shape),
                     operands, getInts("slice_sizes", shape));
}

Value hlo::Builder::sliceAlong(Value tensor, int64_t dim, Value start,
                               int64_t extent) {
  Ints shape(getShape(tensor));
  SmallVector<Value> starts(shape.size());
  std::tie(starts[dim], shape[dim]) = std::pair(start, extent);
  return dynamicSlice(tensor, starts, shape);
}

Value hlo::Builder::pad(Value tensor, Value filling, ArrayRef<int64_t> low,
                        ArrayRef<int64_t> high, ArrayRef<int64_t> interior) {
  Ints shape(getShape(tensor)), gaps(interior);
  gaps.resize(shape.size());
  for (auto [extent, before, after, gap] :
       llvm::zip_equal(shape, low, high, gaps))
    extent += before + after + gap * std::max<int64_t>(extent - 1, 0);
  return createValue(
      "pad", getTensorType(tensor).clone(shape), {tensor, filling},
      {getInts("edge_padding_low", low), getInts("edge_padding_high", high),
       getInts("interior_padding", gaps)});
}

Value hlo::Builder::padAlong(Value tensor, int64_t dim, Value filling,
                             int64_t low, int64_t high, int64_t interior) {
  auto along = [&](int64_t value) {
    Ints values(getShape(tensor).size());
    values[dim] = value;
    return values;
  };
  return pad(tensor, filling, along(low), along(high), along(interior));
}

Value hlo::Builder::resize(Value tensor, ArrayRef<int64_t> shape) {
  Ints origin(shape.size()), added;
  for (auto [from, to] : llvm::zip_equal(getShape(tensor), shape))
    added.push_back(std::max<int64_t>(to - from, 0));
  if (added != origin)
    tensor = pad(tensor, zero(getElementTypeOrSelf(tensor)), origin, added);
  return slice(tensor, origin, shape);
}
