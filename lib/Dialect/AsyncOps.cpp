//===- AsyncOps.cpp - Collectives in flight -------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Dialect/AsyncOps.h"
#include "meshwright/Dialect/RaggedOps.h"
#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace mlir::mw;

#define GET_OP_CLASSES
#include "meshwright/Dialect/AsyncOps.cpp.inc"

/// Checks that only one `WaitT`, in the block of `start`, takes its results.
template <typename WaitT>
static LogicalResult verifyWaitedOnce(Operation *start) {
  auto fail = [&](const Twine &message, Operation *user, StringRef note) {
    InFlightDiagnostic error = start->emitOpError(message);
    error.attachNote(user->getLoc()) << note;
    return error;
  };
  Operation *wait = nullptr;
  for (Operation *user : start->getUsers()) {
    if (!isa<WaitT>(user))
      return fail("has a result that is used while in flight", user,
                  "used here");
    if (user->getBlock() != start->getBlock())
      return fail("must be waited for in its own block", user, "waited here");
    if (wait && wait != user)
      return fail("is waited for twice", user, "waited here");
    wait = user;
  }
  if (!wait)
    return start->emitOpError("is never waited for");
  return success();
}

//===----------------------------------------------------------------------===//
// On tensors
//===----------------------------------------------------------------------===//

WaitOp StartOp::getWait() { return cast<WaitOp>(*(*this)->user_begin()); }

LogicalResult StartOp::verify() { return verifyWaitedOnce<WaitOp>(*this); }

LogicalResult StartOp::verifyRegions() {
  Block &body = getBody().front();
  if (!llvm::equal(body.getArgumentTypes(), getInputs().getTypes()))
    return emitOpError("must have a block argument of each operand's type");
  SmallVector<Value> inputs, counts, outputs;
  for (Operation &op : getCollectives()) {
    if (!isa<AllReduceOp, AllGatherOp, ReduceScatterOp, AllToAllOp, PermuteOp,
             BroadcastOp, RaggedAllToAllOp>(op))
      return op.emitOpError("is not a collective that mw.start can launch");
    inputs.push_back(op.getOperand(0));
    llvm::append_range(counts, op.getOperands().drop_front());
    outputs.push_back(op.getResult(0));
  }
  inputs.append(counts);
  if (!llvm::equal(inputs, body.getArguments()))
    return emitOpError("must have one collective on each block argument, in "
                       "order; none can read another's result");
  auto end = dyn_cast<InFlightOp>(body.back());
  if (!end || !llvm::equal(end.getValues(), outputs) ||
      !llvm::equal(end.getValues().getTypes(), getResultTypes()))
    return emitOpError("must have the results of its collectives, in order");
  return success();
}

LogicalResult WaitOp::verify() {
  StartOp start = getPending().empty()
                      ? StartOp()
                      : getPending().front().getDefiningOp<StartOp>();
  if (!start || !llvm::equal(getPending(), start.getPending()))
    return emitOpError("must take all results of one mw.start, in order");
  if (!llvm::equal(getSent(), start.getSent()))
    return emitOpError("must release the operands of its mw.start, in order");
  return success();
}

//===----------------------------------------------------------------------===//
// On buffers
//===----------------------------------------------------------------------===//

/// The nearest op before `op` that is not a collective, or null.
static Operation *skipCollectivesBefore(Operation *op) {
  do
    op = op->getPrevNode();
  while (isa_and_nonnull<NcclOpInterface>(op));
  return op;
}

LogicalResult NcclGroupStartOp::verify() {
  Operation *next = (*this)->getNextNode();
  while (isa_and_nonnull<NcclOpInterface>(next))
    next = next->getNextNode();
  if (!isa_and_nonnull<NcclGroupEndOp>(next))
    return emitOpError(
        "must be followed by collectives only, and then mw.nccl.group_end");
  return success();
}

LogicalResult NcclGroupEndOp::verify() {
  if (!isa_and_nonnull<NcclGroupStartOp>(skipCollectivesBefore(*this)))
    return emitOpError("has no mw.nccl.group_start");
  return verifyWaitedOnce<NcclWaitOp>(*this);
}

LogicalResult NcclWaitOp::verify() {
  auto end = getTicket().getDefiningOp<NcclGroupEndOp>();
  if (!end)
    return emitOpError("must take the result of a mw.nccl.group_end");
  llvm::SmallDenseSet<Value, 8> released(llvm::from_range, getBuffers());
  for (Operation *op = end->getPrevNode(); isa_and_nonnull<NcclOpInterface>(op);
       op = op->getPrevNode())
    if (!llvm::all_of(op->getOperands(),
                      [&](Value buffer) { return released.contains(buffer); }))
      return emitOpError("must release every buffer of its group");
  return success();
}
