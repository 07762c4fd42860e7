//===- Collectives.cpp - Transposes of the collectives --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A replicated value's cotangent is complete and replicated, and so is that of
// a pending sum. Hence an all-reduce transposes to nothing, and the sums of the
// backward pass all come from comm actions.
//
//===----------------------------------------------------------------------===//

#include "Builders/Tensors.h"
#include "Dialect/Chunks.h"
#include "Gradients/Cotangents.h"
#include "Gradients/Models.h"
#include "Gradients/Reductions.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/RaggedOps.h"

using namespace mlir;
using namespace mlir::mw;

namespace {
/// Follows the layout of a cotangent through collectives, if it is known.
class LayoutTrail {
public:
  /// Starts at the layout of the complete cotangent of `value`.
  LayoutTrail(MeshOp mesh, Value value);

  /// Applies `change` to the layout, and describes that; null if not known.
  TransitionAttr move(function_ref<void(Layout &)> change);

  /// Makes the layout a pending sum over `axes`, or over no more than those.
  TransitionAttr setPending(AxisSpan axes) {
    return move([&](Layout &next) { next.setUnreduced(axes, Combiner::Sum); });
  }

private:
  MeshOp mesh;
  SmallVector<int64_t> shape;
  std::optional<Layout> layout;
};
} // namespace

LayoutTrail::LayoutTrail(MeshOp mesh, Value value) : mesh(mesh) {
  while (auto action = value.getDefiningOp<CommActionOp>())
    value = action.getInput();
  if (auto collective = value.getDefiningOp<CollectiveOpInterface>()) {
    TransitionAttr transition = collective.getTransitionAttr();
    if (transition && collective.getMeshAttr() == mesh.getSymbolRef()) {
      shape.assign(transition.getShape());
      layout = mesh.resolve(transition.getTarget());
    }
  } else if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto function =
        dyn_cast<FunctionOpInterface>(argument.getOwner()->getParentOp());
    if (function && getPartitionMesh(function) == mesh && getSharding(value) &&
        getArgumentChunks(function, argument.getArgNumber()).empty()) {
      GlobalValue global = getGlobalArgument(function, argument.getArgNumber());
      shape.assign(cast<ShapedType>(global.type).getShape());
      layout = global.layout;
    }
  }
  // The cotangents of partial maxima and products differ, which no layout says.
  if (layout && layout->combiner == Combiner::Sum)
    layout = layout->getReduced();
  else
    layout.reset();
}

TransitionAttr LayoutTrail::move(function_ref<void(Layout &)> change) {
  if (!layout)
    return nullptr;
  ShardingAttr source = mesh.getShardingAttr(*layout);
  change(*layout);
  return TransitionAttr::get(mesh.getContext(), shape, source,
                             mesh.getShardingAttr(*layout));
}

static MeshOp getMesh(CollectiveOpInterface op) {
  return MeshOp::lookup(op, op.getMeshAttr());
}

/// The change of layout that takes the cotangent of `op` back through it.
static TransitionAttr reverseTransition(CollectiveOpInterface op) {
  MeshOp mesh = getMesh(op);
  return LayoutTrail(mesh, op->getResult(0)).move([&](Layout &layout) {
    layout = mesh.resolve(op.getTransitionAttr().getSource()).getReduced();
  });
}

//===----------------------------------------------------------------------===//
// Comm actions, and the gathers that they follow
//===----------------------------------------------------------------------===//

static LogicalResult transposeAction(CommActionOp op, ReverseSweep &sweep) {
  MeshOp mesh = getMesh(op);
  AxisList own = mesh.resolve(op.getAxes());
  // No collective gathers an axis of size one, so the input's layout may still
  // name it. There is nothing to sum along it either.
  std::erase_if(own, [](const AxisRef &axis) { return axis.size == 1; });
  for (const CotangentTerm &term : sweep.takeTerms(op)) {
    Value partial = term.value;
    AxisList axes = own;
    if (term.pending.mesh == mesh &&
        subtractAxes(own, term.pending.axes) == own)
      llvm::append_range(axes, term.pending.axes);
    else
      partial = completeTerm(sweep.getBuilder(), term);
    LayoutTrail trail(mesh, op.getInput());
    trail.setPending(axes);
    sweep.accumulate(
        {op.getInput(),
         partial,
         {mesh, sortAxes(axes), trail.setPending({}), op.getLoc()}});
  }
  return success();
}

/// Cuts one term of the cotangent of `op` back into blocks. A dimension whose
/// axes are all pending is reduce-scattered, and any other is sliced.
static CotangentTerm splitTerm(AllGatherOp op, OpBuilder builder,
                               CotangentTerm term) {
  MeshOp mesh = getMesh(op);
  Location loc = op.getLoc();
  if (term.pending.mesh != mesh)
    term = {term.primal, completeTerm(builder, term)};
  std::vector<AxisList> sliced = mesh.resolve(op.getAxes());
  std::vector<AxisList> scattered(sliced.size());
  AxisList pending = term.pending.axes, rest = pending;
  for (auto [slice, scatter] : llvm::zip_equal(sliced, scattered)) {
    AxisList others = subtractAxes(rest, slice);
    if (!pending.empty() && coversAxes(rest, slice))
      std::swap(slice, scatter);
    rest = std::move(others);
  }

  LayoutTrail trail(mesh, op);
  trail.setPending(pending);
  Value value = term.value;
  // Axes that make up only a part of a sliced dimension are summed first.
  AxisList later = rest;
  llvm::append_range(later, flattenAxes(scattered));
  if (AxisList first = subtractAxes(pending, later); !first.empty()) {
    auto sum =
        AllReduceOp::create(builder, loc, value, mesh, first, Combiner::Sum);
    sum.setTransitionAttr(trail.setPending(later));
    value = sum;
  }

  auto cut = [&]<typename OpT>(ArrayRef<AxisList> dims, AxisSpan stillPending,
                               auto... combiner) {
    if (flattenAxes(dims).empty())
      return;
    SmallVector<int64_t> shape(getTensorType(value).getShape());
    for (auto [dim, axes] : llvm::enumerate(dims))
      if (!axes.empty())
        shape[dim] = op.getInput().getType().getDimSize(dim);
    auto step = OpT::create(builder, loc, op.getType().clone(shape), value,
                            mesh, dims, combiner...);
    step.setTransitionAttr(trail.move([&](Layout &layout) {
      Layout source = mesh.resolve(op.getTransitionAttr().getSource());
      for (auto [dim, axes] : llvm::enumerate(dims))
        if (!axes.empty())
          layout.dims[dim] = source.dims[dim];
      layout.setUnreduced(stillPending, Combiner::Sum);
    }));
    value = step;
  };
  cut.operator()<LocalSliceOp>(sliced, later);
  cut.operator()<ReduceScatterOp>(scattered, rest, Combiner::Sum);
  return {op.getInput(),
          value,
          {mesh, sortAxes(rest), trail.setPending({}), term.pending.loc}};
}

static void transposeGather(AllGatherOp op, ReverseSweep &sweep) {
  for (const CotangentTerm &term : sweep.takeTerms(op))
    sweep.accumulate(
        splitTerm(op, getBuilderAfter(sweep.getBuilder(), term.value), term));
}

//===----------------------------------------------------------------------===//
// The others
//===----------------------------------------------------------------------===//

/// Builds `TransposeT` on the cotangent of `op`, with the given attributes.
template <typename TransposeT, typename... Attrs>
static Value buildTranspose(CollectiveOpInterface op, ReverseSweep &sweep,
                            Attrs... attrs) {
  Value dy = sweep.takeCotangent(op->getResult(0));
  return TransposeT::create(sweep.getBuilder(), op.getLoc(),
                            op->getOperand(0).getType(), dy, op.getMeshAttr(),
                            attrs..., reverseTransition(op));
}

static void transposeSlice(LocalSliceOp op, ReverseSweep &sweep) {
  sweep.accumulate(op.getInput(),
                   buildTranspose<AllGatherOp>(op, sweep, op.getAxes()));
}

static void transposeAllToAll(AllToAllOp op, ReverseSweep &sweep) {
  sweep.accumulate(op.getInput(),
                   buildTranspose<AllToAllOp>(op, sweep, op.getSplitAxes(),
                                              op.getConcatAxes()));
}

static void transposeRagged(RaggedAllToAllOp op, ReverseSweep &sweep) {
  Value dy = sweep.takeCotangent(op);
  Value sent = sweep.getPrimal(op.getSendCounts());
  Value received = sweep.getPrimal(op.getRecvCounts());
  sweep.accumulate(op.getInput(),
                   RaggedAllToAllOp::create(sweep.getBuilder(), op.getLoc(), dy,
                                            received, sent, op.getMeshAttr(),
                                            op.getAxes()));
}

static void transposePermute(PermuteOp op, ReverseSweep &sweep) {
  MeshOp mesh = getMesh(op);
  Value dy = sweep.takeCotangent(op);
  auto inverse = PermuteOp::create(sweep.getBuilder(), op.getLoc(), dy, mesh,
                                   mesh.resolve(op.getTargetAxes()),
                                   mesh.resolve(op.getAxes()), -op.getShift(),
                                   op.getWrap());
  inverse.setTransitionAttr(reverseTransition(op));
  sweep.accumulate(op.getInput(), inverse);
}

static void transposeAllReduce(AllReduceOp op, ReverseSweep &sweep) {
  sweep.accumulate(op.getInput(),
                   shareAmongDevices(sweep, op, sweep.takeCotangent(op)));
}

static void transposeReduceScatter(ReduceScatterOp op, ReverseSweep &sweep) {
  Value dy = buildTranspose<AllGatherOp>(op, sweep, op.getAxes());
  sweep.accumulate(op.getInput(), shareAmongDevices(sweep, op, dy));
}

static void transposeBroadcast(BroadcastOp op, ReverseSweep &sweep) {
  MeshOp mesh = getMesh(op);
  Value dy = sweep.takeCotangent(op);
  sweep.accumulate(op.getInput(), MakePendingOp::create(
                                      sweep.getBuilder(), op.getLoc(), dy, mesh,
                                      mesh.resolve(op.getAxes()), Combiner::Sum,
                                      static_cast<int64_t>(op.getRoot())));
}

static void transposeMakePending(MakePendingOp op, ReverseSweep &sweep) {
  Value dy = sweep.takeCotangent(op);
  // Only under a sum do all devices know the cotangent of the root's part.
  if (op.getCombiner() != Combiner::Sum) {
    MeshOp mesh = getMesh(op);
    dy = BroadcastOp::create(sweep.getBuilder(), op.getLoc(), dy, mesh,
                             mesh.resolve(op.getAxes()),
                             static_cast<int64_t>(op.getRoot()));
  }
  sweep.accumulate(op.getInput(), dy);
}

void mw::attachCollectiveGradients(MLIRContext &context) {
  attachGradient<CommActionOp, transposeAction>(context);
  attachGradient<AllGatherOp, transposeGather>(context);
  attachGradient<LocalSliceOp, transposeSlice>(context);
  attachGradient<AllToAllOp, transposeAllToAll>(context);
  attachGradient<RaggedAllToAllOp, transposeRagged>(context);
  attachGradient<PermuteOp, transposePermute>(context);
  attachGradient<AllReduceOp, transposeAllReduce>(context);
  attachGradient<ReduceScatterOp, transposeReduceScatter>(context);
  attachGradient<BroadcastOp, transposeBroadcast>(context);
  attachGradient<MakePendingOp, transposeMakePending>(context);
}
