//===- Elementwise.cpp - Ops that map each element ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Rules/StableHlo/Family.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::hlo;

/// An operand may have rank 0, as the bounds of a clamp may.
static LogicalResult describeMap(Operation *op, Description &rule) {
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  for (auto [dim, extent] : llvm::enumerate(shape))
    rule.shareDim(dim, extent);
  rule.fuses = true;
  return success(llvm::all_of(op->getOperands(), [&](Value operand) {
    return getRank(operand) == 0 || getShape(operand) == shape;
  }));
}

static LogicalResult describeSum(Operation *op, Description &rule) {
  rule.setLinear(llvm::to_vector(llvm::seq<int64_t>(op->getNumOperands())));
  return describeMap(op, rule);
}

static bool isFiniteConstant(Value tensor) {
  auto splat = dyn_cast_or_null<FloatAttr>(getSplat(tensor));
  return splat && splat.getValue().isFiniteNonZero();
}

static LogicalResult describeScaling(Operation *op, Description &rule) {
  if (isFiniteConstant(op->getOperand(1)))
    rule.setLinear({0});
  else if (is(op, "multiply") && isFiniteConstant(op->getOperand(0)))
    rule.setLinear({1});
  return describeMap(op, rule);
}

static LogicalResult describeConversion(Operation *op, Description &rule) {
  auto from = dyn_cast<FloatType>(getElementTypeOrSelf(op->getOperand(0)));
  auto to = dyn_cast<FloatType>(getElementTypeOrSelf(op->getResult(0)));
  if (from && to && from.getWidth() < to.getWidth())
    rule.setLinear({0});
  return describeMap(op, rule);
}

/// Between types of different widths, one side has a further dimension.
static LogicalResult describeBitcast(Operation *op, Description &rule) {
  for (auto [dim, extents] : llvm::enumerate(
           llvm::zip(getShape(op->getOperand(0)), getShape(op->getResult(0)))))
    rule.shareDim(dim, std::get<0>(extents));
  rule.fuses = true;
  return success();
}

void hlo::addElementwise(OpKinds &kinds) {
  auto addMaps = [&](StringRef dialect, StringRef names) {
    for (StringRef name : llvm::split(names, ' '))
      kinds[(dialect + name).str()] = {describeMap};
  };
  addMaps("stablehlo.",
          "abs and atan2 cbrt ceil clamp compare complex cosine "
          "count_leading_zeros exponential exponential_minus_one floor imag "
          "is_finite log log_plus_one logistic maximum minimum not or popcnt "
          "power real reduce_precision remainder round_nearest_afz "
          "round_nearest_even rsqrt select shift_left shift_right_arithmetic "
          "shift_right_logical sign sine sqrt tan tanh uniform_dequantize "
          "uniform_quantize xor");
  addMaps("chlo.",
          "acos acosh asin asinh atan atanh bessel_i1e conj cosh digamma erf "
          "erf_inv erfc is_inf is_neg_inf is_pos_inf lgamma mulhi next_after "
          "polygamma sinh square tan zeta");
  kinds["stablehlo.map"] = {.describe = describeMap, .numRegions = 1};
  for (StringRef name : {"add", "negate", "subtract"})
    kinds[("stablehlo." + name).str()] = {describeSum};
  kinds["stablehlo.multiply"] = kinds["stablehlo.divide"] = {
      .describe = describeScaling, .minOperands = 2};
  kinds["stablehlo.convert"] = {describeConversion};
  kinds["stablehlo.bitcast_convert"] = {describeBitcast};
}
