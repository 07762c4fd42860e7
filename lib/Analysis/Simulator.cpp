//===- Simulator.cpp - A step, played on its streams ----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Simulator.h"
#include "Analysis/Pipelines.h"
#include "Analysis/Streams.h"
#include "Analysis/Trips.h"
#include "Dialect/StepSettings.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/AsyncOps.h"

using namespace mlir;
using namespace mlir::mw;

namespace {
class Simulator {
public:
  Simulator(FunctionOpInterface function, const meshwright::Machine &machine,
            const StepCost &step);

  Simulation run() &&;

private:
  void play(Region &region);
  void play(Operation *op);
  void playLoop(Operation *loop);
  /// Returns the collectives' numbers in `streams`.
  SmallVector<unsigned> start(ArrayRef<Operation *> ops);
  void wait(ArrayRef<unsigned> numbers) {
    for (unsigned number : numbers)
      streams.wait(number);
  }

  FunctionOpInterface function;
  const StepCost &step;
  meshwright::CostModel costs;
  Streams streams;
  /// Those that run at all, and the ops around them.
  DenseMap<Operation *, const Activity *> activities;
  DenseSet<Operation *> parents;
  /// The collectives for which each wait is.
  DenseMap<Operation *, SmallVector<unsigned>> awaited;
  std::vector<Event> events;
};
} // namespace

Simulator::Simulator(FunctionOpInterface function,
                     const meshwright::Machine &machine, const StepCost &step)
    : function(function), step(step),
      costs(getPartitionMesh(function).getMesh(), machine),
      streams(costs, StepSettings::get(function).isEager) {
  for (const Activity &activity : step.activities) {
    if (activity.count == 0)
      continue;
    activities[activity.op] = &activity;
    Operation *parent = activity.op->getParentOp();
    while (parent && parents.insert(parent).second)
      parent = parent->getParentOp();
  }
}

SmallVector<unsigned> Simulator::start(ArrayRef<Operation *> ops) {
  SmallVector<Traffic> collectives;
  for (Operation *op : ops) {
    const Activity *activity = activities.lookup(op);
    if (!activity || !activity->traffic)
      continue;
    collectives.push_back(*activity->traffic);
    events.push_back({Event::Collective, op, 0, 0});
  }
  unsigned first = streams.start(collectives);
  return llvm::to_vector(
      llvm::seq<unsigned>(first, first + collectives.size()));
}

/// Nothing is in flight from one trip to the next, so all take as long.
void Simulator::playLoop(Operation *loop) {
  double begin = streams.getTime(), exposed = streams.getExposedSeconds();
  // The host does not run ahead into the next micro-batch.
  if (loop->hasAttr(microbatchesAttrName))
    streams.synchronize();
  for (Region &region : loop->getRegions())
    play(region);
  double trips = getTripCount(loop), end = streams.getTime();
  if (trips <= 1)
    return;
  streams.repeat(begin, exposed, trips - 1);
  events.push_back({Event::Repeats, loop, end, streams.getTime()});
}

void Simulator::play(Operation *op) {
  if (const Activity *activity = activities.lookup(op)) {
    if (activity->traffic)
      return wait(start(op));
    auto [begin, end] =
        streams.compute(activity->seconds, activity->work.launches);
    return events.push_back({Event::Kernel, op, begin, end});
  }
  if (isa<WaitOp>(op))
    return wait(awaited.lookup(op));
  // `playPipeline` fills in its time.
  if (isa<PipelineOp>(op))
    return events.push_back(
        {Event::Repeats, op, streams.getTime(), streams.getTime()});
  if (!parents.contains(op))
    return;
  if (auto launch = dyn_cast<StartOp>(op)) {
    awaited[launch.getWait()] = start(
        llvm::to_vector(llvm::make_pointer_range(launch.getBody().front())));
    return;
  }
  if (isa<LoopLikeOpInterface>(op))
    return playLoop(op);
  for (Region &region : op->getRegions())
    play(region);
}

void Simulator::play(Region &region) {
  for (Operation &op : region.getOps())
    play(&op);
}

Simulation Simulator::run() && {
  play(function.getFunctionBody());
  if (step.updateSeconds > 0) {
    auto [begin, end] = streams.compute(step.updateSeconds);
    events.push_back({Event::Update, nullptr, begin, end});
  }
  unsigned number = 0;
  for (Event &event : events) {
    if (event.kind != Event::Collective)
      continue;
    auto [begin, end] = streams.getInterval(number++);
    std::tie(event.start, event.end) = std::pair(begin, end);
  }
  return {streams.getTime(), streams.getExposedSeconds(), std::move(events)};
}

Simulation mw::simulateStep(FunctionOpInterface function,
                            const meshwright::Machine &machine,
                            const StepCost &step) {
  if (DispatchOp dispatch = getDispatch(function))
    return playPipeline(dispatch, machine).simulation;
  return Simulator(function, machine, step).run();
}
