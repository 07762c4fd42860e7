//===- Pipelines.cpp - What a pipeline takes and holds --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Pipelines.h"
#include "meshwright/Dialect/Annotations.h"

using namespace mlir;
using namespace mlir::mw;
using meshwright::Machine;
using pipeline::StageCost;

static PipelineOp findPipeline(FunctionOpInterface function) {
  auto found = function.front().getOps<PipelineOp>();
  return found.empty() ? nullptr : *found.begin();
}

static double getBytes(TypeRange types) {
  return llvm::sum_of(llvm::map_range(types, getTensorBytes), 0.0);
}

pipeline::Schedule mw::getRunSchedule(PipelineOp op) {
  std::shared_ptr<const pipeline::Schedule> schedule =
      StageSettings::get(op)->getSchedule();
  bool hasBackward = llvm::any_of(op.getPasses(), [](PassOp pass) {
    return pass.getKind() != PassKind::Forward;
  });
  return hasBackward ? *schedule : schedule->withoutBackward();
}

static Traffic getTrafficAlongStages(Operation *op, double bytes) {
  MeshOp mesh = getPartitionMesh(op->getParentOfType<FunctionOpInterface>());
  return {meshwright::CollectiveKind::Permute,
          {*findStageAxis(mesh)},
          bytes,
          bytes};
}

std::optional<Traffic> mw::getMessageTraffic(PassOp pass) {
  std::shared_ptr<const pipeline::Schedule> schedule =
      StageSettings::get(pass)->getSchedule();
  auto stage = static_cast<int32_t>(pass.getStage());
  int32_t reader = stage + (pass.getKind() == PassKind::Forward ? 1 : -1);
  double bytes = getBytes(pass.getSentTypes());
  if (bytes == 0 || reader < 0 || reader >= schedule->getNumStages() ||
      schedule->getRankOf(reader) == schedule->getRankOf(stage))
    return std::nullopt;
  return getTrafficAlongStages(pass, bytes);
}

Traffic mw::getMessageTraffic(SendOp send) {
  return getTrafficAlongStages(send, getTensorBytes(send.getInput().getType()));
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

/// Fills in what the stages of `op` hold for a micro-batch.
static void addBytes(PipelineOp op, MutableArrayRef<StageCost> costs) {
  auto isReadBy = [](Value value, function_ref<bool(PassKind)> matches) {
    return llvm::any_of(value.getUsers(), [&](Operation *user) {
      return isa<PassOp>(user) && matches(cast<PassOp>(user).getKind());
    });
  };
  for (PassOp pass : op.getPasses()) {
    StageCost &cost = costs[pass.getStage()];
    double before = cost.savedBytes;
    for (Value result : pass.getResults()) {
      double bytes = getTensorBytes(result.getType());
      if (pass.getKind() == PassKind::Forward &&
          isReadBy(result, [](PassKind) { return true; }))
        cost.savedBytes += bytes;
      if (isReadBy(result, [](PassKind kind) {
            return kind == PassKind::WeightGradient;
          }))
        cost.weightSavedBytes += bytes;
    }
    // The player counts the larger of what is held before and after a pass.
    double growth = cost.savedBytes - before;
    if (pass.getKind() == PassKind::InputGradient)
      growth = std::max(0.0, cost.weightSavedBytes - before);
    MemoryUse use = estimateMemory(pass.getFunction());
    cost.transientBytes = std::max(
        cost.transientBytes, use.peakBytes - use.argumentBytes +
                                 getBytes(pass.getReceivedTypes()) - growth);
  }
}

static double getHeldBytes(PipelineOp op, ArrayRef<StageCost> costs) {
  int64_t rank = *getRank(op->getParentOfType<FunctionOpInterface>());
  return getPeakBytes(StageSettings::get(op)->getSchedule()->getActions(
                          static_cast<int32_t>(rank)),
                      costs);
}

double mw::getBytesInFlight(PipelineOp op) {
  std::vector<StageCost> costs(StageSettings::get(op)->numStages);
  addBytes(op, costs);
  return getHeldBytes(op, costs);
}

double mw::getBytesBesidePass(FunctionOpInterface function,
                              const MemoryUse &own) {
  std::optional<int64_t> rank = getRank(function);
  if (!rank)
    return 0;
  for (auto other : function->getBlock()->getOps<FunctionOpInterface>())
    if (other != function && getRank(other) == rank && findPipeline(other))
      return estimateMemory(other).bytesDuring.at(findPipeline(other)) -
             own.peakBytes;
  return 0;
}

//===----------------------------------------------------------------------===//
// Time
//===----------------------------------------------------------------------===//

static double &getSeconds(StageCost &cost, PassKind kind) {
  return kind == PassKind::Forward          ? cost.forward
         : kind == PassKind::WeightGradient ? cost.weightGradient
                                            : cost.inputGradient;
}

/// Gives each stage of `op` a part of `whole`, by the size of what it reads.
static void shareOut(PipelineOp op, const StageCost &whole,
                     MutableArrayRef<StageCost> costs) {
  llvm::MapVector<size_t, double> weights;
  for (PassOp pass : op.getPasses())
    if (pass.getKind() == PassKind::Forward)
      weights[pass.getStage()] = 1 + getBytes(pass.getOperandTypes());
  double total = llvm::sum_of(weights.values(), 0.0);
  for (auto [stage, weight] : weights)
    for (double StageCost::*field :
         {&StageCost::before, &StageCost::after, &StageCost::residentBytes})
      costs[stage].*field = whole.*field * weight / total;
}

static size_t findBusiest(ArrayRef<StepCost> steps) {
  return std::ranges::max_element(steps, {}, &StepCost::getSeconds) -
         steps.begin();
}

static SmallVector<StepCost, 0> estimateRanks(DispatchOp dispatch,
                                              const Machine &machine) {
  return llvm::map_to_vector<0>(
      llvm::seq(std::ssize(dispatch.getCallees())), [&](int64_t rank) {
        return estimateStep(dispatch.getCallee(rank), machine);
      });
}

/// Without overlap, a pass takes as long as its kernels, collectives and
/// message.
static void addEstimates(PipelineOp op, const StepCost &step,
                         MutableArrayRef<StageCost> costs) {
  DenseMap<Operation *, PassOp> passes;
  for (PassOp pass : op.getPasses())
    passes[pass] = passes[pass.getFunction()] = pass;
  auto count = static_cast<double>(StageSettings::get(op)->numMicrobatches);
  StageCost once{.after = step.updateSeconds};
  for (const Activity &activity : step.activities) {
    double seconds = activity.count * activity.seconds;
    Operation *owner =
        isa<PassOp>(activity.op)
            ? activity.op
            : activity.op->getParentOfType<FunctionOpInterface>();
    if (PassOp pass = passes.lookup(owner))
      getSeconds(costs[pass.getStage()], pass.getKind()) += seconds / count;
    else if (op->getBlock()
                 ->findAncestorOpInBlock(*activity.op)
                 ->isBeforeInBlock(op))
      once.before += seconds;
    else
      once.after += seconds;
  }
  shareOut(op, once, costs);
}

StepCost mw::estimatePipelineStep(DispatchOp dispatch, const Machine &machine) {
  SmallVector<StepCost, 0> steps = estimateRanks(dispatch, machine);
  StepCost step = steps[findBusiest(steps)];
  std::vector<StageCost> costs(StageSettings::get(dispatch)->numStages);
  PipelineOp op;
  for (auto [rank, own] : llvm::enumerate(steps)) {
    step.bytesSent = std::max(step.bytesSent, own.bytesSent);
    op = findPipeline(dispatch.getCallee(static_cast<int64_t>(rank)));
    if (op)
      addEstimates(op, own, costs);
  }
  if (op)
    step.idleSeconds = std::max(0.0, play(getRunSchedule(op), costs).seconds -
                                         step.getSeconds());
  return step;
}

namespace {
/// A rank's simulation, in which its `mw.pipeline` takes no time, and those of
/// its passes.
struct RankSimulation {
  Simulation once;
  SmallVector<Simulation, 0> passes = {};
};
} // namespace

static RankSimulation simulateRank(const PlayedPipeline::Rank &rank,
                                   const Machine &machine,
                                   PlayedPipeline &played) {
  FunctionOpInterface function = rank.function;
  RankSimulation simulation{simulateStep(function, machine, rank.step)};
  PipelineOp op = findPipeline(function);
  if (!op)
    return simulation;
  meshwright::CostModel network(getPartitionMesh(function).getMesh(), machine);
  auto getPrice = [&](const Traffic &traffic) {
    return network.estimateSeconds(traffic.kind, traffic.axes,
                                   traffic.bytesSent);
  };

  for (PassOp pass : op.getPasses()) {
    size_t stage = pass.getStage();
    bool isForward = pass.getKind() == PassKind::Forward;
    simulation.passes.push_back(simulateStep(pass.getFunction(), machine));
    getSeconds(played.stages[stage], pass.getKind()) =
        simulation.passes.back().seconds;
    if (isForward)
      played.forwardPasses[stage] = pass;
    // The player has one time for both ways.
    if (std::optional<Traffic> traffic = getMessageTraffic(pass)) {
      double &transfer = played.stages[isForward ? stage : stage - 1].transfer;
      transfer = std::max(transfer, getPrice(*traffic));
    }
  }
  addBytes(op, played.stages);

  double start = llvm::find_if(simulation.once.events, [&](const Event &event) {
                   return event.op == op;
                 })->start;
  StageCost whole{.before = start,
                  .after = simulation.once.seconds - start,
                  .residentBytes = rank.memory.bytesDuring.at(op) -
                                   getHeldBytes(op, played.stages)};
  for (auto receive : function.front().getOps<ReceiveOp>())
    (receive->isBeforeInBlock(op) ? whole.before : whole.after) += getPrice(
        getTrafficAlongStages(receive, getTensorBytes(receive.getType())));
  shareOut(op, whole, played.stages);
  return simulation;
}

/// Puts one micro-batch's events in the place of the `mw.pipeline`, and lets
/// that stand for the others and for all waiting.
static Simulation joinEvents(const RankSimulation &rank, double seconds,
                             double numMicrobatches) {
  Simulation joined{seconds, rank.once.exposedSeconds, {}};
  double delay = 0;
  auto append = [&](Event event, double offset) {
    event.start += offset;
    event.end += offset;
    joined.events.push_back(event);
  };
  for (const Event &event : rank.once.events) {
    if (!isa_and_nonnull<PipelineOp>(event.op)) {
      append(event, delay);
      continue;
    }
    double now = event.start;
    for (const Simulation &pass : rank.passes) {
      for (const Event &inner : pass.events)
        append(inner, now);
      now += pass.seconds;
      joined.exposedSeconds += numMicrobatches * pass.exposedSeconds;
    }
    delay = seconds - rank.once.seconds;
    joined.events.push_back(
        {Event::Repeats, event.op, now, event.start + delay});
  }
  return joined;
}

PlayedPipeline mw::playPipeline(DispatchOp dispatch, const Machine &machine) {
  StageSettings settings = *StageSettings::get(dispatch);
  SmallVector<StepCost, 0> steps = estimateRanks(dispatch, machine);
  size_t busiest = findBusiest(steps);
  PlayedPipeline played;
  PipelineOp op = findPipeline(dispatch.getCallee(0));
  if (op) {
    played.schedule = getRunSchedule(op);
    played.stages.resize(settings.numStages);
    played.forwardPasses.resize(settings.numStages);
  }
  SmallVector<RankSimulation, 0> simulations;
  for (StepCost &step : steps) {
    FunctionOpInterface function = dispatch.getCallee(std::ssize(played.ranks));
    played.ranks.push_back(
        {function, std::move(step), estimateMemory(function)});
    simulations.push_back(simulateRank(played.ranks.back(), machine, played));
  }
  if (played.schedule)
    played.playback = play(*played.schedule, played.stages);
  played.simulation = joinEvents(
      simulations[busiest],
      std::max(played.playback.seconds, simulations[busiest].once.seconds),
      static_cast<double>(settings.numMicrobatches));
  return played;
}
