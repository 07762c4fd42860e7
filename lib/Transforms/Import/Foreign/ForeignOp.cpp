//===- ForeignOp.cpp - Reading ops of unlinked dialects -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Import/Foreign/ForeignOp.h"
#include "Builders/Scalars.h"
#include "Builders/StableHlo.h"
#include "Builders/Tensors.h"
#include "Dialect/Combiners.h"
#include "Dialect/Imported.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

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
  auto integer = dyn_cast_or_null<IntegerAttr>(hlo::getSplat(tensor));
  return integer ? integer.getValue().trySExtValue() : std::nullopt;
}

static std::optional<ScalarStep::Kind> classifyStep(Operation *op) {
  using Kind = ScalarStep::Kind;
  auto compare = dyn_cast<arith::CmpIOp>(op);
  bool isUnsigned = getElementTypeOrSelf(op->getOperand(0)).isUnsignedInteger();
  if (compare ? compare.getPredicate() == arith::CmpIPredicate::slt
              : hlo::is(op, "compare") && !isUnsigned &&
                    StringRef(getText(op->getAttr("comparison_direction")))
                        .contains("LT"))
    return Kind::Less;
  if (isa<arith::AddIOp>(op) || hlo::is(op, "add"))
    return Kind::Sum;
  if (isa<arith::DivUIOp>(op) || (isUnsigned && hlo::is(op, "divide")))
    return Kind::Quotient;
  if (isa<arith::RemUIOp>(op) || (isUnsigned && hlo::is(op, "remainder")))
    return Kind::Remainder;
  return std::nullopt;
}

/// The op is StableHLO's own, or the body of what that is lowered to.
std::optional<ScalarStep> mw::matchScalarStep(Value tensor) {
  auto generic = tensor.getDefiningOp<linalg::GenericOp>();
  auto type = dyn_cast<RankedTensorType>(tensor.getType());
  if (!type || type.getRank() != 0 ||
      (generic && (generic.getNumLoops() != 0 || generic.getNumResults() != 1)))
    return std::nullopt;
  auto getOuter = [&](Value scalar) {
    auto argument = dyn_cast<BlockArgument>(scalar);
    return generic && argument && argument.getOwner() == generic.getBody()
               ? generic->getOperand(argument.getArgNumber())
               : scalar;
  };
  Operation *op = (generic ? generic.getBody()->back().getOperand(0) : tensor)
                      .getDefiningOp();
  if (!op || op->getNumOperands() != 2)
    return std::nullopt;
  std::optional<int64_t> constant =
      getSplatInteger(getOuter(op->getOperand(1)));
  std::optional<ScalarStep::Kind> kind = classifyStep(op);
  if (!constant || !kind)
    return std::nullopt;
  return ScalarStep{*kind, getOuter(op->getOperand(0)), *constant};
}

Value mw::buildIndexTensor(OpBuilder &builder, Location loc, Value index,
                           Type type) {
  Type signless = getSignlessType(getElementTypeOrSelf(type));
  Value scalar = builder.createOrFold<arith::IndexCastOp>(loc, signless, index);
  Value tensor = tensor::FromElementsOp::create(
      builder, loc, cast<ShapedType>(type).clone(signless), scalar);
  return castSignedness(builder, loc, tensor, type);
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
