//===- ForeignOp.cpp - Reading ops of unlinked dialects -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Import/Foreign/ForeignOp.h"
#include "Builders/Tensors.h"
#include "Dialect/Combiners.h"
#include "Dialect/Imported.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

InFlightDiagnostic mw::refuse(Operation *op) {
  return emitError(op->getLoc()) << "cannot import '" << op->getName() << "': ";
}

LogicalResult mw::refuseMalformed(Operation *op) {
  return refuse(op) << "its operands, results, regions and attributes do not "
                       "fit one another";
}

//===----------------------------------------------------------------------===//
// Attributes
//===----------------------------------------------------------------------===//

std::string mw::getText(Attribute attr) {
  std::string text;
  if (attr)
    llvm::raw_string_ostream(text) << attr;
  return text;
}

SmallVector<int64_t> mw::getIntegers(Operation *op, StringRef name) {
  Attribute attr = op->getAttr(name);
  if (auto integer = dyn_cast_or_null<IntegerAttr>(attr))
    return {integer.getValue().trySExtValue().value_or(-1)};
  if (auto array = dyn_cast_or_null<DenseI64ArrayAttr>(attr))
    return llvm::to_vector(array.asArrayRef());
  if (auto dense = dyn_cast_or_null<DenseIntElementsAttr>(attr))
    return llvm::map_to_vector(dense, [](const APInt &value) {
      return value.trySExtValue().value_or(-1);
    });
  return {};
}

SmallVector<int64_t> mw::getIntegers(Operation *op, StringRef name,
                                     StringRef field) {
  std::string text = getText(op->getAttr(name));
  StringRef rest = StringRef(text).split(field).second.ltrim(" =");
  bool isList = rest.consume_front("[");
  SmallVector<int64_t> values;
  for (int64_t value = 0; !rest.consumeInteger(10, value);
       rest = rest.ltrim(", ")) {
    values.push_back(value);
    if (!isList)
      break;
  }
  return values;
}

std::optional<unsigned> mw::getDimension(Operation *op, StringRef name,
                                         Value tensor) {
  SmallVector<int64_t> dims = getIntegers(op, name);
  if (dims.size() != 1 || !areDimensions(dims, getTensorType(tensor).getRank()))
    return std::nullopt;
  return dims.front();
}

bool mw::areDimensions(ArrayRef<int64_t> dims, int64_t rank) {
  return std::ssize(getOtherDims(dims, rank)) + std::ssize(dims) == rank;
}

SmallVector<int64_t> mw::getOtherDims(ArrayRef<int64_t> dims, int64_t rank) {
  return llvm::filter_to_vector(llvm::seq(rank), [&](int64_t dim) {
    return !llvm::is_contained(dims, dim);
  });
}

//===----------------------------------------------------------------------===//
// Regions on scalars
//===----------------------------------------------------------------------===//

static bool hasOneElement(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return !tensor || (tensor.hasStaticShape() && tensor.getNumElements() == 1);
}

/// The scalar for `value`, which may be a tensor from above.
static Value getScalar(OpBuilder &builder, Value value, IRMapping &scalars) {
  Value mapped = scalars.lookupOrDefault(value);
  auto type = dyn_cast<RankedTensorType>(mapped.getType());
  if (!type)
    return mapped;
  if (Attribute splat = getSplatValue(value))
    if (Value constant = arith::ConstantOp::materialize(
            builder, splat, type.getElementType(), value.getLoc()))
      return constant;
  SmallVector<Value> origin;
  if (type.getRank() > 0)
    origin.assign(type.getRank(), buildIndex(builder, value.getLoc(), 0));
  return tensor::ExtractOp::create(builder, value.getLoc(), mapped, origin);
}

/// Repeats the ops of `block` on scalars, or returns false.
static bool cloneOnScalars(OpBuilder &builder, Block &block,
                           IRMapping &scalars) {
  for (Operation &op : getComputingOps(block)) {
    if (isForeignName(op.getName().getStringRef()) ||
        !llvm::all_of(op.getOperandTypes(), hasOneElement) ||
        !llvm::all_of(op.getResultTypes(), hasOneElement))
      return false;
    auto structured = dyn_cast<linalg::LinalgOp>(op);
    if (structured && !structured.hasIndexSemantics()) {
      Block &body = *structured.getBlock();
      for (auto [argument, operand] :
           llvm::zip(body.getArguments(), op.getOperands()))
        if (!argument.use_empty())
          scalars.map(argument, getScalar(builder, operand, scalars));
      if (!cloneOnScalars(builder, body, scalars))
        return false;
      for (auto [result, yielded] :
           llvm::zip(op.getResults(), body.getTerminator()->getOperands()))
        scalars.map(result, scalars.lookupOrDefault(yielded));
    } else if (isa<tensor::ExtractOp, tensor::FromElementsOp,
                   tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op)) {
      scalars.map(op.getResult(0),
                  getScalar(builder, op.getOperand(0), scalars));
    } else if (isa<tensor::EmptyOp, arith::ConstantOp>(op) ||
               (llvm::none_of(op.getOperandTypes(),
                              llvm::IsaPred<TensorType>) &&
                llvm::none_of(op.getResultTypes(),
                              llvm::IsaPred<TensorType>))) {
      builder.clone(op, scalars);
    } else {
      return false;
    }
  }
  return true;
}

LogicalResult mw::scalarize(Region &region, TypeRange arguments, Type result) {
  Operation *op = region.getParentOp();
  Block &source = region.front();
  Operation &terminator = source.back();
  auto holds = [](Type type, Type scalar) {
    return hasOneElement(type) && getElementTypeOrSelf(type) == scalar;
  };
  if (!llvm::equal(source.getArgumentTypes(), arguments, holds) ||
      terminator.getNumOperands() != 1 ||
      !holds(terminator.getOperand(0).getType(), result))
    return refuseMalformed(op);

  OpBuilder builder(op->getContext());
  Block *target = builder.createBlock(
      &region, region.end(), arguments,
      SmallVector<Location>(arguments.size(), op->getLoc()));
  IRMapping scalars;
  scalars.map(source.getArguments(), target->getArguments());
  if (!cloneOnScalars(builder, source, scalars))
    return refuse(op) << "its region must compute on single elements";
  terminator.setOperand(0,
                        getScalar(builder, terminator.getOperand(0), scalars));
  terminator.moveBefore(target, target->end());
  source.erase();
  for (Operation &nested : llvm::make_early_inc_range(llvm::reverse(*target)))
    if (&nested != &terminator && isOpTriviallyDead(&nested))
      nested.erase();
  return success();
}

Value mw::buildScalarCall(OpBuilder &builder, Region &region,
                          ValueRange arguments) {
  IRMapping mapping;
  mapping.map(region.getArguments(), arguments);
  for (Operation &op : getComputingOps(region.front()))
    builder.clone(op, mapping);
  return mapping.lookupOrDefault(region.front().back().getOperand(0));
}

std::optional<Combiner> mw::matchCombiner(Region &region) {
  Operation *op = region.front().back().getOperand(0).getDefiningOp();
  if (!op || op->getNumOperands() != 2 ||
      !llvm::all_of(region.getArguments(), [&](Value argument) {
        return llvm::is_contained(op->getOperands(), argument);
      }))
    return std::nullopt;
  return matchCombiner(op);
}

std::optional<int64_t> mw::getSplatInteger(Value tensor) {
  auto integer = dyn_cast_or_null<IntegerAttr>(getSplatValue(tensor));
  return integer ? integer.getValue().trySExtValue() : std::nullopt;
}

std::optional<ScalarStep> mw::matchScalarStep(Value tensor) {
  auto generic = tensor.getDefiningOp<linalg::GenericOp>();
  if (!generic || generic.getNumLoops() != 0 || generic.getNumResults() != 1)
    return std::nullopt;
  auto getOuter = [&](Value scalar) {
    auto argument = dyn_cast<BlockArgument>(scalar);
    return argument && argument.getOwner() == generic.getBody()
               ? generic->getOperand(argument.getArgNumber())
               : scalar;
  };
  Operation *op = generic.getBody()->back().getOperand(0).getDefiningOp();
  if (!op || op->getNumOperands() != 2)
    return std::nullopt;
  std::optional<int64_t> constant =
      getSplatInteger(getOuter(op->getOperand(1)));
  if (!constant)
    return std::nullopt;
  return ScalarStep{op, getOuter(op->getOperand(0)), *constant};
}

Value mw::buildIndexTensor(OpBuilder &builder, Location loc, Value index,
                           Type type) {
  Value scalar = builder.createOrFold<arith::IndexCastOp>(
      loc, getElementTypeOrSelf(type), index);
  return tensor::FromElementsOp::create(builder, loc, type, scalar);
}

Value mw::buildByPosition(OpBuilder &builder, Location loc,
                          ArrayRef<int64_t> shape, Type elementType,
                          function_ref<Value(OpBuilder &, ValueRange)> body) {
  return buildMap(
      builder, loc, getAsIndexOpFoldResult(builder.getContext(), shape),
      elementType, {}, [&](OpBuilder &nested, ValueRange) {
        SmallVector<Value> position;
        for (size_t dim = 0; dim < shape.size(); ++dim)
          position.push_back(linalg::IndexOp::create(nested, loc, dim));
        return body(nested, position);
      });
}
