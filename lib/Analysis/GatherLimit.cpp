//===- GatherLimit.cpp - Refusing large gathers ---------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/GatherLimit.h"
#include "Analysis/Explanations.h"
#include "Analysis/OpCosts.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::mw;

LogicalResult mw::checkGatherLimit(Operation *root, uint64_t maxBytes) {
  bool isWithin = true;
  root->walk([&](AllGatherOp op) {
    MeshOp mesh = MeshOp::lookup(op, op.getMeshAttr());
    if (!getTraffic(op, mesh))
      return;
    RankedTensorType whole = op.getType();
    if (TransitionAttr moves = op.getTransitionAttr()) {
      if (getGroupSize(mesh.resolve(moves.getTarget()).getSplitAxes()) > 1)
        return;
      whole = whole.clone(moves.getShape());
    }
    if (getTensorBytes(whole) <= static_cast<double>(maxBytes))
      return;
    isWithin = false;
    InFlightDiagnostic error = emitError(op.getLoc())
                               << "a whole " << whole << " is gathered, whose "
                               << llvm::formatv("{0:f0}", getTensorBytes(whole))
                               << " bytes exceed the gather limit of "
                               << maxBytes;
    for (const std::string &text : explainCollective(op))
      error.attachNote() << "it " << text;
  });
  return success(isWithin);
}
