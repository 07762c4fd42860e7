//===- ManualRegions.cpp - Manual regions in the pipeline -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Common/ManualRegions.h"
#include "Analysis/Variance.h"
#include "Builders/Tensors.h"
#include "Dialect/Imported.h"
#include "Transforms/Common/Functions.h"
#include "Transforms/Common/Rewrites.h"
#include "meshwright/Dialect/Annotations.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::mw;

/// For a tensor like `value`, no axes on any dimension.
static std::vector<AxisList> getUnsplit(Value value) {
  return std::vector<AxisList>(getTensorType(value).getRank());
}

SmallVector<ManualOp> mw::getOutermostManualRegions(Operation *root) {
  SmallVector<ManualOp> regions;
  walkTensorOps(root, [&](Operation *op) {
    if (isa<ManualOp>(op) && !op->getParentOfType<ManualOp>())
      regions.push_back(cast<ManualOp>(op));
  });
  return regions;
}

//===----------------------------------------------------------------------===//
// ManualBuilder
//===----------------------------------------------------------------------===//

ManualBuilder::ManualBuilder(Location loc, MeshOp mesh, AxisSpan axes)
    : ImplicitLocOpBuilder(loc, loc.getContext()), mesh(mesh),
      manualAxes(mesh.getAxisListAttr(axes)) {
  createBlock(&body);
}

Value ManualBuilder::addInput(Value tensor, AxisSpan axes, unsigned dim) {
  Layout layout{getUnsplit(tensor), {}};
  layout.dims[dim].assign(axes.begin(), axes.end());
  inputs.push_back(tensor);
  inputAxes.push_back(mesh.getAxesPerDimAttr(layout.dims));
  return body.addArgument(getLocalType(tensor.getType(), layout), getLoc());
}

void ManualBuilder::addResult(Value block, AxisSpan axes, unsigned dim) {
  std::vector<AxisList> dims = getUnsplit(block);
  dims[dim].assign(axes.begin(), axes.end());
  SmallVector<int64_t> shape(getTensorType(block).getShape());
  shape[dim] *= getGroupSize(axes);
  blocks.push_back(block);
  resultAxes.push_back(mesh.getAxesPerDimAttr(dims));
  resultTypes.push_back(getTensorType(block).clone(shape));
}

ManualOp ManualBuilder::finish(OpBuilder &outer) {
  ManualReturnOp::create(*this, blocks);
  auto op = ManualOp::create(outer, getLoc(), resultTypes, mesh.getSymbolRef(),
                             manualAxes, inputs, getArrayAttr(inputAxes),
                             getArrayAttr(resultAxes));
  op.getBody().takeBody(body);
  return op;
}

//===----------------------------------------------------------------------===//
// Preparation
//===----------------------------------------------------------------------===//

/// `value` below a constraint that starts its dimensions with `axes`, so that
/// they spread through the code around the region.
static Value suggestSplit(OpBuilder &builder, ManualOp region, Value value,
                          AxesPerDimAttr axes) {
  if (flatten(axes).getAxes().empty())
    return value;
  auto dims = llvm::map_to_vector(axes.getDims(), [&](AxisListAttr list) {
    return DimShardingAttr::get(builder.getContext(), list.getAxes(),
                                /*open=*/true, /*priority=*/std::nullopt);
  });
  return ShardingConstraintOp::create(
      builder, region.getLoc(), value,
      ShardingAttr::get(builder.getContext(), region.getMeshAttr(), dims,
                        /*replicated=*/{}, /*unreduced=*/{}, Combiner::Sum));
}

static void addEntries(ManualOp region) {
  Block &body = region.getBody().front();
  OpBuilder outside(region), inside = OpBuilder::atBlockBegin(&body);
  SmallVector<OpOperand *> captures;
  visitUsedValuesDefinedAbove(
      region.getBody(), region.getBody(), [&](OpOperand *use) {
        bool isEntry = isa<ToLocalOp>(use->getOwner()) &&
                       use->getOwner()->getParentOp() == region;
        if (isa<RankedTensorType>(use->get().getType()) && !isEntry)
          captures.push_back(use);
      });
  DenseMap<Value, Value> entered;
  for (OpOperand *use : captures) {
    Value &local = entered[use->get()];
    if (!local)
      local = ToLocalOp::create(
          inside, region.getLoc(), use->get().getType(), use->get(),
          region.getMeshOp().getAxesPerDimAttr(getUnsplit(use->get())));
    use->set(local);
  }

  for (auto [input, argument, axes] :
       llvm::zip_equal(region.getInputs(), body.getArguments(),
                       region.getInAxes().getAsRange<AxesPerDimAttr>()))
    argument.replaceAllUsesWith(
        ToLocalOp::create(inside, region.getLoc(), argument.getType(),
                          suggestSplit(outside, region, input, axes), axes));
  body.eraseArguments(0, body.getNumArguments());
  region.getInputsMutable().clear();
  region.setInAxesAttr(outside.getArrayAttr({}));
}

static void addExits(ManualOp region) {
  Operation *exit = region.getTerminator();
  OpBuilder inside(exit), outside(region.getContext());
  outside.setInsertionPointAfter(region);
  SmallVector<Attribute> unsplit;
  for (auto [returned, result] :
       llvm::zip_equal(exit->getOpOperands(), region.getResults())) {
    AxesPerDimAttr axes = region.getResultAxes(returned.getOperandNumber());
    unsplit.push_back(region.getMeshOp().getAxesPerDimAttr(getUnsplit(result)));
    if (axes == unsplit.back())
      continue;
    returned.set(ToGlobalOp::create(inside, region.getLoc(), result.getType(),
                                    returned.get(), axes));
    Value suggested = suggestSplit(outside, region, result, axes);
    result.replaceAllUsesExcept(suggested, suggested.getDefiningOp());
  }
  region.setOutAxesAttr(inside.getArrayAttr(unsplit));
}

/// Whether `value` is in a region only on its way out.
static bool isLeaving(Value value) {
  while (auto reshard = value.getDefiningOp<ReshardOp>())
    value = reshard.getInput();
  return value.getDefiningOp<ToGlobalOp>();
}

/// Checks that `op`, in a manual region, uses each axis as the right kind.
static LogicalResult checkAxes(Operation *op, MeshOp mesh) {
  AxisList manual = getManualAxesAround(op);
  auto fail = [&](AxisSpan axes) {
    return emitError(op->getLoc()) << "'" << op->getName() << "' uses "
                                   << mesh.getMesh().toString(axes) << ", but ";
  };
  auto overlaps = [&](AxisSpan axes) {
    return llvm::any_of(axes, [&](const AxisRef &axis) {
      return conflictsWithAny(axis, manual);
    });
  };
  if (auto nested = dyn_cast<ManualOp>(op);
      nested && overlaps(mesh.resolve(nested.getAxes())))
    return fail(mesh.resolve(nested.getAxes()))
           << "a region around it is already manual along "
           << mesh.getMesh().toString(manual);
  for (Value result : op->getResults()) {
    ShardingAttr sharding = getSharding(result);
    AxisList axes =
        sharding ? mesh.resolve(sharding).getVaryingAxes() : AxisList();
    if (overlaps(axes) && !isLeaving(result))
      return fail(axes) << "in a manual region over "
                        << mesh.getMesh().toString(manual)
                        << " a sharding can name only other axes";
  }

  AxisList group;
  if (auto index = dyn_cast<AxisIndexOp>(op))
    group = mesh.resolve(index.getAxes());
  else if (auto collective = dyn_cast<CollectiveOpInterface>(op);
           collective && !isa<CommActionOp>(op))
    group = mesh.resolve(collective.getGroupAxes());
  if (!coversAxes(manual, group))
    return fail(group) << "its region is manual only along "
                       << mesh.getMesh().toString(manual);
  return success();
}

/// Checks that the pipeline can see every collective and every path to it.
static LogicalResult checkNesting(Operation *op) {
  if (isa<MakePendingOp>(op))
    return op->emitOpError("cannot be in a manual region, where no value is "
                           "pending; select by 'mw.axis_index' instead");
  if (isa<ShardedControlFlowOpInterface>(op) &&
      llvm::any_of(op->getRegions(), [](Region &region) {
        return llvm::hasNItemsOrMore(region, 2);
      }))
    return op->emitOpError(
        "has several blocks, which a manual region cannot hold");
  if (!isa<CollectiveOpInterface, ManualOp>(op) || isa<CommActionOp>(op))
    return success();
  for (Operation *parent = op->getParentOp(); !isa<FunctionOpInterface>(parent);
       parent = parent->getParentOp())
    if (!isa<ShardedControlFlowOpInterface>(parent))
      return op->emitOpError("cannot be inside '")
             << parent->getName() << "', which runs as one op";
  return success();
}

/// Gives all devices along `axes` what the first one returns.
static void broadcastResult(ManualOp region, OpOperand &returned,
                            AxisSpan axes) {
  auto exit = returned.get().getDefiningOp<ToGlobalOp>();
  OpOperand &local = exit ? exit->getOpOperand(0) : returned;
  OpBuilder builder(local.getOwner());
  local.set(BroadcastOp::create(builder, region.getLoc(), local.get(),
                                region.getMeshOp(), axes, /*root=*/0));
}

/// Checks that devices agree on each result, along the axes that do not split
/// it. JAX checks that itself, unless its user has vouched for it with
/// `check_vma=False`, and then takes the first device's value.
static LogicalResult checkResults(ManualOp region, const Variance &variance) {
  bool isImported =
      region->getParentOfType<FunctionOpInterface>()->hasAttr(importedAttrName);
  MeshOp mesh = region.getMeshOp();
  for (OpOperand &returned : region.getTerminator()->getOpOperands()) {
    AxisList axes = variance.get(returned.get());
    axes =
        subtractAxes(axes, subtractAxes(axes, mesh.resolve(region.getAxes())));
    if (!axes.empty() && isImported)
      broadcastResult(region, returned, axes);
    else if (!axes.empty())
      return emitError(returned.getOwner()->getLoc())
             << "result " << returned.getOperandNumber()
             << " of this manual region may differ along "
             << mesh.getMesh().toString(axes)
             << ", which does not split it; reduce or gather it, or name those "
                "axes in 'outs'";
  }
  return success();
}

LogicalResult mw::prepareManualRegions(FunctionOpInterface function) {
  for (ManualOp outermost : getOutermostManualRegions(function)) {
    MeshOp mesh = outermost.getMeshOp();
    WalkResult checked = outermost->walk([&](Operation *op) -> WalkResult {
      return failure(failed(checkAxes(op, mesh)) || failed(checkNesting(op)));
    });
    if (checked.wasInterrupted())
      return failure();
    outermost->walk([](ManualOp region) {
      addEntries(region);
      addExits(region);
    });
    Variance variance(outermost);
    checked = outermost->walk([&](ManualOp region) -> WalkResult {
      return checkResults(region, variance);
    });
    if (checked.wasInterrupted())
      return failure();
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Partitioning
//===----------------------------------------------------------------------===//

void mw::dropManualAxes(FunctionOpInterface function, MeshOp mesh) {
  auto visit = [&](Operation *op) {
    auto drop = [&](Value value) {
      if (!getSharding(value))
        return;
      AxisList manual = getManualAxesAround(op);
      Layout layout = getLayout(value, mesh);
      for (AxisList &axes : layout.dims)
        axes = subtractAxes(axes, manual);
      layout.setUnreduced(subtractAxes(layout.unreduced, manual),
                          layout.combiner);
      setSharding(value, mesh.getShardingAttr(layout));
    };
    if (isa<ShardingConstraintOp, ReshardOp>(op) &&
        !isLeaving(op->getResult(0)))
      drop(op->getResult(0));
    else if (auto controlFlow = dyn_cast<ShardedControlFlowOpInterface>(op))
      for (const DataFlowEdge &edge : controlFlow.getDataFlowEdges())
        drop(edge.targets.front());
  };
  for (ManualOp region : getOutermostManualRegions(function))
    walkTensorOps(region, visit);
}

void mw::inlineManualRegion(ManualOp region) { inlineFirstRegion(region); }

void mw::inlineManualRegions(FunctionOpInterface function, MeshOp mesh) {
  IRRewriter rewriter(function.getContext());
  AxisList manual;
  auto visit = [&](Operation *op) {
    if (isa<ToLocalOp, ToGlobalOp>(op))
      return rewriter.replaceOp(op, op->getOperands());
    // These layouts know nothing of the manual axes.
    if (auto collective = dyn_cast<CollectiveOpInterface>(op);
        collective && collective.getTransitionAttr())
      op->setInherentAttr(rewriter.getStringAttr("transition"), nullptr);
    auto region = dyn_cast<ManualOp>(op);
    if (!region)
      return;
    // Whole axes, as the parts that different regions use need not fit
    // together.
    for (const AxisRef &axis : mesh.resolve(region.getAxes()))
      manual = uniteAxes(manual, AxisList{mesh.getMesh().getAxis(axis.axis)});
    inlineManualRegion(region);
  };
  for (ManualOp region : getOutermostManualRegions(function))
    region->walk(visit);
  if (!manual.empty())
    function->setAttr(MWDialect::manualAxesAttrName,
                      mesh.getAxisListAttr(manual));
}
