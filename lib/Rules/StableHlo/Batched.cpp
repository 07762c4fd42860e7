//===- Batched.cpp - Sorts, transforms, solvers and random bits -----------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each of these needs some dimensions whole, and is a batch along the others.
//
//===----------------------------------------------------------------------===//

#include "Rules/StableHlo/Family.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::hlo;

static LogicalResult describeSort(Operation *op, Description &rule) {
  ArrayRef<int64_t> shape = getShape(op->getOperand(0));
  std::optional<Ints> given = getEntries(op, "dimension", 1, /*absent=*/-1);
  if (!given)
    return failure();
  int64_t sorted = given->front() + (given->front() < 0 ? shape.size() : 0);
  for (int64_t dim : getOtherDims(sorted, std::ssize(shape)))
    rule.shareDim(dim, shape[dim]);
  return success(areDimensions(sorted, std::ssize(shape)));
}

static LogicalResult describeBatch(Operation *op, Description &rule,
                                   size_t numWhole) {
  ArrayRef<int64_t> shape = getShape(op->getOperand(0));
  if (shape.size() < numWhole)
    return failure();
  for (auto [dim, extent] : llvm::enumerate(shape.drop_back(numWhole)))
    rule.shareDim(dim, extent);
  return success();
}

static LogicalResult describeTopK(Operation *op, Description &rule) {
  return describeBatch(op, rule, 1);
}

static LogicalResult describeSolver(Operation *op, Description &rule) {
  return describeBatch(op, rule, 2);
}

static LogicalResult describeFft(Operation *op, Description &rule) {
  return describeBatch(op, rule, getIntegers(op, "fft_length").size());
}

/// Which bits land where is the engine's secret, so every device makes them all
/// and keeps its own. They are then the same on any mesh.
static LogicalResult describeRandomBits(Operation *, Description &) {
  return success();
}

void hlo::addBatched(OpKinds &kinds) {
  kinds["stablehlo.sort"] = {.describe = describeSort, .numRegions = 1};
  kinds["chlo.top_k"] = {describeTopK};
  kinds["stablehlo.cholesky"] =
      kinds["stablehlo.triangular_solve"] = {describeSolver};
  kinds["stablehlo.fft"] = {describeFft};
  kinds["stablehlo.rng_bit_generator"] = {describeRandomBits};
}
