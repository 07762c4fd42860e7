//===- NcclOps.cpp - Collectives on buffers -------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Verification.h"

using namespace mlir;
using namespace mlir::mw;

bool mw::isContiguous(MemRefType type) {
  return type.getLayout().isIdentity() ||
         (type.isStrided() && type.areTrailingDimsContiguous(type.getRank()));
}

/// Checks what all the ops share, and returns the size of the group.
static FailureOr<int64_t> verifyGroupAndBuffers(NcclOpInterface op) {
  FailureOr<MeshOp> mesh =
      verifyGroup(op, op.getMeshAttr(), op.getAxes().getAxes());
  if (failed(mesh))
    return failure();
  int64_t size = getGroupSize(mesh->resolve(op.getAxes()));

  MemRefType send = op.getSend().getType(), recv = op.getRecv().getType();
  for (MemRefType type : {send, recv})
    if (!isContiguous(type))
      return op.emitOpError() << "needs contiguous buffers, not " << type;
  if (!send.hasStaticShape() || !recv.hasStaticShape())
    return size;
  int64_t sent = send.getNumElements(), received = recv.getNumElements();
  if ((isa<NcclAllGatherOp>(op) ? sent * size : sent) !=
          (isa<NcclReduceScatterOp>(op) ? received * size : received) ||
      (isa<NcclAllToAllOp>(op) && sent % size != 0))
    return op.emitOpError() << "cannot turn " << sent << " elements into "
                            << received << " in a group of " << size;
  return size;
}

LogicalResult NcclAllReduceOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyGroupAndBuffers(*this);
}

LogicalResult NcclAllGatherOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyGroupAndBuffers(*this);
}

LogicalResult NcclReduceScatterOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyGroupAndBuffers(*this);
}

LogicalResult NcclAllToAllOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyGroupAndBuffers(*this);
}

LogicalResult NcclBroadcastOp::verifySymbolUses(SymbolTableCollection &) {
  FailureOr<int64_t> size = verifyGroupAndBuffers(*this);
  if (succeeded(size) && getRoot() >= static_cast<uint64_t>(*size))
    return emitOpError("has root ")
           << static_cast<int64_t>(getRoot()) << ", but the group has " << *size
           << " devices";
  return size;
}

LogicalResult NcclPermuteOp::verifySymbolUses(SymbolTableCollection &) {
  if (!std::ranges::is_permutation(getAxes().getAxes(),
                                   getTargetAxes().getAxes()))
    return emitOpError("must name the same axes in both of its lists");
  return verifyGroupAndBuffers(*this);
}
