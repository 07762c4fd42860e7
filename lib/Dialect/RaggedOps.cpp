//===- RaggedOps.cpp - Exchanges of run-time size -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Dialect/RaggedOps.h"
#include "Dialect/Verification.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

#define GET_OP_CLASSES
#include "meshwright/Dialect/RaggedOps.cpp.inc"

/// Checks that there is a block of rows and a count for each device.
template <typename OpT>
static LogicalResult verifyExchange(OpT op) {
  FailureOr<MeshOp> mesh =
      verifyGroup(op, op.getMeshAttr(), op.getAxes().getAxes());
  if (failed(mesh))
    return failure();
  if (cast<ShapedType>(op->getOperand(0).getType()).getRank() < 2)
    return op.emitOpError() << "needs a dimension of blocks and one of rows";
  int64_t size = getGroupSize(mesh->resolve(op.getAxes()));
  for (Type type : op->getOperandTypes())
    if (cast<ShapedType>(type).getDimSize(0) != size)
      return op.emitOpError()
             << "has a group of " << size
             << " devices, which is not the first extent of " << type;
  return success();
}

LogicalResult RaggedAllToAllOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyExchange(*this);
}

LogicalResult NcclRaggedAllToAllOp::verifySymbolUses(SymbolTableCollection &) {
  for (MemRefType type : {getSend().getType(), getRecv().getType()})
    if (!isContiguous(type))
      return emitOpError("needs contiguous buffers, not ") << type;
  return verifyExchange(*this);
}

LogicalResult RaggedWaitOp::verify() {
  auto exchange = getPending().getDefiningOp<RaggedAllToAllOp>();
  if (!exchange || !exchange->hasOneUse() ||
      exchange->getBlock() != (*this)->getBlock())
    return emitOpError(
        "must be the only user of a 'mw.ragged_all_to_all' in its block");
  if (exchange.getInput() != getSent())
    return emitOpError("must release what its exchange sent");
  return success();
}
