//===- StepCost.cpp - The cost of one device's program --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/StepCost.h"
#include "Analysis/KernelTimes.h"
#include "Analysis/Pipelines.h"
#include "Analysis/TrainingStep.h"
#include "Analysis/Trips.h"
#include "Dialect/StepSettings.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/AsyncOps.h"
#include "meshwright/Dialect/RaggedOps.h"
#include "mlir/Interfaces/CallInterfaces.h"

#include <set>

using namespace mlir;
using namespace mlir::mw;

namespace {

/// Lists the activities of a function, with how often each runs.
class ActivityCollector {
public:
  ActivityCollector(MeshOp mesh, const meshwright::Machine &machine,
                    StepCost &step)
      : mesh(mesh), costs(mesh.getMesh(), machine), kernels(machine),
        step(step) {}

  void visit(Region &region, double count);

private:
  void visit(Operation *op, double count);
  void addKernel(Operation *op, double count,
                 const meshwright::KernelWork &work) {
    step.activities.push_back({op, count, work, std::nullopt,
                               costs.getMachine().estimateSeconds(work)});
  }
  void addTraffic(Operation *op, double count, Traffic traffic) {
    double seconds =
        costs.estimateSeconds(traffic.kind, traffic.axes, traffic.bytesSent);
    step.activities.push_back(
        {op, count, /*work=*/{}, std::move(traffic), seconds});
  }
  void visitPipeline(PipelineOp op, double count);
  void visitLoop(LoopLikeOpInterface loop, double count);
  void visitBranches(RegionBranchOpInterface op, double count);

  MeshOp mesh;
  meshwright::CostModel costs;
  KernelTimes kernels;
  StepCost &step;
};

} // namespace

void ActivityCollector::visit(Region &region, double count) {
  if (llvm::hasNItemsOrMore(region, 2))
    step.assumptions.push_back(
        {region.getParentOp(), "each block of its body counts once"});
  for (Operation &op : region.getOps())
    visit(&op, count);
}

void ActivityCollector::visitPipeline(PipelineOp op, double count) {
  count *= static_cast<double>(StageSettings::get(op)->numMicrobatches);
  for (PassOp pass : op.getPasses()) {
    visit(pass.getFunction().getFunctionBody(), count);
    if (std::optional<Traffic> traffic = getMessageTraffic(pass))
      addTraffic(pass, count, std::move(*traffic));
  }
}

void ActivityCollector::visitLoop(LoopLikeOpInterface loop, double count) {
  size_t before = step.activities.size();
  for (Region &region : loop->getRegions())
    visit(region, count * getTripCount(loop));
  auto inside = llvm::drop_begin(step.activities, before);
  if (inside.empty())
    return;
  if (!loop.getStaticTripCount())
    step.assumptions.push_back(
        {loop, "the trip count is unknown, so the body counts once"});

  // A loop that neither multiplies nor sends, such as a scatter, is one kernel.
  double bytes = 0;
  for (const Activity &activity : inside) {
    if (activity.traffic || activity.work.flops > 0)
      return;
    bytes += activity.count * activity.work.bytes;
  }
  step.activities.resize(before);
  addKernel(loop, count, {.bytes = count > 0 ? bytes / count : 0});
}

void ActivityCollector::visitBranches(RegionBranchOpInterface op,
                                      double count) {
  SmallVector<Region *> possible = getPossibleBranches(op);
  size_t first = step.activities.size(), begin = first, end = first;
  double longest = 0;
  for (Region &region : op->getRegions()) {
    size_t start = step.activities.size();
    visit(region, llvm::is_contained(possible, &region) ? count : 0);
    double seconds = 0;
    for (const Activity &activity : llvm::drop_begin(step.activities, start))
      seconds += activity.count * activity.seconds;
    if (seconds > longest)
      std::tie(longest, begin, end) =
          std::tuple(seconds, start, step.activities.size());
  }
  for (size_t index : llvm::seq(first, step.activities.size()))
    if (index < begin || index >= end)
      step.activities[index].count = 0;
  if (possible.size() > 1 && longest > 0)
    step.assumptions.push_back({op, "only the slowest branch counts"});
}

void ActivityCollector::visit(Operation *op, double count) {
  if (std::optional<Traffic> traffic = getTraffic(op, mesh)) {
    // A dispatch is several exchanges in one place.
    if (isa<RaggedAllToAllOp>(op) &&
        (step.assumptions.empty() ||
         step.assumptions.back().op->getLoc() != op->getLoc()))
      step.assumptions.push_back(
          {op, "the exchange counts as if every block were full"});
    return addTraffic(op, count, std::move(*traffic));
  }
  if (auto send = dyn_cast<SendOp>(op))
    return addTraffic(op, count, getMessageTraffic(send));
  if (auto pipeline = dyn_cast<PipelineOp>(op))
    return visitPipeline(pipeline, count);
  if (std::optional<meshwright::KernelWork> work = kernels.getWork(op))
    return addKernel(op, count, *work);
  if (isa<CallOpInterface>(op))
    return step.assumptions.push_back({op, "the callee is not counted"});
  if (auto loop = dyn_cast<LoopLikeOpInterface>(op))
    return visitLoop(loop, count);
  if (auto branches = dyn_cast<RegionBranchOpInterface>(op))
    return visitBranches(branches, count);
  // The body of a map that has become a part of its users is scalar code.
  if (!getMovement(op).fuses)
    for (Region &region : op->getRegions())
      visit(region, count);
}

/// The most that one device sends in the permutes among `activities`. That can
/// be less than their sum: of two devices that swap halos, each sends only one.
static double getBusiestPermuteBytes(ArrayRef<Activity> activities,
                                     MeshOp mesh) {
  using Pattern = std::tuple<AxisListAttr, AxisListAttr, int64_t, int>;
  llvm::MapVector<Pattern, std::pair<PermuteOp, double>> patterns;
  std::set<unsigned> meshAxes;
  double total = 0;
  for (const Activity &activity : activities) {
    auto op = dyn_cast<PermuteOp>(activity.op);
    if (!op)
      continue;
    auto &[example, bytes] = patterns[{op.getAxes(), op.getTargetAxes(),
                                       op.getShift(), op.getWrap()}];
    example = op;
    bytes += activity.count * activity.traffic->bytesSent;
    total += activity.count * activity.traffic->bytesSent;
    for (const AxisRef &axis : activity.traffic->axes)
      meshAxes.insert(axis.axis);
  }

  // The work must not grow with the mesh. In a large group few devices lie at
  // an edge, so the sum, which is an upper bound, is all but sure to be met.
  constexpr int64_t maxCandidates = 1024;
  const Mesh &grid = mesh.getMesh();
  SmallVector<int64_t> positions = {0};
  for (unsigned index : meshAxes) {
    AxisRef axis = grid.getAxis(index);
    int64_t known = std::ssize(positions);
    if (known * axis.size > maxCandidates)
      return total;
    for (int64_t next : llvm::seq(known, known * axis.size))
      positions.push_back(positions[next - known] + grid.getStride(axis));
  }

  double most = 0;
  for (int64_t position : positions) {
    double sent = 0;
    for (auto [op, bytes] : patterns.values())
      sent += sendsFrom(op, mesh, position) ? bytes : 0;
    most = std::max(most, sent);
  }
  return most;
}

/// The first op in `function` that reads a tensor of dynamic shape, or null.
static Operation *findDynamicShape(FunctionOpInterface function) {
  auto isDynamic = [](Type type) {
    auto shaped = dyn_cast<ShapedType>(type);
    return shaped && !shaped.hasStaticShape();
  };
  Operation *first = nullptr;
  function->walk([&](Operation *op) {
    if (llvm::none_of(op->getOperandTypes(), isDynamic))
      return WalkResult::advance();
    first = op;
    return WalkResult::interrupt();
  });
  return first;
}

StepCost mw::estimateStep(FunctionOpInterface function,
                          const meshwright::Machine &machine) {
  if (DispatchOp dispatch = getDispatch(function))
    return estimatePipelineStep(dispatch, machine);
  MeshOp mesh = getPartitionMesh(function);
  StepCost step;
  if (Operation *op = findDynamicShape(function))
    step.assumptions.push_back(
        {op, "a dynamic extent counts as one, here and from here on"});
  ActivityCollector(mesh, machine, step).visit(function.getFunctionBody(), 1);

  StepSettings settings = StepSettings::get(function);
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    if (isTrained(function, index))
      step.updateSeconds +=
          settings.getUpdateBytes(type) / machine.memoryBandwidth;

  step.bytesSent = getBusiestPermuteBytes(step.activities, mesh);
  for (const Activity &activity : step.activities) {
    if (!activity.traffic) {
      step.matmulFlops += activity.count * activity.work.flops;
      step.computeSeconds += activity.count * activity.seconds;
      continue;
    }
    // The collectives of one start are a single launch.
    if (!isa<StartOp>(activity.op->getParentOp()) ||
        !activity.op->getPrevNode())
      step.launches += activity.count;
    step.commSeconds += activity.count * activity.seconds;
    if (!isa<PermuteOp>(activity.op))
      step.bytesSent += activity.count * activity.traffic->bytesSent;
  }
  return step;
}
