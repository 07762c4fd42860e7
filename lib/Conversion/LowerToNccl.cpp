//===- LowerToNccl.cpp - Collectives as calls to NCCL ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/NcclForms.h"
#include "Builders/Tensors.h"
#include "Conversion/DeviceState.h"
#include "Conversion/LowerStages.h"
#include "meshwright/Conversion/Passes.h"
#include "meshwright/Dialect/AsyncOps.h"
#include "meshwright/Dialect/RaggedOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::mw {
#define GEN_PASS_DEF_LOWERTONCCL
#include "meshwright/Conversion/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

/// The index along `axes` of the device numbered `number`, in a numbering where
/// neighbours along an axis are `getStride(axis)` apart.
static Value buildIndexAlong(OpBuilder &builder, Location loc, Value number,
                             AxisSpan axes,
                             function_ref<int64_t(const AxisRef &)> getStride) {
  Value index;
  for (const AxisRef &axis : axes) {
    Value size = buildIndex(builder, loc, axis.size);
    Value coordinate = number;
    if (int64_t stride = getStride(axis); stride != 1)
      coordinate = arith::DivUIOp::create(builder, loc, number,
                                          buildIndex(builder, loc, stride));
    coordinate = arith::RemUIOp::create(builder, loc, coordinate, size);
    index = index ? arith::AddIOp::create(
                        builder, loc,
                        arith::MulIOp::create(builder, loc, index, size),
                        coordinate)
                  : coordinate;
  }
  return index ? index : buildIndex(builder, loc, 0);
}

static Value buildOwnIndex(OpBuilder &builder, Location loc, DeviceState &state,
                           MeshOp mesh, AxisSpan axes) {
  return buildIndexAlong(
      builder, loc, state.getPosition(mesh), axes,
      [&](const AxisRef &axis) { return mesh.getMesh().getStride(axis); });
}

namespace {
/// Builds the calls for one collective, just before it.
class CollectiveLowering {
public:
  CollectiveLowering(NcclOpInterface op, NcclElement element,
                     DeviceState &state, RuntimeCalls &runtime)
      : op(op), element(element), state(state), runtime(runtime), builder(op),
        loc(op.getLoc()), mesh(MeshOp::lookup(op, op.getMeshAttr())),
        axes(mesh.resolve(op.getAxes())) {}

  /// Unless the op `isGrouped`, the calls end in a wait.
  void lower(bool isGrouped);

private:
  void lowerPermute(NcclPermuteOp permute, Value send, Value recv, Value type);
  void lowerRagged(NcclRaggedAllToAllOp exchange, Value send, Value recv,
                   Value type);

  /// The number of NCCL's elements in one of `parts` equal parts of `buffer`.
  Value buildCount(Value buffer, int64_t parts = 1);
  Value buildReduction(Combiner combiner) {
    return buildI32(builder, loc, getNcclReduction(combiner));
  }

  void callChecked(StringRef name, ValueRange arguments) {
    callNccl(builder, loc, runtime, name, arguments);
  }
  /// Calls an entry point that ends in a communicator and a stream.
  void enqueue(StringRef name, SmallVector<Value> arguments) {
    arguments.append({state.getCommunicator(getGroup(op)), state.getStream()});
    callChecked(name, arguments);
  }

  NcclOpInterface op;
  NcclElement element;
  DeviceState &state;
  RuntimeCalls &runtime;
  OpBuilder builder;
  Location loc;
  MeshOp mesh;
  AxisList axes;
};

struct LowerToNcclPass : mw::impl::LowerToNcclBase<LowerToNcclPass> {
  void runOnOperation() override;
};
} // namespace

Value CollectiveLowering::buildCount(Value buffer, int64_t parts) {
  auto type = cast<MemRefType>(buffer.getType());
  if (type.hasStaticShape())
    return buildI64(builder, loc,
                    type.getNumElements() / parts * element.count);
  Value count = buildIndex(builder, loc, element.count);
  for (OpFoldResult size : memref::getMixedSizes(builder, loc, buffer))
    count = builder.createOrFold<arith::MulIOp>(
        loc, count, getValueOrCreateConstantIndexOp(builder, loc, size));
  count = builder.createOrFold<arith::DivUIOp>(loc, count,
                                               buildIndex(builder, loc, parts));
  return arith::IndexCastOp::create(builder, loc, builder.getI64Type(), count);
}

void CollectiveLowering::lowerPermute(NcclPermuteOp permute, Value send,
                                      Value recv, Value type) {
  AxisList targetAxes = mesh.resolve(permute.getTargetAxes());
  int64_t size = getGroupSize(axes);
  int64_t shift = permute.getWrap()
                      ? permute.getShift() % size
                      : std::clamp(permute.getShift(), -size, size);
  Value groupSize = buildIndex(builder, loc, size);
  auto buildShifted = [&](AxisSpan along, int64_t by) -> Value {
    Value index = arith::AddIOp::create(
        builder, loc, buildOwnIndex(builder, loc, state, mesh, along),
        buildIndex(builder, loc, permute.getWrap() ? size + by : by));
    if (!permute.getWrap())
      return index;
    return arith::RemUIOp::create(builder, loc, index, groupSize);
  };
  Value target = buildShifted(axes, shift);
  Value source = buildShifted(targetAxes, -shift);
  // The communicator ranks along `axes`; `target` counts along the other list.
  Value targetRank = target;
  if (targetAxes != axes)
    targetRank =
        buildIndexAlong(builder, loc, target, axes, [&](const AxisRef &axis) {
          return getGroupSize(AxisSpan(std::next(llvm::find(targetAxes, axis)),
                                       targetAxes.end()));
        });

  Value count = buildCount(permute.getSend());
  auto transfer = [&](StringRef name, Value buffer, Value rank) {
    Value peer =
        arith::IndexCastOp::create(builder, loc, builder.getI32Type(), rank);
    enqueue(name, {buffer, count, type, peer});
  };
  // A negative index wraps round, so one unsigned comparison does.
  auto buildIfExists = [&](Value index, bool withElse) {
    Value exists = arith::CmpIOp::create(
        builder, loc, arith::CmpIPredicate::ult, index, groupSize);
    return scf::IfOp::create(builder, loc, exists, withElse);
  };

  callChecked("ncclGroupStart", {});
  if (permute.getWrap() || shift == 0) {
    transfer("ncclSend", send, targetRank);
    transfer("ncclRecv", recv, source);
  } else {
    scf::IfOp sends = buildIfExists(target, /*withElse=*/false);
    scf::IfOp receives = buildIfExists(source, /*withElse=*/true);
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(sends.thenYield());
    transfer("ncclSend", send, targetRank);
    builder.setInsertionPoint(receives.thenYield());
    transfer("ncclRecv", recv, source);
    builder.setInsertionPoint(receives.elseYield());
    Value zero =
        buildZero(builder, loc, permute.getRecv().getType().getElementType());
    linalg::FillOp::create(builder, loc, zero, permute.getRecv());
  }
  callChecked("ncclGroupEnd", {});
}

void CollectiveLowering::lowerRagged(NcclRaggedAllToAllOp exchange, Value send,
                                     Value recv, Value type) {
  ArrayRef<int64_t> shape = exchange.getSend().getType().getShape();
  int64_t rowSize = llvm::product_of(shape.drop_front(2));
  Type i64 = builder.getI64Type();
  auto transfer = [&](StringRef name, Value buffer, Value counts, Value peer) {
    Value rows = arith::ExtUIOp::create(
        builder, loc, i64, memref::LoadOp::create(builder, loc, counts, peer));
    Value fits = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::ule,
                                       rows, buildI64(builder, loc, shape[1]));
    cf::AssertOp::create(builder, loc, fits,
                         "a count of rows is negative or larger than a block");
    Value count = arith::MulIOp::create(
        builder, loc, rows, buildI64(builder, loc, rowSize * element.count));
    // To NCCL an empty message is a message. Both sides skip it.
    Value hasData =
        arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::ne, count,
                              buildI64(builder, loc, 0));
    auto branch = scf::IfOp::create(builder, loc, hasData);
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(branch.thenYield());
    Value block = arith::IndexCastOp::create(builder, loc, i64, peer);
    Value offset = arith::MulIOp::create(
        builder, loc, block,
        buildI64(builder, loc, shape[1] * rowSize * element.bytes));
    Value start =
        LLVM::GEPOp::create(builder, loc, buffer.getType(), builder.getI8Type(),
                            buffer, ValueRange(offset));
    enqueue(name, {start, count, type,
                   arith::IndexCastOp::create(builder, loc,
                                              builder.getI32Type(), peer)});
  };

  callChecked("ncclGroupStart", {});
  Value first = buildIndex(builder, loc, 0), step = buildIndex(builder, loc, 1);
  auto loop = scf::ForOp::create(builder, loc, first,
                                 buildIndex(builder, loc, shape[0]), step);
  builder.setInsertionPointToStart(loop.getBody());
  transfer("ncclSend", send, exchange.getSendCounts(), loop.getInductionVar());
  transfer("ncclRecv", recv, exchange.getRecvCounts(), loop.getInductionVar());
  builder.setInsertionPointAfter(loop);
  callChecked("ncclGroupEnd", {});
}

void CollectiveLowering::lower(bool isGrouped) {
  // Users know the op by the name that it had on tensors.
  StringRef name = op->getName().getStringRef().rsplit('.').second;
  runtime.call(
      builder, loc, "mwrtSetSite", Type(),
      runtime.getString(builder, loc,
                        "mw." + name + " at " + describeLocation(loc)));

  Value send = buildDataPointer(builder, loc, op.getSend(), element.bytes);
  Value recv = buildDataPointer(builder, loc, op.getRecv(), element.bytes);
  Value type = buildI32(builder, loc, element.type);
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](NcclAllReduceOp reduce) {
        enqueue("ncclAllReduce", {send, recv, buildCount(op.getSend()), type,
                                  buildReduction(reduce.getCombiner())});
      })
      .Case([&](NcclAllGatherOp) {
        enqueue("ncclAllGather", {send, recv, buildCount(op.getSend()), type});
      })
      .Case([&](NcclReduceScatterOp reduce) {
        enqueue("ncclReduceScatter",
                {send, recv, buildCount(op.getRecv()), type,
                 buildReduction(reduce.getCombiner())});
      })
      .Case([&](NcclAllToAllOp) {
        enqueue(
            "ncclAlltoAll",
            {send, recv, buildCount(op.getSend(), getGroupSize(axes)), type});
      })
      .Case([&](NcclBroadcastOp broadcast) {
        auto root = static_cast<int32_t>(broadcast.getRoot());
        enqueue("ncclBroadcast", {send, recv, buildCount(op.getSend()), type,
                                  buildI32(builder, loc, root)});
      })
      .Case([&](NcclPermuteOp permute) {
        lowerPermute(permute, send, recv, type);
      })
      .Case([&](NcclRaggedAllToAllOp exchange) {
        lowerRagged(exchange, send, recv, type);
      });
  if (!isGrouped)
    runtime.call(builder, loc, "mwrtWait", Type(), state.getStream());
}

/// Lowers the ops that begin, end and wait for a group.
static void lowerGroupOp(Operation *op, DeviceState &state,
                         RuntimeCalls &runtime) {
  OpBuilder builder(op);
  Location loc = op->getLoc();
  if (auto wait = dyn_cast<NcclWaitOp>(op)) {
    runtime.call(builder, loc, "mwrtWaitFor", Type(),
                 {state.getStream(), wait.getTicket()});
  } else if (auto end = dyn_cast<NcclGroupEndOp>(op)) {
    callNccl(builder, loc, runtime, "ncclGroupEnd");
    end.replaceAllUsesWith(runtime.call(builder, loc, "mwrtRecord",
                                        end.getType(), state.getStream()));
  } else {
    callNccl(builder, loc, runtime, "ncclGroupStart");
  }
  op->erase();
}

static LogicalResult lowerOp(Operation *op, DeviceState &state,
                             RuntimeCalls &runtime, bool &isInGroup) {
  if (isa<CollectiveOpInterface>(op))
    return op->emitOpError("is still on tensors; run mw-bufferize first");

  if (auto index = dyn_cast<AxisIndexOp>(op)) {
    OpBuilder builder(op);
    MeshOp mesh = MeshOp::lookup(op, index.getMeshAttr());
    index.replaceAllUsesWith(buildOwnIndex(builder, op->getLoc(), state, mesh,
                                           mesh.resolve(index.getAxes())));
    op->erase();
  } else if (isa<NcclGroupStartOp, NcclGroupEndOp, NcclWaitOp>(op)) {
    isInGroup = isa<NcclGroupStartOp>(op);
    lowerGroupOp(op, state, runtime);
  } else if (auto collective = dyn_cast<NcclOpInterface>(op)) {
    Type type = collective.getSend().getType().getElementType();
    std::optional<NcclElement> element =
        getNcclElement(type, getReducingCombiner(op));
    if (!element)
      return op->emitOpError("is not one that NCCL has for elements of type ")
             << type;
    CollectiveLowering(collective, *element, state, runtime).lower(isInGroup);
    op->erase();
  }
  return success();
}

void LowerToNcclPass::runOnOperation() {
  RuntimeCalls runtime(getOperation());
  MeshDescriptors meshes(runtime);
  for (auto &[function, groups] : findGroups(getOperation())) {
    DeviceState state(function, groups, runtime, meshes);
    if (failed(lowerStageOps(function, state, runtime)))
      return signalPassFailure();
    bool isInGroup = false;
    WalkResult result = function.walk([&](Operation *op) -> WalkResult {
      return lowerOp(op, state, runtime, isInGroup);
    });
    if (result.wasInterrupted() || failed(runtime.getStatus()))
      return signalPassFailure();
  }
}
