//===- FormRings.cpp - Keys and values that travel ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each step passes keys and values on to the next device, and meanwhile adds
// what they contribute to the results so far. The forward pass starts with a
// device's own block. The backward pass ends with it: the sums of gradients
// travel with their blocks, and so are home without a further hop.
//
//===----------------------------------------------------------------------===//

#include "Analysis/AttentionPrices.h"
#include "Analysis/Hardware.h"
#include "Builders/Tensors.h"
#include "Transforms/Common/Causes.h"
#include "Transforms/Common/Functions.h"
#include "Transforms/Common/Rewrites.h"
#include "meshwright/Dialect/Provenance.h"
#include "meshwright/Transforms/Comm.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::mw {
#define GEN_PASS_DEF_FORMRINGS
#include "meshwright/Transforms/Comm/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

namespace {
/// The striped form of a tensor in some block, along a dimension and axes. With
/// it the backward pass takes what the forward pass has already dealt out.
using Stripes =
    DenseMap<std::tuple<Value, Block *, unsigned, AxisListAttr>, Value>;

class RingBuilder {
public:
  RingBuilder(AttentionOpInterface op, Stripes &stripes)
      : op(op), stripes(stripes), builder(op.getLoc(), op),
        mesh(MeshOp::lookup(op, op.getMeshAttr())),
        axes(op.getLoopAxes()[QueryLoop]), size(getGroupSize(axes)),
        plan(op.planRing(size, op.getBalanced())) {}

  void run();

private:
  using Tensors = SmallVector<Value>;

  std::optional<unsigned> findStripedDim(AffineMap map,
                                         AttentionRole role) const;
  Value exchange(Value tensor, unsigned dim, bool stripe, OpOperand &cause);
  Value &getStriped(Value tensor, unsigned dim) {
    while (auto action = tensor.getDefiningOp<CommActionOp>())
      tensor = action.getInput();
    return stripes[{tensor, op->getBlock(), dim, mesh.getAxisListAttr(axes)}];
  }
  void passOn(MutableArrayRef<Value> keysAndValues, int64_t shift = 1);
  Tensors buildStep(Value step, ValueRange keysAndValues, ValueRange carried,
                    bool isFinal);
  Tensors advance(Value step, ValueRange state, bool isLast);
  Tensors goRound();

  Value index(int64_t number) {
    return buildIndex(builder, builder.getLoc(), number);
  }

  AttentionOpInterface op;
  Stripes &stripes;
  ImplicitLocOpBuilder builder;
  MeshOp mesh;
  AxisList axes;
  int64_t size;
  RingPlan plan;
};
} // namespace

/// An input has all keys on every device.
std::optional<unsigned> RingBuilder::findStripedDim(AffineMap map,
                                                    AttentionRole role) const {
  if (!plan.isStriped)
    return std::nullopt;
  unsigned loop = role == AttentionRole::Input || map.isFunctionOfDim(QueryLoop)
                      ? QueryLoop
                      : KeyLoop;
  return map.getResultPosition(getAffineDimExpr(loop, map.getContext()));
}

/// From consecutive positions along `dim` to every `size`-th, or back.
Value RingBuilder::exchange(Value tensor, unsigned dim, bool stripe,
                            OpOperand &cause) {
  RankedTensorType type = getTensorType(tensor);
  SmallVector<ReassociationIndices> groups;
  for (int64_t own : llvm::seq(type.getRank()))
    groups.push_back({own > dim ? own + 1 : own});
  groups[dim].push_back(dim + 1);
  auto getPartedType = [&](int64_t minor) {
    SmallVector<int64_t> shape(type.getShape());
    shape[dim] /= minor;
    shape.insert(shape.begin() + dim + 1, minor);
    return type.clone(shape);
  };
  SmallVector<AxisList> concat(type.getRank() + 1), split = concat;
  concat[stripe ? dim : dim + 1] = split[stripe ? dim + 1 : dim] = axes;

  tensor = tensor::ExpandShapeOp::create(
      builder, getPartedType(stripe ? size : 1), tensor, groups);
  tensor = AllToAllOp::create(builder, getCauseLoc(CauseKind::Ring, cause),
                              getPartedType(stripe ? 1 : size), tensor, mesh,
                              concat, split);
  return tensor::CollapseShapeOp::create(builder, type, tensor, groups);
}

void RingBuilder::passOn(MutableArrayRef<Value> keysAndValues, int64_t shift) {
  for (auto [index, tensor] : llvm::enumerate(keysAndValues))
    tensor = PermuteOp::create(
        builder, getCauseLoc(CauseKind::Ring, op->getOpOperand(1 + index)),
        tensor, mesh, axes, axes, shift, /*wrap=*/true);
}

RingBuilder::Tensors RingBuilder::buildStep(Value step,
                                            ValueRange keysAndValues,
                                            ValueRange carried, bool isFinal) {
  auto copy = cast<AttentionOpInterface>(builder.clone(*op));
  copy->setOperand(1, keysAndValues[0]);
  copy->setOperand(2, keysAndValues[1]);
  copy.getCarriedMutable().assign(carried);
  copy.getStepMutable().assign(step);
  copy.setBalanced(plan.isStriped);
  if (isFinal)
    return copy->getResults();

  auto forward = dyn_cast<AttentionOp>(*copy);
  if (forward)
    forward.setNanIfBlind(false);
  Type accumulator = getElementTypeOrSelf(
      forward ? forward.getSums() : cast<AttentionBackwardOp>(*copy).getSums());
  for (Value result : copy->getResults())
    result.setType(getTensorType(result).clone(accumulator));
  return copy->getResults();
}

/// `state` has the step's keys and values, and then any results so far.
RingBuilder::Tensors RingBuilder::advance(Value step, ValueRange state,
                                          bool isLast) {
  Tensors next(state.take_front(2)), carried(state.drop_front(2));
  if (op.isBackward() && !carried.empty())
    passOn(MutableArrayRef(carried).slice(1, 2));
  if (!isLast)
    passOn(next);
  next.append(buildStep(step, state.take_front(2), carried,
                        isLast && !op.isBackward()));
  return next;
}

RingBuilder::Tensors RingBuilder::goRound() {
  Tensors own(op->getOperands().slice(1, 2)), state = own;
  int64_t first = op.isBackward() ? 1 : 0, last = plan.numSteps - 1;
  if (last == 0)
    return buildStep(index(0), own, {}, /*isFinal=*/true);
  if (op.isBackward())
    passOn(state);
  if (first < last)
    state = advance(index(first), state, /*isLast=*/false);
  if (first + 1 < last) {
    Value begin = index(first + 1), end = index(last), one = index(1);
    state = scf::ForOp::create(
                builder, begin, end, one, state,
                [&](OpBuilder &, Location, Value step, ValueRange carried) {
                  scf::YieldOp::create(
                      builder, advance(step, carried, /*isLast=*/false));
                })
                .getResults();
  }
  state = advance(index(last), state, /*isLast=*/true);
  Tensors results(llvm::drop_begin(state, 2));
  if (!op.isBackward())
    return results;
  passOn(MutableArrayRef(results).slice(1, 2), size - last);
  return buildStep(index(0), own, results, /*isFinal=*/true);
}

void RingBuilder::run() {
  for (auto [number, map] : llvm::enumerate(op.getOperandMaps())) {
    OpOperand &operand = op->getOpOperand(number);
    if (std::optional<unsigned> dim = findStripedDim(map, op.getRole(number))) {
      Value &striped = getStriped(operand.get(), *dim);
      if (!striped)
        striped = exchange(operand.get(), *dim, /*stripe=*/true, operand);
      operand.set(striped);
    }
  }
  Tensors results = goRound();
  for (auto [number, result, map] :
       llvm::enumerate(results, op.getResultMaps())) {
    if (std::optional<unsigned> dim =
            findStripedDim(map, op.getResultRole(number))) {
      Value striped = result;
      result = exchange(striped, *dim, /*stripe=*/false, op->getOpOperand(0));
      getStriped(result, *dim) = striped;
    }
  }
  op->replaceAllUsesWith(results);
  op->erase();
}

/// Both passes of an attention choose alike, and so share what is dealt out.
static void balanceIfItPays(AttentionOpInterface op,
                            const meshwright::Machine &machine) {
  auto backward = dyn_cast<AttentionBackwardOp>(*op);
  if (backward)
    if (auto forward = backward.getSums().getDefiningOp<AttentionOp>())
      return op.setBalanced(op.getBalanced() || forward.getBalanced());
  bool hasBackward =
      backward ||
      llvm::any_of(op->getUsers(), llvm::IsaPred<AttentionBackwardOp>);
  meshwright::CostModel costs(MeshOp::lookup(op, op.getMeshAttr()).getMesh(),
                              machine);
  AttentionPrices::Passes passes{backward ? 0.0 : 1.0, hasBackward ? 1.0 : 0.0};
  if (AttentionPrices(op, op.getLoopAxes(), passes, costs, machine)
          .paysToBalance())
    op.setBalanced(true);
}

namespace {
struct FormRingsPass : mw::impl::FormRingsBase<FormRingsPass> {
  void runOnOperation() override {
    SmallVector<AttentionOpInterface> rings;
    walkTensorOps(getOperation(), [&](Operation *op) {
      auto attention = dyn_cast<AttentionOpInterface>(op);
      if (attention && attention.getRing() && !attention.getStep() &&
          getGroupSize(attention.getLoopAxes()[QueryLoop]) > 1)
        rings.push_back(attention);
    });
    if (rings.empty())
      return markAllAnalysesPreserved();

    FailureOr<meshwright::Machine> machine = loadMachine(getOperation());
    if (failed(machine))
      return signalPassFailure();
    for (AttentionOpInterface op : rings)
      balanceIfItPays(op, *machine);
    Stripes stripes;
    for (AttentionOpInterface op : rings)
      RingBuilder(op, stripes).run();
    // Only the backward pass reads the maxima and sums, and it takes them
    // striped.
    getOperation()->walk([&](FunctionOpInterface function) {
      eraseDeadOps(function.getFunctionBody());
    });
  }
};
} // namespace
