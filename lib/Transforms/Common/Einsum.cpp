//===- Einsum.cpp - Linalg ops over named loops ---------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Common/Einsum.h"
#include "Builders/Tensors.h"
#include "Dialect/Combiners.h"
#include "Gradients/Cotangents.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::mw;

Loops mw::getLoops(AffineMap map) {
  return llvm::map_to_vector<6>(
      llvm::seq(map.getNumResults()),
      [&](unsigned dim) { return map.getDimPosition(dim); });
}

FloatType mw::getAccumulatorType(Type type) {
  return type.getIntOrFloatBitWidth() > 32
             ? cast<FloatType>(type)
             : Float32Type::get(type.getContext());
}

static SmallVector<int64_t> findExtents(ArrayRef<Indexed> inputs,
                                        const Loops &loops) {
  return llvm::map_to_vector(loops, [&](unsigned loop) {
    return llvm::find_if(inputs,
                         [&](const Indexed &input) { return input.has(loop); })
        ->getExtent(loop);
  });
}

Value EinsumBuilder::fill(ArrayRef<int64_t> shape, TypedAttr element) {
  return buildFilled(builder, builder.getLoc(),
                     getAsIndexOpFoldResult(builder.getContext(), shape),
                     arith::ConstantOp::create(builder, element));
}

Indexed EinsumBuilder::update(const Indexed &target, ArrayRef<Indexed> inputs,
                              ElementFn body) {
  Indexed space{nullptr, target.loops};
  for (const Indexed &input : inputs)
    for (unsigned loop : input.loops)
      if (loop != Indexed::noLoop && !space.has(loop))
        space.loops.push_back(loop);
  SmallVector<utils::IteratorType> kinds(target.loops.size(),
                                         utils::IteratorType::parallel);
  kinds.resize(space.loops.size(), utils::IteratorType::reduction);

  auto getMap = [&](const Indexed &operand) {
    auto exprs = llvm::map_to_vector(operand.loops, [&](unsigned loop) {
      return loop == Indexed::noLoop
                 ? builder.getAffineConstantExpr(0)
                 : builder.getAffineDimExpr(space.getDim(loop));
    });
    return AffineMap::get(kinds.size(), 0, exprs, builder.getContext());
  };
  auto maps = llvm::map_to_vector(inputs, getMap);
  maps.push_back(getMap(target));
  auto op = linalg::GenericOp::create(
      builder, target.tensor.getType(),
      llvm::map_to_vector(inputs, [](const Indexed &in) { return in.tensor; }),
      target.tensor, maps, kinds,
      [&](OpBuilder &, Location, ValueRange elements) {
        linalg::YieldOp::create(builder, body(elements));
      });
  return {op.getResult(0), target.loops};
}

Indexed EinsumBuilder::map(ArrayRef<Indexed> inputs, const Loops &loops,
                           Type type, ElementFn body) {
  Value empty =
      tensor::EmptyOp::create(builder, findExtents(inputs, loops), type);
  return update({empty, loops}, inputs,
                [&](ValueRange in) { return body(in.drop_back()); });
}

Indexed EinsumBuilder::reduce(Combiner combiner, ArrayRef<Indexed> inputs,
                              const Loops &loops, Type type, ElementFn body) {
  Value start =
      fill(findExtents(inputs, loops), getNeutralElement(combiner, type));
  return update({start, loops}, inputs, [&](ValueRange in) {
    return buildCombine(builder, builder.getLoc(), combiner, in.back(),
                        body(in.drop_back()));
  });
}

Indexed EinsumBuilder::contract(const Indexed &lhs, const Indexed &rhs,
                                const Loops &loops, Type type) {
  return addProducts(
      {fillWithZeros(findExtents({lhs, rhs}, loops), type), loops}, lhs, rhs);
}

Indexed EinsumBuilder::addProducts(const Indexed &sum, const Indexed &lhs,
                                   const Indexed &rhs) {
  return update(sum, {lhs, rhs}, [&](ValueRange in) {
    Value first = convert(in[0], sum.getElementType());
    Value second = convert(in[1], sum.getElementType());
    return arith::AddFOp::create(builder, in[2],
                                 arith::MulFOp::create(builder, first, second));
  });
}

Indexed EinsumBuilder::copy(const Indexed &source, const Loops &loops,
                            ArrayRef<int64_t> shape) {
  if (source.loops == loops)
    return source;
  Value empty =
      tensor::EmptyOp::create(builder, shape, source.getElementType());
  return update({empty, loops}, source, [](ValueRange in) { return in[0]; });
}

Value EinsumBuilder::convert(Value value, Type type) {
  return buildElementCast(builder, builder.getLoc(), value, type);
}
