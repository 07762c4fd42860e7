//===- ScheduleComm.cpp - Starts and waits --------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Hardware.h"
#include "Analysis/NcclForms.h"
#include "Analysis/PeakMemory.h"
#include "Analysis/Pipelines.h"
#include "Dialect/StepSettings.h"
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

/// A barrier that has moved ahead of the value that it waited for takes
/// another: one that is still needed after it, and so takes no more memory for
/// that.
static void reanchorBarriers(const BlockGraph &graph) {
  DenseSet<Operation *> computing;
  for (const BlockNode &node : graph.nodes)
    if (node.isFixed() && node.op->getNumOperands() > 0)
      computing.insert(node.op);
  for (Operation *barrier : graph.gatherBarriers) {
    Operation *maker = barrier->getOperand(1).getDefiningOp();
    if (!maker || maker->getBlock() != barrier->getBlock() ||
        maker->isBeforeInBlock(barrier))
      continue;
    Operation *user = barrier;
    while (user->getNextNode() && !computing.contains(user))
      user = user->getNextNode();
    Value anchor = barrier->getOperand(0);
    for (Value operand : llvm::reverse(user->getOperands()))
      if (Operation *source = operand.getDefiningOp();
          source && source->getBlock() == barrier->getBlock() &&
          source->getNumOperands() > 0 && source->isBeforeInBlock(barrier))
        anchor = operand;
    barrier->setOperand(1, anchor);
    barrier->getResult(1).setType(anchor.getType());
  }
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
  reanchorBarriers(graph);
}

namespace {
class CommScheduler {
public:
  CommScheduler(function_ref<bool(Operation *)> mayLaunch,
                const ScheduleCommOptions &options,
                const meshwright::Machine &machine)
      : mayLaunch(mayLaunch), options(options), machine(machine) {}

  /// Schedules `root`, or each op of it if it is a module, within the memory
  /// limit.
  void run(Operation *root);

private:
  using RoomFn = function_ref<double(Operation *)>;
  void scheduleBlocks(Operation *root, RoomFn getRoom);

  function_ref<bool(Operation *)> mayLaunch;
  const ScheduleCommOptions &options;
  const meshwright::Machine &machine;
};
} // namespace

/// `getRoom` is null if there is no limit.
void CommScheduler::scheduleBlocks(Operation *root, RoomFn getRoom) {
  llvm::MapVector<Block *, MeshOp> blocks;
  root->walk([&](CollectiveOpInterface op) {
    if (mayLaunch(op) && !isa<StartOp>(op->getParentOp()) &&
        mayHaveSSADominance(*op->getParentRegion()) &&
        op->getBlock()->mightHaveTerminator() &&
        !blocks.contains(op->getBlock()))
      blocks[op->getBlock()] = MeshOp::lookup(op, op.getMeshAttr());
  });

  for (auto [block, mesh] : blocks) {
    meshwright::CostModel costs(mesh.getMesh(), machine);
    KernelTimes kernels(machine);
    BlockGraph graph(*block, mayLaunch, costs, kernels);
    auto memory = static_cast<double>(options.overlapBytes);
    if (getRoom) {
      for (BlockNode &node : graph.nodes)
        node.room = getRoom(node.op);
    } else if (graph.regatherBytes > 0) {
      // Whoever gathers weights twice to save memory can spare one that is
      // fetched ahead, and two gradients, but no buckets.
      memory = std::min(memory, 3 * graph.regatherBytes);
    }
    Schedule schedule =
        findSchedule(graph, Streams(costs, StepSettings::get(root).isEager),
                     static_cast<double>(options.bucketBytes), memory);
    if (llvm::any_of(schedule.launches, needsStart))
      applySchedule(*block, graph, schedule);
  }
}

void CommScheduler::run(Operation *root) {
  if (auto module = dyn_cast<ModuleOp>(root)) {
    for (Operation &op : module.getOps())
      if (op.getNumRegions() > 0)
        run(&op);
    return;
  }
  auto function = dyn_cast<FunctionOpInterface>(root);
  if (!function || options.memoryLimit == noMemoryLimit)
    return scheduleBlocks(root, nullptr);
  MemoryUse use = estimateMemory(function);
  double limit = static_cast<double>(options.memoryLimit) -
                 options.optimizerState * use.parameterBytes -
                 getBytesBesidePass(function, use);
  if (use.peakBytes > limit)
    return scheduleBlocks(root, nullptr);

  // The room is for the collectives' own buffers, but glue moves with them. So
  // the result is measured.
  for (double share : {1.0, 0.5, 0.125}) {
    Region original;
    IRMapping unused;
    function.getFunctionBody().cloneInto(&original, unused);
    scheduleBlocks(root, [&](Operation *op) {
      return share * (limit - use.bytesDuring.lookup_or(op, use.peakBytes));
    });
    if (estimateMemory(function).peakBytes <= limit)
      return;
    function.getFunctionBody().takeBody(original);
    use = estimateMemory(function);
  }
}

static LogicalResult schedule(Operation *root,
                              function_ref<bool(Operation *)> mayLaunch,
                              const ScheduleCommOptions &options) {
  FailureOr<meshwright::Machine> machine = loadMachine(root);
  if (succeeded(machine))
    CommScheduler(mayLaunch, options, *machine).run(root);
  return machine;
}

namespace {
struct ScheduleCommPass : mw::impl::ScheduleCommBase<ScheduleCommPass> {
  using Base::Base;

  void runOnOperation() override {
    auto mayLaunch = [&](Operation *op) {
      // The ranks of a pipeline are scheduled apart, and must keep one order.
      return (sendsData(op) || isa<RaggedAllToAllOp>(op)) &&
             !usesStageAxis(op) &&
             (anyForm || hasNcclForm(cast<CollectiveOpInterface>(op)));
    };
    if (failed(schedule(getOperation(), mayLaunch,
                        {.bucketBytes = bucketBytes,
                         .overlapBytes = overlapBytes,
                         .memoryLimit = memoryLimit,
                         .optimizerState = optimizerState})))
      signalPassFailure();
  }
};

struct OverlapExchangesPass
    : mw::impl::OverlapExchangesBase<OverlapExchangesPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(schedule(
            getOperation(), llvm::IsaPred<RaggedAllToAllOp>,
            {.memoryLimit = memoryLimit, .optimizerState = optimizerState})))
      signalPassFailure();
  }
};
} // namespace
