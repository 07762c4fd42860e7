//===- Partition.cpp - One device's program -------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Rules and layouts speak of global types, so the whole function is read before
// any of it changes. Ops then become local in place.
//
//===----------------------------------------------------------------------===//

#include "meshwright/Transforms/Partition.h"
#include "Builders/DynamicBlocks.h"
#include "Transforms/Common/Causes.h"
#include "Transforms/Common/FactorAxes.h"
#include "Transforms/Common/Functions.h"
#include "Transforms/Common/ManualRegions.h"
#include "Transforms/Common/Signature.h"
#include "Transforms/Partition/Repeats.h"
#include "Transforms/Partition/Windows.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/OpaqueOps.h"
#include "meshwright/Sharding/Reshard.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <deque>

namespace mlir::mw {
#define GEN_PASS_DEF_PARTITION
#include "meshwright/Transforms/Partition/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;
using meshwright::CollectiveKind;

namespace {

class Partitioner {
public:
  Partitioner(FunctionOpInterface function, MeshOp mesh)
      : function(function), mesh(mesh), rewriter(function.getContext()) {}

  LogicalResult run();

private:
  LogicalResult plan(Computation &&site);
  LogicalResult plan(const Transfer &site);
  bool planRepeat(Operation *op);
  void planLocalType(Value value);
  Type localizeBoundary(Type type, DictionaryAttr &attrs);
  void localizeSignature();
  void removeAnnotations();

  struct Fetch {
    OpOperand *use;
    int64_t globalExtent;
    WindowRead read;
  };
  struct SplitOp {
    ShardingRuleOpInterface op;
    OpPartition partition;
    SmallVector<Fetch, 0> fetches;
  };
  struct Reshard {
    ReshardOp op;
    RankedTensorType globalType;
    const meshwright::ReshardPlan *plan;
  };

  void planWindows(SplitOp &split);
  void divideScratchSizes(Operation *op);

  FunctionOpInterface function;
  MeshOp mesh;
  IRRewriter rewriter;
  meshwright::ReshardPlanner planner;
  std::deque<SplitOp> splitOps;
  DenseMap<Operation *, OpPartition *> rangeMakers;
  Repeats repeats;
  DenseSet<Operation *> unsplit;
  /// Each op that takes its types and its split from an earlier one, and that.
  SmallVector<std::pair<OpaqueOp, OpaqueOp>> copies;
  SmallVector<Reshard> reshards;
  /// Values that no rule describes, and so no op will give a local type.
  SmallVector<std::pair<Value, Type>> localTypes;
};

} // namespace

LogicalResult Partitioner::plan(Computation &&site) {
  FailureOr<FactorAxes> axes = readFactorAxes(site, mesh);
  if (failed(axes))
    return failure();
  OpPartition partition(site.op, mesh, std::move(site.rule), std::move(*axes));
  if (isa<ToGlobalOp>(site.op))
    planLocalType(site.op->getResult(0));
  if (!partition.isAnySplit()) {
    unsplit.insert(site.op);
    return success();
  }
  if (auto structured = dyn_cast<linalg::LinalgOp>(site.op))
    for (auto [index, init] : llvm::enumerate(structured.getDpsInits()))
      if (isScratch(init))
        localTypes.emplace_back(init, partition.getLocalType(index));
  splitOps.push_back(
      {cast<ShardingRuleOpInterface>(site.op), std::move(partition), {}});
  if (splitOps.back().partition.getRule().makesAnyRange)
    rangeMakers[site.op] = &splitOps.back().partition;
  return success();
}

/// Returns whether `op` needs no plan of its own. A window needs a fetch.
bool Partitioner::planRepeat(Operation *op) {
  Operation *first = repeats.findFirst(op);
  if (unsplit.contains(first))
    return true;
  auto opaque = dyn_cast<OpaqueOp>(op);
  if (first == op || !opaque || !opaque.getRuleAttr().getWindows().empty())
    return false;
  copies.emplace_back(op, first);
  return true;
}

/// Where an op that only moves elements feeds a window, as a pad feeds a
/// convolution, it makes the window directly, and data crosses devices once.
void Partitioner::planWindows(SplitOp &split) {
  for (const OperandRule &operand : split.partition.getRule().operands) {
    SmallVector<WindowRead> reads = getWindowReads(split.partition, operand);
    if (reads.empty())
      continue;
    Value value = operand.use->get();
    auto action = value.getDefiningOp<CommActionOp>();
    Value made = action && value.hasOneUse() ? action.getInput() : value;
    OpPartition *maker =
        made.hasOneUse() ? rangeMakers.lookup(made.getDefiningOp()) : nullptr;
    for (const WindowRead &read : reads) {
      if (maker)
        maker->setRange(
            maker->getRule().results.front().dims[read.dim].factors.front(),
            read.range);
      else
        split.fetches.push_back(
            {operand.use,
             cast<ShapedType>(value.getType()).getDimSize(read.dim), read});
    }
    if (maker)
      localTypes.emplace_back(value, maker->getLocalType(0));
  }
}

void Partitioner::divideScratchSizes(Operation *op) {
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (!structured)
    return;
  for (auto [init, result] :
       llvm::zip_equal(structured.getDpsInits(), op->getResults())) {
    auto empty = init.getDefiningOp<tensor::EmptyOp>();
    if (empty && !empty.getDynamicSizes().empty() && isScratch(init))
      divideDynamicSizes(rewriter, empty.getDynamicSizesMutable(),
                         empty.getType().getShape(), getLayout(result, mesh));
  }
}

void Partitioner::planLocalType(Value value) {
  if (isa<RankedTensorType>(value.getType()))
    localTypes.emplace_back(
        value, getLocalType(value.getType(), getLayout(value, mesh)));
}

LogicalResult Partitioner::plan(const Transfer &site) {
  for (Value target : site.edge.targets)
    planLocalType(target);
  if (auto reshard = dyn_cast<ReshardOp>(site.op))
    reshards.push_back({reshard, site.getType(),
                        &planner.getPlan(site.getType().getShape(),
                                         getLayout(reshard.getInput(), mesh),
                                         site.getLayout(mesh))});
  return checkAgreement(site, mesh);
}

/// Returns the type of a shard, and records the global one in `attrs`.
Type Partitioner::localizeBoundary(Type type, DictionaryAttr &attrs) {
  auto tensorType = dyn_cast<RankedTensorType>(type);
  if (!tensorType)
    return type;
  auto sharding = attrs.getAs<ShardingAttr>(MWDialect::shardingAttrName);
  Layout layout = sharding ? mesh.resolve(sharding)
                           : Layout::getReplicated(tensorType.getRank());
  NamedAttrList list(attrs);
  list.set(MWDialect::shardingAttrName, mesh.getShardingAttr(layout));
  list.set(MWDialect::globalTypeAttrName, TypeAttr::get(type));
  attrs = list.getDictionary(type.getContext());
  return getLocalType(type, layout);
}

void Partitioner::localizeSignature() {
  Boundary inputs = Boundary::getArguments(function);
  Boundary results = Boundary::getResults(function);
  for (auto [type, attrs, argument] :
       llvm::zip_equal(inputs.types, inputs.attrs, function.getArguments())) {
    type = localizeBoundary(type, attrs);
    argument.setType(type);
  }
  for (auto [type, attrs] : llvm::zip_equal(results.types, results.attrs))
    type = localizeBoundary(type, attrs);
  setSignature(function, inputs, results);
  function->setAttr(MWDialect::partitionedAttrName, mesh.getSymbolRef());
}

/// What is left by now already agrees, or is inside an op that runs whole.
void Partitioner::removeAnnotations() {
  StringAttr name = rewriter.getStringAttr(MWDialect::shardingAttrName);
  SmallVector<Operation *> forwarders;
  walkTensorOps(function, [&](Operation *op) {
    op->removeDiscardableAttr(name);
    if (isa<ShardingConstraintOp, ReshardOp>(op))
      forwarders.push_back(op);
  });
  for (Operation *op : forwarders)
    rewriter.replaceOp(op, op->getOperands());
}

/// Applies `step` to `input`, which is part of a tensor of `globalType`.
static Value buildStep(OpBuilder &builder, Location loc, MeshOp mesh,
                       Value input, RankedTensorType globalType,
                       const meshwright::ReshardStep &step) {
  Type type = getLocalType(globalType, step.target);
  auto finish = [&](auto op) -> Value {
    op.setTransitionAttr(TransitionAttr::get(
        builder.getContext(), globalType.getShape(),
        mesh.getShardingAttr(step.source), mesh.getShardingAttr(step.target)));
    return op;
  };
  switch (step.kind) {
  case CollectiveKind::AllReduce:
    return finish(AllReduceOp::create(builder, loc, input, mesh, step.axes,
                                      step.source.combiner));
  case CollectiveKind::AllGather:
    return finish(
        AllGatherOp::create(builder, loc, type, input, mesh, step.concatAxes));
  case CollectiveKind::ReduceScatter:
    return finish(ReduceScatterOp::create(
        builder, loc, type, input, mesh, step.splitAxes, step.source.combiner));
  case CollectiveKind::AllToAll:
    return finish(AllToAllOp::create(builder, loc, type, input, mesh,
                                     step.concatAxes, step.splitAxes));
  case CollectiveKind::Permute:
    return finish(PermuteOp::create(builder, loc, input, mesh, step.axes,
                                    step.targetAxes));
  case CollectiveKind::LocalSlice:
    return finish(
        LocalSliceOp::create(builder, loc, type, input, mesh, step.splitAxes));
  case CollectiveKind::MakePending:
    return finish(MakePendingOp::create(builder, loc, input, mesh, step.axes,
                                        step.target.combiner));
  case CollectiveKind::Broadcast:
    break;
  }
  llvm_unreachable("no layout is held by one device alone");
}

LogicalResult Partitioner::run() {
  bool allAgree = true;
  forEachSite(
      function,
      [&](Computation &&site) {
        allAgree = allAgree && succeeded(plan(std::move(site)));
      },
      [&](Transfer &&site) { allAgree = allAgree && succeeded(plan(site)); },
      [&](Operation *op) { return planRepeat(op); });
  if (!allAgree)
    return failure();
  walkTensorOps(function, [&](Operation *op) {
    if (isa<CommActionOp>(op))
      planLocalType(op->getResult(0));
  });
  for (SplitOp &split : llvm::reverse(splitOps))
    planWindows(split);

  localizeSignature();
  for (auto [value, type] : localTypes)
    value.setType(type);
  // An op may inspect its operands' types, so all are local before it looks.
  for (SplitOp &split : splitOps)
    split.partition.retypeResults(rewriter, split.op);
  for (auto [op, first] : copies)
    for (auto [result, type] :
         llvm::zip_equal(op.getResults(), first.getResultTypes()))
      result.setType(type);

  for (auto [op, globalType, steps] : reshards) {
    rewriter.setInsertionPoint(op);
    Value shard = op.getInput();
    for (const meshwright::ReshardStep &step : *steps)
      shard = buildStep(rewriter, op.getLoc(), mesh, shard, globalType, step);
    rewriter.replaceOp(op, shard);
  }
  for (auto &[op, partition, fetches] : splitOps) {
    rewriter.setInsertionPoint(op);
    divideScratchSizes(op);
    for (const auto &[use, globalExtent, read] : fetches) {
      Value shard = use->get();
      use->set(fetchWindow(rewriter, getCauseLoc(CauseKind::Window, *use), mesh,
                           shard, globalExtent, read));
      if (auto slice = shard.getDefiningOp<LocalSliceOp>();
          slice && slice->use_empty())
        rewriter.eraseOp(slice);
    }
    op.localize(rewriter, partition);
  }
  for (auto [op, first] : copies) {
    op.setMeshAttr(first.getMeshAttr());
    op.setSplitAttr(first.getSplitAttr());
  }
  removeAnnotations();
  inlineManualRegions(function, mesh);
  return success();
}

namespace {
struct PartitionPass : mw::impl::PartitionBase<PartitionPass> {
  void runOnOperation() override {
    auto partition = [](FunctionOpInterface function, MeshOp mesh) {
      return Partitioner(function, mesh).run();
    };
    if (failed(forEachFunctionToShard(getOperation(), partition)))
      signalPassFailure();
  }
};
} // namespace
