//===- SplitCollectives.cpp - Collectives in two levels -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Hardware.h"
#include "Analysis/OpCosts.h"
#include "Analysis/PeakMemory.h"
#include "Analysis/Pipelines.h"
#include "Analysis/TrainingStep.h"
#include "Builders/Tensors.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/AsyncOps.h"
#include "meshwright/Transforms/Comm.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::mw {
#define GEN_PASS_DEF_SPLITCOLLECTIVES
#include "meshwright/Transforms/Comm/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;
using meshwright::CollectiveKind;
using meshwright::CostModel;

/// The one dimension that `op` joins or cuts, if it does so without padding.
static std::optional<unsigned> findEvenDim(Operation *op, int64_t groupSize) {
  RankedTensorType small = getTensorType(op->getOperand(0));
  RankedTensorType large = getTensorType(op->getResult(0));
  if (isa<ReduceScatterOp>(op))
    std::swap(small, large);
  if (!small.hasStaticShape() ||
      small.getNumElements() * groupSize != large.getNumElements())
    return std::nullopt;
  for (unsigned dim : llvm::seq(small.getRank()))
    if (small.getDimSize(dim) * groupSize == large.getDimSize(dim))
      return dim;
  return std::nullopt;
}

/// Whether `value` can be had from the start of its block, as a weight can.
static bool isGiven(Value value) {
  Block *block = value.getParentBlock();
  for (Operation *op; (op = value.getDefiningOp()) && op->getBlock() == block;
       value = op->getOperand(0))
    if (!isa<BarrierOp, CollectiveOpInterface>(op) &&
        !getMovement(op).passesElementsOn())
      return false;
  return true;
}

/// Whether nothing but the function's results and totals waits for `op`.
static bool endsStep(Operation *op) {
  return llvm::all_of(op->getUsers(), [](Operation *user) {
    return user->hasTrait<OpTrait::IsTerminator>() || getRunningTotal(user) ||
           ((isa<CollectiveOpInterface>(user) ||
             getMovement(user).passesElementsOn()) &&
            endsStep(user));
  });
}

/// What the level over `across`, or else the other, records of the change that
/// `op` makes. The layout between them has the right sizes, though its blocks
/// are interleaved.
static TransitionAttr getTransition(CollectiveOpInterface op, MeshOp mesh,
                                    AxisSpan across, bool isAcross) {
  TransitionAttr whole = op.getTransitionAttr();
  if (!whole)
    return nullptr;
  bool gathers = isa<AllGatherOp>(op);
  Layout middle = mesh.resolve(gathers ? whole.getSource() : whole.getTarget());
  for (AxisList &axes : middle.dims)
    axes = subtractAxes(axes, across);
  if (!gathers) {
    llvm::append_range(middle.unreduced, across);
    middle.unreduced = sortAxes(middle.unreduced);
    middle.combiner = cast<ReduceScatterOp>(*op).getCombiner();
  }
  ShardingAttr between = mesh.getShardingAttr(middle);
  bool isFirst = gathers == isAcross;
  return TransitionAttr::get(op.getContext(), whole.getShape(),
                             isFirst ? whole.getSource() : between,
                             isFirst ? between : whole.getTarget());
}

/// Builds the two collectives that stand for `op`. A gather crosses the nodes
/// first and a reduction last, when the tensor is smallest.
static Value buildLevels(CollectiveOpInterface op, MeshOp mesh, unsigned dim,
                         const CostModel::Hierarchy &parts) {
  OpBuilder builder(op);
  Location loc = op.getLoc();
  auto scatter = dyn_cast<ReduceScatterOp>(*op);
  auto send = [&](Value input, unsigned along, const AxisList &axes) -> Value {
    RankedTensorType type = getTensorType(input);
    std::vector<AxisList> dims(type.getRank());
    dims[along] = axes;
    SmallVector<int64_t> shape(type.getShape());
    shape[along] = scatter ? shape[along] / getGroupSize(axes)
                           : shape[along] * getGroupSize(axes);
    auto finish = [&](auto level) {
      level.setTransitionAttr(
          getTransition(op, mesh, parts.across, axes == parts.across));
      return level.getResult();
    };
    if (scatter)
      return finish(ReduceScatterOp::create(builder, loc, type.clone(shape),
                                            input, mesh, dims,
                                            scatter.getCombiner()));
    return finish(AllGatherOp::create(builder, loc, type.clone(shape), input,
                                      mesh, dims));
  };
  auto sendInside = [&](Value input) -> Value {
    RankedTensorType type = getTensorType(input);
    SmallVector<int64_t> shape(type.getShape());
    shape[dim] /= getGroupSize(parts.across);
    shape.insert(shape.begin() + dim, getGroupSize(parts.across));
    SmallVector<ReassociationIndices> groups;
    for (int64_t each : llvm::seq(type.getRank()))
      groups.push_back({each > dim ? each + 1 : each});
    groups[dim].push_back(dim + 1);
    Value byNode = tensor::ExpandShapeOp::create(
        builder, loc, type.clone(shape), input, groups);
    return tensor::CollapseShapeOp::create(
        builder, loc, send(byNode, dim + 1, parts.inside), groups);
  };
  Value input = op->getOperand(0);
  return scatter ? send(sendInside(input), dim, parts.across)
                 : sendInside(send(input, dim, parts.across));
}

static void splitCollectives(FunctionOpInterface function, MeshOp mesh,
                             const meshwright::Machine &machine,
                             double bucketBytes, uint64_t memoryLimit) {
  struct Candidate {
    CollectiveOpInterface op;
    Traffic traffic;
    CostModel::Hierarchy parts;
  };
  CostModel costs(mesh.getMesh(), machine);
  std::vector<Candidate> candidates;
  function->walk([&](CollectiveOpInterface op) {
    if (!isa<AllGatherOp, ReduceScatterOp>(op) ||
        isa<StartOp>(op->getParentOp()))
      return;
    std::optional<Traffic> traffic = getTraffic(op, mesh);
    if (!traffic)
      return;
    if (auto parts = costs.findHierarchy(traffic->kind, traffic->axes))
      candidates.push_back({op, std::move(*traffic), std::move(*parts)});
  });
  if (candidates.empty())
    return;

  DenseSet<Operation *> bucketed;
  std::map<std::pair<CollectiveKind, AxisList>, double> totals;
  for (const auto &[op, traffic, parts] : candidates) {
    if (!isGiven(op->getResult(0)) && !endsStep(op))
      continue;
    bucketed.insert(op);
    totals[{traffic.kind, traffic.axes}] += traffic.bufferBytes;
  }

  MemoryUse use;
  auto limit = static_cast<double>(memoryLimit);
  if (memoryLimit != noMemoryLimit) {
    use = estimateMemory(function);
    limit -= getBytesBesidePass(function, use);
  }
  for (auto &[op, traffic, parts] : candidates) {
    double bytes = traffic.bufferBytes;
    // The copy, and what lies between the levels, which is at most half.
    if (use.bytesDuring.lookup(op) + 1.5 * bytes > limit)
      continue;
    if (bucketed.contains(op))
      bytes = std::max(
          bytes, std::min(bucketBytes, totals[{traffic.kind, traffic.axes}]));
    std::optional<unsigned> dim = findEvenDim(op, getGroupSize(traffic.axes));
    if (!dim ||
        parts.curve(bytes) >= costs.getCurve(traffic.kind, traffic.axes)(bytes))
      continue;
    op->getResult(0).replaceAllUsesWith(buildLevels(op, mesh, *dim, parts));
    op->erase();
  }
}

namespace {
struct SplitCollectivesPass
    : mw::impl::SplitCollectivesBase<SplitCollectivesPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<meshwright::Machine> machine = loadMachine(getOperation());
    if (failed(machine))
      return signalPassFailure();
    for (auto function : getOperation().getOps<FunctionOpInterface>())
      if (MeshOp mesh = getPartitionMesh(function);
          mesh && !function.isExternal())
        splitCollectives(function, mesh, *machine,
                         static_cast<double>(bucketBytes), memoryLimit);
  }
};
} // namespace
