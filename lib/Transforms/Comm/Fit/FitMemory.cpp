//===- FitMemory.cpp - Trades time for memory -----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Hardware.h"
#include "Analysis/KernelTimes.h"
#include "Analysis/OpCosts.h"
#include "Analysis/PeakMemory.h"
#include "Analysis/TrainingStep.h"
#include "Analysis/Trips.h"
#include "Transforms/Comm/Fit/Hoisting.h"
#include "Transforms/Common/Functions.h"
#include "Transforms/Common/Recompute.h"
#include "Transforms/Common/Residuals.h"
#include "Transforms/Stages/Passes.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Transforms/Comm.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::mw {
#define GEN_PASS_DEF_FITMEMORY
#include "meshwright/Transforms/Comm/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;
using meshwright::Machine;

/// Stands for the price of what is to be done in any case.
static constexpr double demanded = -1;

namespace {

/// One more thing to repeat: a segment at a higher level, or a weight's gather.
struct Upgrade {
  /// The number of the segment, or after those, of the weight.
  size_t subject;
  /// `None` for a weight.
  Recomputation level;
  SmallVector<Operation *, 0> remade;
  double secondsPerByte;
};

class MemoryFitter {
public:
  MemoryFitter(FunctionOpInterface function, const Machine &machine)
      : function(function), mesh(getPartitionMesh(function)), machine(machine),
        costs(mesh.getMesh(), machine), settings(StepSettings::get(function)) {}

  void run();

private:
  /// Behind its barrier, a weight would count as saved for each micro-batch.
  double getRoom() const {
    return settings.memoryLimit.value_or(machine.memory) -
           (stages::findMarkedPasses(function).empty()
                ? estimateMemory(function).peakBytes
                : stages::estimateOutlinedPeak(function, removeEntryBarriers));
  }
  double getSeconds(ArrayRef<Operation *> ops) const;
  std::vector<Upgrade> listUpgrades(const Residuals &residuals) const;
  void repeatOps(Operation *forwardEnd);
  void hoistAsFits();

  FunctionOpInterface function;
  MeshOp mesh;
  const Machine &machine;
  meshwright::CostModel costs;
  StepSettings settings;
};

} // namespace

double MemoryFitter::getSeconds(ArrayRef<Operation *> ops) const {
  double seconds = 0;
  auto add = [&](Operation *op) {
    double count = getRunCount(op->getBlock());
    if (std::optional<Traffic> traffic = getTraffic(op, mesh)) {
      seconds += count * costs.estimateSeconds(traffic->kind, traffic->axes,
                                               traffic->bytesSent);
      return;
    }
    if (meshwright::KernelWork work = getKernelWork(op); work.bytes > 0)
      seconds += count * machine.estimateSeconds(work);
  };
  for (Operation *op : ops) {
    add(op);
    if (!isa<linalg::LinalgOp>(op))
      walkTensorOps(op, add);
  }
  return seconds;
}

/// Those that the settings demand have no price. The others follow, cheapest
/// first. Among equals that is the earliest, whose residuals are held longest.
std::vector<Upgrade>
MemoryFitter::listUpgrades(const Residuals &residuals) const {
  // Rounded, so that equal layers are equal.
  auto getPrice = [](double seconds, double bytes) -> double {
    return bytes > 0 ? static_cast<float>(seconds / bytes) : 0;
  };
  std::vector<Upgrade> upgrades;
  size_t numSegments = residuals.getNumSegments();
  for (size_t segment : llvm::seq(numSegments)) {
    if (settings.recompute == Recomputation::None)
      break;
    double kept = residuals.choose(segment, Recomputation::None).keptBytes;
    double seconds = 0, price = 0;
    for (Recomputation level :
         {Recomputation::Selective, Recomputation::Full}) {
      if (settings.recompute != Recomputation::Auto &&
          settings.recompute != level)
        continue;
      Residuals::Choice choice = residuals.choose(segment, level);
      double saved = kept - choice.keptBytes;
      if (saved <= 0)
        continue;
      double total = getSeconds(choice.remade);
      price = std::max(price, getPrice(total - seconds, saved));
      upgrades.push_back({segment, level, std::move(choice.remade),
                          settings.recompute == level ? demanded : price});
      std::tie(kept, seconds) = std::pair(choice.keptBytes, total);
    }
  }
  // A weight is fetched ahead, and then costs only what it takes from the
  // kernels beside it, if the machine says how much that is.
  double exposure = machine.overlapCost > 0 ? machine.overlapCost : 1;
  if (settings.regather == true || settings.regathersAsNeeded())
    for (auto [index, weight] : llvm::enumerate(residuals.getGatherings()))
      upgrades.push_back({numSegments + index, Recomputation::None,
                          llvm::to_vector<0>(weight.ops),
                          settings.regather
                              ? demanded
                              : getPrice(exposure * getSeconds(weight.ops),
                                         weight.keptBytes)});
  std::ranges::sort(upgrades, {}, [](const Upgrade &upgrade) {
    return std::tuple(upgrade.secondsPerByte, upgrade.subject, upgrade.level);
  });
  return upgrades;
}

/// Without those that a later one supersedes.
static SmallVector<const Upgrade *> getLatest(ArrayRef<Upgrade> upgrades) {
  llvm::MapVector<size_t, const Upgrade *> bySubject;
  for (const Upgrade &upgrade : upgrades)
    bySubject[upgrade.subject] = &upgrade;
  return llvm::to_vector(bySubject.values());
}

void MemoryFitter::repeatOps(Operation *forwardEnd) {
  Residuals residuals(function, forwardEnd);
  std::vector<Upgrade> upgrades = listUpgrades(residuals);
  auto apply = [&](size_t count) {
    DenseSet<Operation *> remade;
    for (const Upgrade *upgrade :
         getLatest(ArrayRef(upgrades).take_front(count)))
      remade.insert_range(upgrade->remade);
    return Recomputer(forwardEnd, remade);
  };

  // The peak moves as residuals go, so how many it takes is found by measuring.
  size_t count = llvm::count_if(upgrades, [](const Upgrade &upgrade) {
    return upgrade.secondsPerByte == demanded;
  });
  for (size_t enough = upgrades.size(); count < enough;) {
    size_t middle = (count + enough) / 2;
    Recomputer trial = apply(middle);
    if (getRoom() >= 0)
      enough = middle;
    else
      count = middle + 1;
    std::move(trial).undo();
  }

  Recomputer change = apply(count);
  for (const Upgrade *upgrade :
       getLatest(ArrayRef(upgrades).take_front(count))) {
    settings.numSelective += upgrade->level == Recomputation::Selective;
    settings.numFull += upgrade->level == Recomputation::Full;
    settings.numRegathered += upgrade->level == Recomputation::None &&
                              llvm::any_of(upgrade->remade, [&](Operation *op) {
                                return change.hasCopy(op);
                              });
  }
  if (settings.recompute != Recomputation::None)
    settings.numSegments = static_cast<int64_t>(residuals.getNumSegments());
  std::move(change).commit();
}

/// Both save as much time, and a weight takes less room than a sum. Each counts
/// cautiously, so the room is measured again.
void MemoryFitter::hoistAsFits() {
  constexpr unsigned maxRounds = 8;
  if (!settings.gathersOnce && settings.regather != true)
    for (unsigned round = 0;
         round < maxRounds && gatherOnce(function, getRoom());)
      ++round;
  if (!settings.reducesOnce)
    for (unsigned round = 0;
         round < maxRounds && reduceOnce(function, getRoom());)
      ++round;
}

void MemoryFitter::run() {
  constexpr double unlimited = std::numeric_limits<double>::infinity();
  if (settings.gathersOnce == true && settings.regather != true)
    gatherOnce(function, unlimited);
  // An all-reduce moves out for free.
  reduceOnce(function, settings.reducesOnce == true ? unlimited : 0);

  if (Operation *forwardEnd = findForwardEnd(function)) {
    bool isDemanded = settings.regather == true ||
                      settings.recompute == Recomputation::Selective ||
                      settings.recompute == Recomputation::Full;
    bool isAllowed = settings.regathersAsNeeded() ||
                     settings.recompute == Recomputation::Auto;
    if (isDemanded || (isAllowed && getRoom() < 0))
      repeatOps(forwardEnd);
  }
  if (findMicrobatchLoop(function))
    hoistAsFits();
  removeEntryBarriers(function);

  // Running the pass again must not repeat the repeats.
  settings.splitsState = settings.gathersOnce = settings.reducesOnce =
      settings.regather = std::nullopt;
  settings.recompute = Recomputation::None;
  settings.memoryLimit.reset();
  settings.attachTo(function);
}

/// The report gives what all ranks of a pipeline have done.
static void addUpRanks(FunctionOpInterface function, DispatchOp dispatch) {
  StepSettings all = StepSettings::get(function);
  for (int64_t StepSettings::*count :
       {&StepSettings::numSelective, &StepSettings::numFull,
        &StepSettings::numSegments, &StepSettings::numRegathered}) {
    all.*count = 0;
    for (int64_t rank : llvm::seq(std::ssize(dispatch.getCallees())))
      all.*count += StepSettings::get(dispatch.getCallee(rank)).*count;
  }
  all.attachTo(function);
}

namespace {
struct FitMemoryPass : mw::impl::FitMemoryBase<FitMemoryPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SmallVector<FunctionOpInterface> functions;
    for (auto function : module.getOps<FunctionOpInterface>())
      if (!function.isExternal() && getPartitionMesh(function) &&
          (function->hasAttr(StepSettings::attrName) ||
           findMicrobatchLoop(function)))
        functions.push_back(function);
    if (functions.empty())
      return markAllAnalysesPreserved();

    FailureOr<Machine> machine = loadMachine(module);
    if (failed(machine))
      return signalPassFailure();
    for (FunctionOpInterface function : functions)
      MemoryFitter(function, *machine).run();
    for (FunctionOpInterface function : functions)
      if (DispatchOp dispatch = getDispatch(function))
        addUpRanks(function, dispatch);
  }
};
} // namespace
