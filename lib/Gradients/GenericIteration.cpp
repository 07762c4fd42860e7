//===- GenericIteration.cpp - Backward linalg.generic ops -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/StructuredOps.h"
#include "Builders/Tensors.h"
#include "Dialect/Combiners.h"
#include "Gradients/Cotangents.h"
#include "Gradients/Iteration.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

/// The dimension that `map` indexes by `loop` alone, if there is one.
static std::optional<unsigned> findDim(AffineMap map, unsigned loop) {
  return map.getResultPosition(getAffineDimExpr(loop, map.getContext()));
}

GenericIteration::GenericIteration(ReverseSweep &outer, linalg::LinalgOp op,
                                   Value seed, ArrayRef<LoopSlice> slices)
    : Iteration(outer, op), slices(slices) {
  OpBuilder builder(op.getContext());
  builder.createBlock(&body);
  start(builder, seed);
}

Value GenericIteration::readElement(OpBuilder &, Value tensor, AffineMap map) {
  for (auto [input, inputMap, element] :
       llvm::zip_equal(inputs, maps, body.getArguments()))
    if (input == tensor && inputMap == map)
      return element;
  inputs.push_back(tensor);
  maps.push_back(map);
  return body.addArgument(getElementTypeOrSelf(tensor), op.getLoc());
}

Value GenericIteration::getIndex(OpBuilder &builder, unsigned loop) {
  for (const LoopSlice &slice : slices)
    if (slice.loop == loop && slice.begin != 0)
      return buildGlobalIndex(builder, op.getLoc(), loop,
                              buildIndex(builder, op.getLoc(), slice.begin));
  return linalg::IndexOp::create(builder, op.getLoc(), loop);
}

//===----------------------------------------------------------------------===//
// Padding
//===----------------------------------------------------------------------===//

bool GenericIteration::needsMask(unsigned loop, AffineMap map) const {
  return masksAllLoops || !findDim(map, loop);
}

/// Zeroes the padding of both inputs of a contraction, which keeps it one.
/// Fails unless both have all `loops` as dimensions.
bool GenericIteration::maskInputs(ArrayRef<PaddedDim> loops) {
  if (inputs.size() != 2 || !isSumOfProducts(op))
    return false;
  std::array<SmallVector<PaddedDim>, 2> dims;
  for (auto [map, inputDims] : llvm::zip_equal(maps, dims)) {
    for (const PaddedDim &loop : loops) {
      std::optional<unsigned> dim = findDim(map, loop.dim);
      if (!dim)
        return false;
      inputDims.push_back({*dim, loop.offset, loop.extent});
    }
  }
  OpBuilder &builder = outer.getBuilder();
  for (auto [input, inputDims] : llvm::zip_equal(inputs, dims)) {
    Value zero = buildZero(builder, op.getLoc(), getElementTypeOrSelf(input));
    input = maskPadding(builder, op.getLoc(), input, inputDims, zero);
  }
  return true;
}

Value GenericIteration::mask(Value scalar, AffineMap map, Combiner combiner) {
  SmallVector<PaddedDim> loops =
      buildPaddedLoops(outer.getBuilder(), op,
                       [&](unsigned loop) { return needsMask(loop, map); });
  if (loops.empty() || maskInputs(loops))
    return scalar;
  OpBuilder &builder = sweep->getBuilder();
  Location loc = op.getLoc();
  Value isValid = buildIsValid(builder, loc, loops);
  return arith::SelectOp::create(
      builder, loc, isValid, scalar,
      buildNeutralElement(builder, loc, combiner, scalar.getType()));
}

//===----------------------------------------------------------------------===//
// The op
//===----------------------------------------------------------------------===//

void GenericIteration::sliceInputs() {
  OpBuilder &builder = outer.getBuilder();
  for (auto [input, map] : llvm::zip_equal(inputs, maps))
    for (const LoopSlice &slice : slices)
      if (std::optional<unsigned> dim = findDim(map, slice.loop))
        input =
            buildSliceAlong(builder, op.getLoc(), input, *dim,
                            builder.getIndexAttr(slice.begin), slice.extent);
}

/// Adds an unread input that gives an extent to the loops which no operand has.
void GenericIteration::addMissingLoops(AffineMap map) {
  SmallVector<unsigned> loops;
  SmallVector<OpFoldResult> extents;
  for (unsigned loop = 0; loop < op.getNumLoops(); ++loop) {
    auto hasLoop = [&](AffineMap other) { return findDim(other, loop); };
    if (hasLoop(map) || llvm::any_of(maps, hasLoop))
      continue;
    loops.push_back(loop);
    extents.push_back(getLoopExtent(outer, op, loop));
  }
  if (loops.empty())
    return;
  OpBuilder &builder = outer.getBuilder();
  Value shape = tensor::EmptyOp::create(builder, op.getLoc(), extents,
                                        builder.getI8Type());
  readElement(builder, shape,
              AffineMap::getMultiDimMapWithTargets(op.getNumLoops(), loops,
                                                   op.getContext()));
}

Value GenericIteration::create(Value init, AffineMap map,
                               function_ref<Value(Value)> update) {
  Location loc = op.getLoc();
  addMissingLoops(map);
  sliceInputs();
  Value old = body.addArgument(getElementTypeOrSelf(init), loc);
  linalg::YieldOp::create(sweep->getBuilder(), loc, update(old));

  SmallVector<unsigned> revisiting = getRevisitingLoops(op, map);
  auto iterators =
      llvm::map_to_vector(llvm::seq(op.getNumLoops()), [&](unsigned loop) {
        return llvm::is_contained(revisiting, loop)
                   ? utils::IteratorType::reduction
                   : utils::IteratorType::parallel;
      });
  maps.push_back(map);
  auto generic = linalg::GenericOp::create(
      outer.getBuilder(), loc, init.getType(), inputs, init, maps, iterators);
  generic.getRegion().takeBody(body);
  if (Attribute extents = op->getAttr(MWDialect::validExtentsAttrName))
    generic->setAttr(MWDialect::validExtentsAttrName, extents);
  return generic.getResult(0);
}

Value GenericIteration::store(Value scalar, Value init, AffineMap map) {
  scalar = mask(scalar, map, Combiner::Sum);
  return create(init, map, [&](Value) { return scalar; });
}

Value GenericIteration::reduce(Value scalar, Value init, AffineMap map,
                               Combiner combiner) {
  // A term that was computed in a wider type joins the sum unrounded.
  auto rounding = scalar.getDefiningOp<arith::TruncFOp>();
  Value term = mask(rounding ? rounding.getIn() : scalar, map, combiner);
  return create(init, map, [&](Value old) -> Value {
    OpBuilder &builder = sweep->getBuilder();
    Location loc = op.getLoc();
    Value wide = buildElementCast(builder, loc, old, term.getType());
    return buildElementCast(builder, loc,
                            buildCombine(builder, loc, combiner, wide, term),
                            old.getType());
  });
}

Value GenericIteration::add(Value scalar, Value sum,
                            ArrayRef<OpFoldResult> sizes, AffineMap map) {
  OpBuilder &builder = outer.getBuilder();
  Location loc = op.getLoc();
  auto type = RankedTensorType::get(decomposeMixedValues(sizes).first,
                                    scalar.getType());
  bool isBijective =
      getRevisitingLoops(op, map).empty() && isSurjective(map, type.getShape());
  bool isMasked = llvm::any_of(getValidExtents(op), [&](ValidExtentAttr valid) {
    return needsMask(valid.getLoop(), map);
  });

  auto element = dyn_cast<BlockArgument>(scalar);
  if (isBijective && !isMasked && slices.empty() && element &&
      element.getOwner() == &body.front() &&
      maps[element.getArgNumber()] == map &&
      inputs[element.getArgNumber()].getType() == type)
    return buildSum(builder, loc, sum, inputs[element.getArgNumber()]);
  if (isBijective && !sum)
    return store(scalar,
                 tensor::EmptyOp::create(builder, loc, sizes, scalar.getType()),
                 map);
  if (!sum)
    sum = buildFilled(builder, loc, sizes,
                      buildZero(builder, loc, scalar.getType()));
  return reduce(scalar, sum, map, Combiner::Sum);
}
