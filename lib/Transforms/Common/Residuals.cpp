//===- Residuals.cpp - What a backward pass need not keep -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Common/Residuals.h"
#include "Analysis/NcclForms.h"
#include "Analysis/TrainingStep.h"
#include "Dialect/StageSettings.h"
#include "Solver/BinaryEnergy.h"
#include "Transforms/Common/Functions.h"
#include "meshwright/Dialect/AsyncOps.h"
#include "meshwright/Dialect/CostInterface.h"
#include "meshwright/Dialect/RaggedOps.h"
#include "meshwright/Schedules/Player.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/EquivalenceClasses.h"

#include <deque>
#include <numeric>

using namespace mlir;
using namespace mlir::mw;
using meshwright::BinaryEnergy;

/// Whether `holds` does for `root` or a tensor op in its regions.
static bool anyWithin(Operation *root, function_ref<bool(Operation *)> holds) {
  bool found = holds(root);
  if (!isa<linalg::LinalgOp>(root))
    walkTensorOps(root, [&](Operation *op) { found = found || holds(op); });
  return found;
}

static bool multiplies(Operation *op) { return getWork(op).flops > 0; }

/// The memory that keeping `value` takes beyond that of its op's operands.
static double getOwnBytes(OpResult value) {
  return getViewed(value) || isa<tensor::EmptyOp>(value.getOwner())
             ? 0
             : getTensorBytes(value.getType());
}

Residuals::Residuals(FunctionOpInterface function, Operation *forwardEnd) {
  findLives(forwardEnd);
  findGatheringOps(function);
  groupGatheringOps();
  findCuts();
}

void Residuals::findLives(Operation *forwardEnd) {
  bool isForward = true;
  for (Operation &op : *forwardEnd->getBlock()) {
    bool readsActivation = false;
    forEachRead(&op, [&](OpOperand &use) {
      auto life = lives.find(use.get());
      if (life == lives.end())
        return;
      readsActivation |= life->second.isActivation;
      if (isForward)
        life->second.lastRead = forward.size();
      else
        life->second.isResidual = true;
    });
    if (!isForward)
      continue;
    bool isActivation = readsActivation || anyWithin(&op, multiplies);
    for (Value result : op.getResults())
      if (isa<TensorType>(result.getType()))
        lives[result] = {forward.size(), forward.size(), false, isActivation};
    forward.push_back(&op);
    isForward = &op != forwardEnd;
  }
}

void Residuals::findGatheringOps(FunctionOpInterface function) {
  DenseSet<Value> weights = findWeights(function);
  auto makesWeight = [&](Operation *op) {
    return op && op->getNumResults() == 1 && !isa<BarrierOp>(op) &&
           weights.contains(op->getResult(0)) &&
           lives.contains(op->getResult(0));
  };
  for (Operation *op : llvm::make_filter_range(forward, makesWeight)) {
    bool isGathered = isa<AllGatherOp>(op);
    forEachRead(op, [&](OpOperand &use) {
      isGathered |= gathering.contains(use.get().getDefiningOp());
    });
    if (isGathered)
      gathering.insert(op);
  }
  for (size_t next = 0; next < gathering.size(); ++next)
    forEachRead(gathering[next], [&](OpOperand &use) {
      if (Operation *op = use.get().getDefiningOp(); makesWeight(op))
        gathering.insert(op);
    });
}

void Residuals::groupGatheringOps() {
  llvm::EquivalenceClasses<Operation *> classes;
  for (Operation *op : gathering) {
    classes.insert(op);
    forEachRead(op, [&](OpOperand &use) {
      if (Operation *source = use.get().getDefiningOp();
          gathering.contains(source))
        classes.unionSets(op, source);
    });
  }
  llvm::MapVector<Operation *, Gathering> byLeader;
  for (Operation *op : forward) {
    if (!gathering.contains(op))
      continue;
    Gathering &group = byLeader[classes.getLeaderValue(op)];
    group.ops.push_back(op);
    if (lives.at(op->getResult(0)).isResidual)
      group.keptBytes =
          std::max(group.keptBytes, getTensorBytes(op->getResult(0).getType()));
  }
  llvm::append_range(gatherings, byLeader.values());
}

/// The cuts up to the last position that keep the least, if no segment may have
/// residuals of more than `budget`, and what they keep.
static std::pair<SmallVector<size_t>, double>
cutWithin(ArrayRef<double> crossing, ArrayRef<double> residualsBefore,
          double budget) {
  std::vector<double> least(crossing.size());
  std::vector<size_t> previous(crossing.size());
  // The cuts that a segment could still begin at, cheapest first.
  std::deque<size_t> starts = {0};
  for (size_t cut = 1; cut < crossing.size(); ++cut) {
    while (starts.size() > 1 &&
           residualsBefore[cut] - residualsBefore[starts.front()] > budget)
      starts.pop_front();
    previous[cut] = starts.front();
    least[cut] = least[starts.front()] + crossing[cut];
    while (!starts.empty() && least[starts.back()] > least[cut])
      starts.pop_back();
    starts.push_back(cut);
  }
  SmallVector<size_t> cuts = {crossing.size() - 1};
  while (cuts.back() > 0)
    cuts.push_back(previous[cuts.back()]);
  std::ranges::reverse(cuts);
  return {cuts, least.back()};
}

namespace {
/// The most micro-batches whose residuals await their backward pass at once.
struct InFlight {
  /// In the stage whose backward pass comes first, and in all on average.
  double inLast = 1, inAll = 1;
};
} // namespace

static InFlight countInFlight(Operation *forwardEnd) {
  auto next = dyn_cast_or_null<BeginPassOp>(forwardEnd->getNextNode());
  if (!next)
    return {};
  std::shared_ptr<const pipeline::Schedule> schedule =
      StageSettings::get(next)->getSchedule();
  auto stage = static_cast<int32_t>(next.getStage());
  const auto &actions = schedule->getActions(schedule->getRankOf(stage));
  std::vector<pipeline::StageCost> costs(schedule->getNumStages());
  costs[stage].savedBytes = 1;
  double inLast = getPeakBytes(actions, costs);
  for (pipeline::StageCost &cost : costs)
    cost.savedBytes =
        static_cast<double>(schedule->getNumRanks()) / schedule->getNumStages();
  return {inLast, getPeakBytes(actions, costs)};
}

/// The backward pass holds the cuts of all micro-batches in flight and one
/// segment, so this minimises their sum. In a deep transformer, a segment is
/// then a layer or two.
void Residuals::findCuts() {
  // Position `p` lies just before op `p`.
  std::vector<double> crossing(forward.size() + 1);
  std::vector<double> residualsBefore(forward.size() + 1);
  size_t lastProduct = 0;
  for (auto [position, op] : llvm::enumerate(forward)) {
    if (anyWithin(op, multiplies))
      lastProduct = position;
    for (OpResult result : op->getResults()) {
      auto life = lives.find(result);
      if (life == lives.end() || !life->second.isActivation)
        continue;
      double bytes = getTensorBytes(result.getType());
      crossing[position + 1] += bytes;
      crossing[life->second.lastRead + 1] -= bytes;
      residualsBefore[position + 1] += life->second.isResidual ? bytes : 0;
    }
  }
  // Otherwise the backward pass starts at once, with what was made last.
  InFlight inFlight = countInFlight(forward.back());
  if (inFlight.inLast > 1)
    lastProduct = forward.size();
  for (std::vector<double> *sums : {&crossing, &residualsBefore}) {
    std::partial_sum(sums->begin(), sums->end(), sums->begin());
    sums->resize(lastProduct + 1);
  }

  constexpr double budgetStep = 1.25;
  double best = std::numeric_limits<double>::infinity();
  double finest = residualsBefore.back() / static_cast<double>(forward.size());
  for (double budget = residualsBefore.back(); budget > finest;
       budget /= budgetStep) {
    auto [found, kept] = cutWithin(crossing, residualsBefore, budget);
    double largest = 0;
    for (auto [begin, end] : llvm::zip(found, llvm::drop_begin(found)))
      largest =
          std::max(largest, residualsBefore[end] - residualsBefore[begin]);
    if (double held = (inFlight.inAll * kept) + largest; held < best)
      std::tie(best, cuts) = std::pair(held, found);
  }
}

bool Residuals::mayRemake(Operation *op, Recomputation level) const {
  if (level == Recomputation::None || op->getNumResults() == 0 ||
      !llvm::all_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>) ||
      isa<BarrierOp, RaggedWaitOp, WaitOp>(op) || gathering.contains(op) ||
      !isRepeatable(op))
    return false;
  if (level == Recomputation::Full)
    return true;
  return !anyWithin(op, [&](Operation *nested) {
    if (sendsData(nested) || isa<RaggedAllToAllOp>(nested))
      return true;
    OpWork work = getWork(nested);
    if (work.flops == 0)
      return false;
    // Attention's scores take much memory for their flops.
    double activations = 0;
    unsigned numActivations = 0;
    for (Value operand : nested->getOperands()) {
      if (lives.lookup(operand).isActivation) {
        activations += getTensorBytes(operand.getType());
        ++numActivations;
      }
    }
    return numActivations < 2 || work.bytesWritten <= activations;
  });
}

Residuals::Choice Residuals::choose(size_t segment, Recomputation level) const {
  // Of two ways that keep as much, this picks the one with less to repeat.
  constexpr double bytesPerOp = 1e-3;
  constexpr double never = 1e18;
  size_t begin = cuts[segment], end = cuts[segment + 1];
  ArrayRef<Operation *> ops = ArrayRef(forward).slice(begin, end - begin);

  BinaryEnergy energy;
  DenseMap<Value, BinaryEnergy::Variable> isNeeded;
  llvm::MapVector<Operation *, BinaryEnergy::Variable> isRemade;
  for (Operation *op : ops) {
    auto isLocal = [&](Value value) {
      auto life = lives.find(value);
      return life != lives.end() && life->second.lastRead < end;
    };
    if (gathering.contains(op))
      continue;
    std::optional<BinaryEnergy::Variable> remade;
    if (llvm::all_of(op->getResults(), isLocal) && mayRemake(op, level)) {
      remade = isRemade[op] = energy.addVariable();
      energy.addCost(*remade, 0, bytesPerOp);
      forEachRead(op, [&](OpOperand &use) {
        if (auto needed = isNeeded.find(use.get()); needed != isNeeded.end())
          energy.addImplication(*remade, needed->second);
      });
    }
    for (OpResult result : llvm::make_filter_range(op->getResults(), isLocal)) {
      BinaryEnergy::Variable needed = isNeeded[result] = energy.addVariable();
      if (lives.at(result).isResidual)
        energy.addCost(needed, never, 0);
      // To keep a view is to keep its source.
      auto source = isNeeded.find(getViewed(result));
      if (source != isNeeded.end())
        energy.addImplication(needed, remade.value_or(source->second));
      else if (remade)
        energy.addCost(needed, *remade, {0, 0, getOwnBytes(result), 0});
      else
        energy.addCost(needed, 0, getOwnBytes(result));
    }
  }

  std::vector<bool> holds = energy.minimize();
  Choice choice;
  for (Operation *op : ops) {
    if (auto *remade = isRemade.find(op);
        remade != isRemade.end() && holds[remade->second]) {
      choice.remade.push_back(op);
      continue;
    }
    for (OpResult result : op->getResults())
      if (auto needed = isNeeded.find(result);
          needed != isNeeded.end() && holds[needed->second])
        choice.keptBytes += getOwnBytes(result);
  }
  return choice;
}
