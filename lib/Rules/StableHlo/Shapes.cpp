//===- Shapes.cpp - Reshapes, broadcasts and constants --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/Tensors.h"
#include "Rules/StableHlo/Family.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::hlo;

namespace {
/// Deals out the factors of one side of a reshape, major first.
struct Cursor {
  Cursor(ArrayRef<int64_t> shape, DimRules &dims) : shape(shape), dims(dims) {
    advance();
  }

  void take(unsigned factor, int64_t size) {
    dims[next - 1].factors.push_back(factor);
    left /= size;
    taken *= size;
    advance();
  }

  /// Dimensions of size one get no factor.
  void advance() {
    while (left == 1 && next < shape.size())
      left = shape[next++];
  }

  ArrayRef<int64_t> shape;
  DimRules &dims;
  size_t next = 0;
  /// What has no factor yet of the current dimension, and what has of all.
  int64_t left = 1, taken = 1;
};
} // namespace

/// 6x4 to 4x6 is `[i * j, k] -> [i * l, m]`, where only `i`, of 2, can be
/// split.
static LogicalResult describeReshape(Operation *op, Description &rule) {
  if (getTensorType(op->getOperand(0)).getNumElements() !=
      getTensorType(op->getResult(0)).getNumElements())
    return failure();
  Cursor from(getShape(op->getOperand(0)), rule.getOperand(0));
  Cursor to(getShape(op->getResult(0)), rule.getResult());
  while (from.left > 1 || to.left > 1) {
    int64_t shared = from.taken == to.taken ? std::gcd(from.left, to.left) : 1;
    if (shared > 1) {
      unsigned factor = rule.addFactor(shared);
      from.take(factor, shared);
      to.take(factor, shared);
      continue;
    }
    Cursor &behind = from.taken < to.taken ? from : to;
    behind.take(rule.addFactor(behind.left, FactorKind::Unsplittable),
                behind.left);
  }
  rule.setLinear({0});
  rule.isView = true;
  return success();
}

static LogicalResult describeTranspose(Operation *op, Description &rule) {
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  std::optional<Ints> permutation = getEntries(op, "permutation", shape.size());
  if (!permutation || getShape(op->getOperand(0)).size() != shape.size() ||
      !areDimensions(*permutation, std::ssize(shape)))
    return failure();
  rule.getResult() = rule.addFactors(shape);
  for (auto [source, dim] : llvm::zip_equal(*permutation, rule.getResult()))
    rule.getOperand(0)[source] = dim;
  rule.setLinear({0});
  rule.isView = true;
  return success();
}

static LogicalResult describeBroadcast(Operation *op, Description &rule) {
  ArrayRef<int64_t> source = getShape(op->getOperand(0));
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  std::optional<Ints> targets =
      is(op, "broadcast")
          ? llvm::to_vector<6>(llvm::seq(
                std::max<int64_t>(std::ssize(shape) - std::ssize(source), 0),
                std::ssize(shape)))
          : getEntries(op, "broadcast_dimensions", source.size());
  if (!targets || targets->size() != source.size() ||
      !areDimensions(*targets, std::ssize(shape)))
    return failure();
  rule.getResult() = rule.addFactors(shape);
  for (auto [dim, extent, target] :
       llvm::zip_equal(rule.getOperand(0), source, *targets))
    if (extent != 1 || shape[target] == 1)
      dim = rule.getResult()[target];
  rule.setLinear({0});
  // Engines read a broadcast from its operand, and do not store it.
  rule.isView = true;
  return success();
}

static void localizeLeadingBroadcast(LocalOp &local) {
  local.op->setAttr("broadcast_sizes",
                    local.builder.getDenseI64ArrayAttr(
                        getShape(local.op->getResult(0))
                            .drop_back(getRank(local.op->getOperand(0)))));
}

static LogicalResult describeReverse(Operation *op, Description &rule) {
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  for (int64_t dim :
       getOtherDims(getIntegers(op, "dimensions"), std::ssize(shape)))
    rule.shareDim(dim, shape[dim]);
  rule.setLinear({0});
  rule.isView = true;
  return success();
}

static LogicalResult describeIota(Operation *op, Description &rule) {
  rule.getResult() = rule.addFactors(getShape(op->getResult(0)));
  rule.fuses = true;
  return success(
      getDimension(op, "iota_dimension", op->getResult(0)).has_value());
}

static void localizeIota(LocalOp &local) {
  Value &result = local.results.front();
  int64_t dim = getIntegers(local.op, "iota_dimension").front();
  if (local.isSplit(local.getResultDim(dim)))
    result = local.builder.convert(
        local.builder.iota(getShape(result), dim,
                           local.buildOffset(local.getResultDim(dim))),
        getElementTypeOrSelf(result));
}

/// Only a splat is made in parts; others are sliced afterwards.
static LogicalResult describeConstant(Operation *op, Description &rule) {
  auto value = op->getAttrOfType<ElementsAttr>("value");
  if (isa_and_nonnull<SplatElementsAttr>(value))
    rule.getResult() = rule.addFactors(getShape(op->getResult(0)));
  rule.fuses = true;
  return success(value && value.getShapedType().getShape() ==
                              getShape(op->getResult(0)));
}

static void localizeConstant(LocalOp &local) {
  auto splat = local.op->getAttrOfType<SplatElementsAttr>("value");
  Value &result = local.results.front();
  result = local.builder.constant(
      splat.resizeSplat(splat.getType().clone(getShape(result))));
}

void hlo::addShapes(OpKinds &kinds) {
  kinds["stablehlo.broadcast"] = {describeBroadcast, localizeLeadingBroadcast};
  kinds["stablehlo.broadcast_in_dim"] = {describeBroadcast};
  kinds["stablehlo.constant"] = {describeConstant, localizeConstant,
                                 /*minOperands=*/0};
  kinds["stablehlo.iota"] = {describeIota, localizeIota, /*minOperands=*/0};
  kinds["stablehlo.reshape"] = {describeReshape};
  kinds["stablehlo.reverse"] = {describeReverse};
  kinds["stablehlo.transpose"] = {describeTranspose};
}
