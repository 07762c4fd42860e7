//===- ScheduleComm.cpp - Starts and waits --------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/NcclForms.h"
#include "Analysis/PeakMemory.h"
#include "Transforms/Comm/Schedule/Schedule.h"
#include "meshwright/Dialect/RaggedOps.h"
#include "meshwright/Transforms/OptimizeComm.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/RegionKindInterface.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::mw {
#define GEN_PASS_DEF_OVERLAPEXCHANGES
#define GEN_PASS_DEF_SCHEDULECOMM
#include "meshwright/Transforms/Comm/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

static bool needsStart(const Launch &launch) {
  return launch.collectives.size() > 1 || launch.isOverlapped;
}

WaitOp mw::buildLaunch(OpBuilder builder, ArrayRef<Operation *> collectives) {
  SmallVector<OpOperand *> uses;
  SmallVector<Value> outputs;
  for (Operation *op : collectives) {
    uses.push_back(&op->getOpOperand(0));
    outputs.push_back(op->getResult(0));
  }
  for (Operation *op : collectives)
    for (OpOperand &counts : op->getOpOperands().drop_front())
      uses.push_back(&counts);
  // Each collective keeps its own location, so one is enough for the whole.
  Location loc = collectives.front()->getLoc();
  TypeRange types = ValueRange(outputs);
  auto start = StartOp::create(
      builder, loc, types,
      llvm::map_to_vector(uses, [](OpOperand *use) { return use->get(); }));
  auto wait =
      WaitOp::create(builder, loc, types, start.getPending(), start.getSent());

  Block *body = builder.createBlock(&start.getBody());
  for (OpOperand *use : uses)
    use->set(
        body->addArgument(use->get().getType(), use->getOwner()->getLoc()));
  for (auto [op, result] : llvm::zip_equal(collectives, wait.getOutputs())) {
    op->getResult(0).replaceAllUsesWith(result);
    op->moveBefore(body, body->end());
  }
  InFlightOp::create(builder, loc, outputs);
  return wait;
}

/// Reorders `block` by moving each op to its end in turn.
static void applySchedule(Block &block, const BlockGraph &graph,
                          const Schedule &schedule) {
  SmallVector<WaitOp> waits(schedule.launches.size());
  auto append = [&](Operation *op) {
    if (op != &block.back())
      op->moveBefore(&block, block.end());
  };
  for (auto [kind, index] : schedule.steps) {
    switch (kind) {
    case Schedule::Step::Run:
      append(graph.nodes[index].op);
      break;
    case Schedule::Step::Start:
      if (const Launch &launch = schedule.launches[index]; needsStart(launch))
        waits[index] =
            buildLaunch(OpBuilder::atBlockEnd(&block), launch.collectives);
      else
        append(launch.collectives.front());
      break;
    case Schedule::Step::Wait:
      if (waits[index])
        append(waits[index]);
      break;
    }
  }
}

/// Schedules every block within `root`. Returns whether any has changed.
static bool scheduleBlocks(Operation *root,
                           function_ref<bool(Operation *)> mayLaunch,
                           double bucketBytes, double overlapBytes) {
  SetVector<Block *> blocks;
  root->walk([&](Operation *op) {
    if (mayLaunch(op) && !isa<StartOp>(op->getParentOp()) &&
        mayHaveSSADominance(*op->getParentRegion()) &&
        op->getBlock()->mightHaveTerminator())
      blocks.insert(op->getBlock());
  });

  bool hasChanged = false;
  for (Block *block : blocks) {
    BlockGraph graph(*block, mayLaunch);
    // Whoever gathers weights twice to save memory does not want it spent on
    // buckets of their gradients.
    double memory = overlapBytes;
    if (graph.regatherBytes > 0)
      memory = std::min(memory, graph.regatherBytes);
    Schedule schedule = findSchedule(graph, bucketBytes, memory);
    if (llvm::none_of(schedule.launches, needsStart))
      continue;
    applySchedule(*block, graph, schedule);
    hasChanged = true;
  }
  return hasChanged;
}

/// Schedules `root`, or each op of it if it is a module, within the memory
/// limit.
static bool schedule(Operation *root, function_ref<bool(Operation *)> mayLaunch,
                     const ScheduleCommOptions &options) {
  if (auto module = dyn_cast<ModuleOp>(root))
    return llvm::count_if(module.getOps(), [&](Operation &op) {
      return op.getNumRegions() > 0 && schedule(&op, mayLaunch, options);
    });

  auto bucket = static_cast<double>(options.bucketBytes);
  auto overlap = static_cast<double>(options.overlapBytes);
  auto function = dyn_cast<FunctionOpInterface>(root);
  auto getRoom = [&] {
    return static_cast<double>(options.memoryLimit) -
           estimateMemory(function).getBytesWithOptimizer(
               options.optimizerState);
  };
  double room =
      function && options.memoryLimit != noMemoryLimit ? getRoom() : -1;
  if (room < 0)
    return scheduleBlocks(root, mayLaunch, bucket, overlap);

  // The allowance bounds only the collectives' own buffers, and those need not
  // add to the peak, so each is tried.
  for (double allowance : {overlap, room, room / 4}) {
    Region original;
    IRMapping unused;
    function.getFunctionBody().cloneInto(&original, unused);
    if (!scheduleBlocks(root, mayLaunch, bucket,
                        std::min(allowance, overlap)) ||
        getRoom() >= 0)
      break;
    function.getFunctionBody().takeBody(original);
  }
  return true;
}

namespace {
struct ScheduleCommPass : mw::impl::ScheduleCommBase<ScheduleCommPass> {
  using Base::Base;

  void runOnOperation() override {
    auto mayLaunch = [&](Operation *op) {
      return (sendsData(op) || isa<RaggedAllToAllOp>(op)) &&
             (anyForm || hasNcclForm(cast<CollectiveOpInterface>(op)));
    };
    if (!schedule(getOperation(), mayLaunch,
                  {.bucketBytes = bucketBytes,
                   .overlapBytes = overlapBytes,
                   .memoryLimit = memoryLimit,
                   .optimizerState = optimizerState}))
      markAllAnalysesPreserved();
  }
};

struct OverlapExchangesPass
    : mw::impl::OverlapExchangesBase<OverlapExchangesPass> {
  using Base::Base;

  void runOnOperation() override {
    if (!schedule(
            getOperation(), llvm::IsaPred<RaggedAllToAllOp>,
            {.memoryLimit = memoryLimit, .optimizerState = optimizerState}))
      markAllAnalysesPreserved();
  }
};
} // namespace
