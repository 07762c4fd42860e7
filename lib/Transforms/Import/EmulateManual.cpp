//===- EmulateManual.cpp - Manual regions on one device -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Variance.h"
#include "Builders/Scalars.h"
#include "Builders/Tensors.h"
#include "Dialect/Combiners.h"
#include "Transforms/Common/Functions.h"
#include "Transforms/Common/ManualRegions.h"
#include "Transforms/Import/Prepare/Prepare.h"
#include "meshwright/Dialect/RaggedOps.h"
#include "meshwright/Transforms/Layouts.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::mw {
#define GEN_PASS_DEF_EMULATEMANUAL
#include "meshwright/Transforms/Import/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

namespace {
/// The values of all devices along `axes`, which are of `type`. With no axes,
/// `rows` is the one value that they share.
struct Stack {
  Type type;
  AxisList axes;
  Value rows = nullptr;
};

/// A device is an index value that holds its position in the mesh.
class Emulator {
public:
  explicit Emulator(ManualOp outermost)
      : mesh(outermost.getMeshOp()), variance(outermost), builder(outermost),
        loc(outermost.getLoc()) {}

  LogicalResult run(ManualOp outermost);

private:
  using DeviceFn = function_ref<SmallVector<Value>(Value device)>;

  LogicalResult visit(Operation *op);
  LogicalResult visitControlFlow(ShardedControlFlowOpInterface op);
  FailureOr<Stack> describe(Value value) const;
  SmallVector<Value> runOn(Value device, Operation *op);
  Value runCollective(Value device, Operation *op);
  Value runRagged(Value device, RaggedAllToAllOp op);
  Value runPermute(Value device, PermuteOp op);

  Value getIndex(Value device, AxisSpan axes);
  Value getPeer(Value device, AxisSpan axes, Value index);
  Value read(Value value, Value device);
  void forEachPeer(Value device, AxisSpan axes, MutableArrayRef<Stack> made,
                   DeviceFn body);
  Value collect(Value value, Value device, AxisSpan axes);
  Value gather(Value value, Value device, AxesPerDimAttr axes,
               ArrayRef<int64_t> shape);
  Value slice(Value whole, Value device, AxesPerDimAttr axes,
              ArrayRef<int64_t> shape);
  Value reduce(Value value, Value device, AxisSpan axes, Combiner combiner);
  Value keepIf(Value tensor, function_ref<Value(OpBuilder &)> condition);

  Value index(int64_t value) { return buildIndex(builder, loc, value); }
  template <typename OpT>
  Value apply(Value lhs, Value rhs) {
    return builder.createOrFold<OpT>(loc, lhs, rhs);
  }

  MeshOp mesh;
  Variance variance;
  OpBuilder builder;
  Location loc;
  DenseMap<Value, Stack> stacks;
  SmallVector<Operation *> replaced;
};
} // namespace

//===----------------------------------------------------------------------===//
// Devices and their values
//===----------------------------------------------------------------------===//

Value Emulator::getIndex(Value device, AxisSpan axes) {
  Value result = index(0);
  for (const AxisRef &axis : axes) {
    Value coordinate = apply<arith::RemUIOp>(
        apply<arith::DivUIOp>(device, index(mesh.getMesh().getStride(axis))),
        index(axis.size));
    result = apply<arith::AddIOp>(
        apply<arith::MulIOp>(result, index(axis.size)), coordinate);
  }
  return result;
}

/// The device with `peerIndex` in the group of `device` along `axes`.
Value Emulator::getPeer(Value device, AxisSpan axes, Value peerIndex) {
  for (const AxisRef &axis : llvm::reverse(axes)) {
    Value distance =
        apply<arith::SubIOp>(apply<arith::RemUIOp>(peerIndex, index(axis.size)),
                             getIndex(device, AxisList{axis}));
    device = apply<arith::AddIOp>(
        device,
        apply<arith::MulIOp>(distance, index(mesh.getMesh().getStride(axis))));
    peerIndex = apply<arith::DivUIOp>(peerIndex, index(axis.size));
  }
  return device;
}

static RankedTensorType getRowsType(const Stack &stack) {
  SmallVector<int64_t> shape = {getGroupSize(stack.axes)};
  if (auto tensor = dyn_cast<RankedTensorType>(stack.type))
    llvm::append_range(shape, tensor.getShape());
  return RankedTensorType::get(shape, getElementTypeOrSelf(stack.type));
}

Value Emulator::read(Value value, Value device) {
  Stack stack = stacks.lookup(value);
  if (stack.axes.empty())
    return stack.rows ? stack.rows : value;
  return buildRowRead(builder, loc, stack.type, stack.rows,
                      getIndex(device, stack.axes));
}

/// Fills `made` with what `body` gives on each device in the group of `device`
/// along `axes`, which must include theirs.
void Emulator::forEachPeer(Value device, AxisSpan axes,
                           MutableArrayRef<Stack> made, DeviceFn body) {
  if (axes.empty()) {
    for (auto [stack, value] : llvm::zip_equal(made, body(device)))
      stack.rows = value;
    return;
  }
  auto empties = llvm::map_to_vector(made, [&](const Stack &stack) -> Value {
    return tensor::EmptyOp::create(builder, loc, getRowsType(stack),
                                   ValueRange());
  });
  Value begin = index(0), end = index(getGroupSize(axes)), step = index(1);
  auto loop =
      scf::ForOp::create(builder, loc, begin, end, step, empties,
                         [](OpBuilder &, Location, Value, ValueRange) {});
  builder.setInsertionPointToEnd(loop.getBody());
  Value peer = getPeer(device, axes, loop.getInductionVar());
  SmallVector<Value> filled;
  for (auto [stack, value, rows] :
       llvm::zip_equal(made, body(peer), loop.getRegionIterArgs()))
    filled.push_back(
        buildRowWrite(builder, loc, value, rows, getIndex(peer, stack.axes)));
  scf::YieldOp::create(builder, loc, filled);
  builder.setInsertionPointAfter(loop);
  for (auto [stack, rows] : llvm::zip_equal(made, loop.getResults()))
    stack.rows = stack.axes.empty()
                     ? buildRowRead(builder, loc, stack.type, rows, index(0))
                     : rows;
}

/// The rows of `value` on the group of `device` along `axes`.
Value Emulator::collect(Value value, Value device, AxisSpan axes) {
  Stack stack{stacks.contains(value) ? stacks.at(value).type : value.getType(),
              AxisList(axes.begin(), axes.end())};
  forEachPeer(device, axes, stack, [&](Value peer) -> SmallVector<Value> {
    return {read(value, peer)};
  });
  return stack.rows;
}

//===----------------------------------------------------------------------===//
// Collectives
//===----------------------------------------------------------------------===//

/// Joins the blocks, and cuts the dimensions that it joins down to `shape`.
Value Emulator::gather(Value value, Value device, AxesPerDimAttr axes,
                       ArrayRef<int64_t> shape) {
  std::vector<AxisList> dims = mesh.resolve(axes);
  AxisList group = meshwright::flattenAxes(dims);
  RankedTensorType type = getTensorType(read(value, device));
  SmallVector<int64_t> joined(type.getShape());
  for (auto [extent, list] : llvm::zip_equal(joined, dims))
    extent *= getGroupSize(list);
  Value empty =
      tensor::EmptyOp::create(builder, loc, joined, type.getElementType());
  Value begin = index(0), end = index(getGroupSize(group)), step = index(1);
  auto loop = scf::ForOp::create(builder, loc, begin, end, step, empty);
  builder.setInsertionPointToEnd(loop.getBody());
  Value peer = getPeer(device, group, loop.getInductionVar());
  SmallVector<Range> block;
  for (auto [list, extent] : llvm::zip_equal(dims, type.getShape()))
    block.push_back({getAsOpFoldResult(apply<arith::MulIOp>(
                         getIndex(peer, list), index(extent))),
                     builder.getIndexAttr(extent), builder.getIndexAttr(1)});
  Value filled = tensor::InsertSliceOp::create(builder, loc, read(value, peer),
                                               loop.getRegionIterArg(0), block);
  scf::YieldOp::create(builder, loc, filled);
  builder.setInsertionPointAfter(loop);

  Value whole = loop.getResult(0);
  for (auto [dim, list] : llvm::enumerate(dims))
    if (!list.empty())
      whole = buildSliceAlong(builder, loc, whole, dim, builder.getIndexAttr(0),
                              shape[dim]);
  return whole;
}

Value Emulator::slice(Value whole, Value device, AxesPerDimAttr axes,
                      ArrayRef<int64_t> shape) {
  for (auto [dim, list] : llvm::enumerate(mesh.resolve(axes))) {
    if (list.empty())
      continue;
    int64_t padding =
        shape[dim] * getGroupSize(list) - getTensorType(whole).getDimSize(dim);
    whole = buildPadAlong(builder, loc, whole, dim, 0, padding);
    whole = buildSliceAlong(
        builder, loc, whole, dim,
        apply<arith::MulIOp>(getIndex(device, list), index(shape[dim])),
        shape[dim]);
  }
  return whole;
}

Value Emulator::reduce(Value value, Value device, AxisSpan axes,
                       Combiner combiner) {
  Value rows = collect(value, device, axes);
  if (axes.empty())
    return rows;
  Type type = getElementTypeOrSelf(rows), signless = getSignlessType(type);
  Value start = buildFilled(
      builder, loc,
      getAsIndexOpFoldResult(builder.getContext(),
                             getTensorType(rows).getShape().drop_front()),
      buildNeutralElement(builder, loc, combiner, type));
  auto combine = [&](OpBuilder &body, Location, ValueRange in) {
    Value lhs = castSignedness(body, loc, in[0], signless),
          rhs = castSignedness(body, loc, in[1], signless);
    linalg::YieldOp::create(
        body, loc,
        castSignedness(body, loc, buildCombine(body, loc, combiner, lhs, rhs),
                       type));
  };
  return linalg::ReduceOp::create(builder, loc, rows, start,
                                  ArrayRef<int64_t>{0}, combine)
      .getResult(0);
}

/// The elements of `tensor` for which `condition` holds; the others zero.
Value Emulator::keepIf(Value tensor,
                       function_ref<Value(OpBuilder &)> condition) {
  Type type = getElementTypeOrSelf(tensor);
  Value zero = buildZero(builder, loc, type);
  return buildMap(
      builder, loc, type, tensor, [&](OpBuilder &body, ValueRange in) {
        return arith::SelectOp::create(body, loc, condition(body), in[0], zero);
      });
}

Value Emulator::runPermute(Value device, PermuteOp op) {
  AxisList axes = mesh.resolve(op.getAxes());
  int64_t size = getGroupSize(axes);
  Value own = getIndex(device, mesh.resolve(op.getTargetAxes()));
  Value sender = apply<arith::AddIOp>(own, index(size - op.getShift() % size));
  Value received = read(op.getInput(), getPeer(device, axes, sender));
  if (op.getWrap())
    return received;
  Value unwrapped =
      apply<arith::SubIOp>(own, index(std::clamp(op.getShift(), -size, size)));
  Value exists = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::ult,
                                       unwrapped, index(size));
  return keepIf(received, [&](OpBuilder &) { return exists; });
}

Value Emulator::runRagged(Value device, RaggedAllToAllOp op) {
  AxisList axes = mesh.resolve(op.getAxes());
  Value own = getIndex(device, axes), counts = read(op.getRecvCounts(), device);
  Stack blocks{op.getType().clone(op.getType().getShape().drop_front()), axes};
  forEachPeer(device, axes, blocks, [&](Value peer) -> SmallVector<Value> {
    return {buildRowRead(builder, loc, blocks.type, read(op.getInput(), peer),
                         own)};
  });
  return keepIf(
      buildReshape(builder, loc, blocks.rows, op.getType().getShape()),
      [&](OpBuilder &body) -> Value {
        Value count = tensor::ExtractOp::create(
            body, loc, counts, Value(linalg::IndexOp::create(body, loc, 0)));
        Value row = arith::IndexCastOp::create(
            body, loc, count.getType(), linalg::IndexOp::create(body, loc, 1));
        return arith::CmpIOp::create(body, loc, arith::CmpIPredicate::slt, row,
                                     count);
      });
}

Value Emulator::runCollective(Value device, Operation *op) {
  Value input = op->getOperand(0);
  ArrayRef<int64_t> shape = getTensorType(op->getResult(0)).getShape();
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<AllGatherOp, ToGlobalOp>([&](auto joining) {
        return gather(input, device, joining.getAxes(), shape);
      })
      .Case<LocalSliceOp, ToLocalOp>([&](auto cutting) {
        return slice(read(input, device), device, cutting.getAxes(), shape);
      })
      .Case([&](AllReduceOp sum) {
        return reduce(input, device, mesh.resolve(sum.getAxes()),
                      sum.getCombiner());
      })
      .Case([&](ReduceScatterOp sum) {
        return slice(reduce(input, device, mesh.resolve(sum.getGroupAxes()),
                            sum.getCombiner()),
                     device, sum.getAxes(), shape);
      })
      .Case([&](AllToAllOp swap) {
        return slice(gather(input, device, swap.getConcatAxes(), shape), device,
                     swap.getSplitAxes(), shape);
      })
      .Case([&](BroadcastOp broadcast) {
        return read(input,
                    getPeer(device, mesh.resolve(broadcast.getAxes()),
                            index(static_cast<int64_t>(broadcast.getRoot()))));
      })
      .Case([&](PermuteOp permute) { return runPermute(device, permute); })
      .Case([&](RaggedAllToAllOp ragged) { return runRagged(device, ragged); });
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

static bool crossesDevices(Operation *op) {
  return isa<CollectiveOpInterface, ToLocalOp, ToGlobalOp>(op) &&
         !isa<CommActionOp>(op);
}

/// The results of `op` on `device`.
SmallVector<Value> Emulator::runOn(Value device, Operation *op) {
  if (crossesDevices(op))
    return {runCollective(device, op)};
  if (auto own = dyn_cast<AxisIndexOp>(op))
    return {getIndex(device, mesh.resolve(own.getAxes()))};

  SetVector<Value> used(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), used);
  IRMapping mapping;
  for (Value value : used)
    mapping.map(value, read(value, device));
  Operation *copy = builder.clone(*op, mapping);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(copy);
  copy->walk([&](AxisIndexOp own) {
    own.replaceAllUsesWith(getIndex(device, mesh.resolve(own.getAxes())));
    own.erase();
  });
  return copy->getResults();
}

/// The stack that `value` needs, without its rows.
FailureOr<Stack> Emulator::describe(Value value) const {
  auto tensor = dyn_cast<RankedTensorType>(value.getType());
  if (tensor ? tensor.hasStaticShape() && tensor.getNumElements() > 0
             : value.getType().isIntOrIndexOrFloat() ||
                   isa<ComplexType>(value.getType()))
    return Stack{value.getType(), variance.get(value)};
  return emitError(value.getLoc(),
                   "cannot run this manual region on one device: values that "
                   "differ between devices must be scalars or static tensors "
                   "with elements, not ")
         << value.getType();
}

/// All devices go through such an op together, so it carries their stacks.
LogicalResult Emulator::visitControlFlow(ShardedControlFlowOpInterface op) {
  SmallVector<DataFlowEdge> edges = op.getDataFlowEdges();
  op->removeDiscardableAttr(MWDialect::shardingAttrName);
  for (const DataFlowEdge &edge : edges) {
    for (Value target : edge.targets) {
      if (variance.get(target).empty())
        continue;
      FailureOr<Stack> stack = describe(target);
      if (failed(stack))
        return failure();
      target.setType(getRowsType(*stack));
      stacks[target] = {stack->type, stack->axes, target};
    }
  }
  for (Region &region : op->getRegions())
    for (Operation &nested : llvm::make_early_inc_range(region.getOps()))
      if (!nested.hasTrait<OpTrait::IsTerminator>() && failed(visit(&nested)))
        return failure();

  auto pass = [&](OpOperand *use, AxisSpan axes) {
    builder.setInsertionPoint(use->getOwner());
    use->set(collect(use->get(), index(0), axes));
  };
  for (OpOperand *use : getSteeringOperands(op)) {
    if (!variance.get(use->get()).empty())
      return op.emitOpError(
          "holds a collective, but devices may take different paths through "
          "it, so one device cannot run it");
    pass(use, {});
  }
  for (const DataFlowEdge &edge : edges)
    for (OpOperand *source : edge.sources)
      pass(source, variance.get(edge.targets.front()));
  return success();
}

LogicalResult Emulator::visit(Operation *op) {
  auto controlFlow = dyn_cast<ShardedControlFlowOpInterface>(op);
  auto findCrossing = [](Operation *nested) {
    return crossesDevices(nested) || isa<ManualOp>(nested)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  if (controlFlow && op->walk(findCrossing).wasInterrupted())
    return visitControlFlow(controlFlow);

  // A collective runs once for each result; any other op, for each input too.
  AxisList axes;
  auto include = [&](ValueRange values) {
    for (Value value : values)
      axes = uniteAxes(axes, variance.get(value));
  };
  include(op->getResults());
  if (!crossesDevices(op))
    op->walk([&](Operation *nested) { include(nested->getOperands()); });

  SmallVector<Stack> made;
  for (Value result : op->getResults()) {
    bool isCopied = axes.empty() && (isa<ToLocalOp>(op) || !crossesDevices(op));
    FailureOr<Stack> stack =
        isCopied ? Stack{result.getType(), {}} : describe(result);
    if (failed(stack))
      return failure();
    made.push_back(std::move(*stack));
  }
  builder.setInsertionPoint(op);
  loc = op->getLoc();
  forEachPeer(index(0), axes, made,
              [&](Value device) { return runOn(device, op); });
  for (auto [result, stack] : llvm::zip_equal(op->getResults(), made))
    stacks[result] = stack;
  replaced.push_back(op);
  return success();
}

LogicalResult Emulator::run(ManualOp outermost) {
  if (failed(visit(outermost)))
    return failure();
  for (Operation *op : llvm::reverse(replaced))
    op->erase();
  return success();
}

namespace {
struct EmulateManualPass : mw::impl::EmulateManualBase<EmulateManualPass> {
  void runOnOperation() override {
    if (getOutermostManualRegions(getOperation()).empty())
      return markAllAnalysesPreserved();
    inlineCalls(getOperation());
    for (FunctionOpInterface function : getFunctionsToShard(getOperation())) {
      if (failed(unifyMeshes(function)) ||
          failed(prepareManualRegions(function)))
        return signalPassFailure();
      for (ManualOp region : getOutermostManualRegions(function))
        if (failed(Emulator(region).run(region)))
          return signalPassFailure();
      function->walk(inlineManualRegion);
    }
  }
};
} // namespace
