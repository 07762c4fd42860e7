//===- GradientInterface.cpp - Reverse mode -------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Dialect/GradientInterface.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::mw;

#include "meshwright/Dialect/GradientInterface.cpp.inc"

void DependencyGraph::addOpaque(Operation *op) {
  auto addUse = [&](OpOperand *use) {
    for (Value result : op->getResults())
      addEdge(use->get(), result);
  };
  for (OpOperand &use : op->getOpOperands())
    addUse(&use);
  visitUsedValuesDefinedAbove(op->getRegions(), addUse);
}
