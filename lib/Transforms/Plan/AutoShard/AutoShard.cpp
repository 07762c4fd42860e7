//===- AutoShard.cpp - Chooses shardings, and the mesh --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/TrainingStep.h"
#include "Dialect/StepSettings.h"
#include "Transforms/Common/Functions.h"
#include "Transforms/Plan/AutoShard/Search.h"
#include "Transforms/Plan/AutoShard/Threads.h"
#include "Transforms/Plan/HintedSizes.h"
#include "meshwright/Dialect/Provenance.h"
#include "meshwright/Transforms/Plan.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"

#include <atomic>
#include <mutex>

namespace mlir::mw {
#define GEN_PASS_DEF_AUTOSHARD
#include "meshwright/Transforms/Plan/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;
using meshwright::Machine;
using search::Outcome;

namespace {
using Outcomes = SmallVector<std::pair<FunctionOpInterface, Outcome>, 1>;

/// A copy of the module, searched on one mesh.
struct MeshTrial {
  MeshAttr mesh;
  OwningOpRef<ModuleOp> module = nullptr;
  FailureOr<Outcomes> outcomes = failure();
  /// Held back, so that they come in the order of the meshes.
  std::vector<Diagnostic> diagnostics = {};
  bool fits = true;
  double seconds = 0, peakBytes = 0;
};

struct AutoShardPass : mw::impl::AutoShardBase<AutoShardPass> {
  AutoShardPass(AutoShardOptions options, LaterPhases later)
      : Base(std::move(options)), later(std::move(later)) {}

  /// The search compiles its plans to see what they hold.
  void getDependentDialects(DialectRegistry &registry) const override {
    OpPassManager pm(ModuleOp::getOperationName());
    search::buildTrialPipeline(pm, {{.grad = true}, later});
    pm.getDependentDialects(registry);
  }

  void runOnOperation() override {
    if (failed(planAtHintedSizes(getOperation(),
                                 [&] { return run(getOperation()); })))
      signalPassFailure();
  }

private:
  LogicalResult run(ModuleOp module);
  FailureOr<Outcomes> searchModule(ModuleOp module, const Machine &hardware);
  void searchMesh(MeshTrial &trial, ModuleOp module, const Machine &hardware);
  FailureOr<Outcomes> chooseMesh(ModuleOp module, const Machine &hardware);
  LogicalResult checkFit(FunctionOpInterface function, const Outcome &outcome,
                         const Machine &hardware);

  LaterPhases later;
};
} // namespace

std::unique_ptr<Pass> mw::createAutoShard(AutoShardOptions options,
                                          LaterPhases later) {
  return std::make_unique<AutoShardPass>(std::move(options), std::move(later));
}

FailureOr<Outcomes> AutoShardPass::searchModule(ModuleOp module,
                                                const Machine &hardware) {
  Outcomes outcomes;
  auto searchFunction = [&](FunctionOpInterface function, MeshOp mesh) {
    StepSettings settings = StepSettings::get(function);
    if (optimizerState != 0)
      settings.optimizerState = optimizerState;
    if (regather)
      settings.regather = true;
    settings.attachTo(function);
    FailureOr<Outcome> outcome = search::searchShardings(
        function, mesh, hardware,
        {{.memoryLimit = memoryLimit,
          .parameterLimit = parameterLimit,
          .machine = machine,
          .grad = grad && function.getName() == mainFunctionName,
          .effort = effort},
         later});
    if (succeeded(outcome))
      outcomes.emplace_back(function, *outcome);
    return LogicalResult(outcome);
  };
  if (failed(forEachFunctionToShard(module, searchFunction)))
    return failure();
  return outcomes;
}

/// Every mesh of one or two axes. The inner axis has neighbouring devices.
static SmallVector<Mesh> listMeshes(int64_t numDevices) {
  SmallVector<Mesh> meshes = {*Mesh::create({{"all", numDevices}})};
  auto add = [&](int64_t inner) {
    meshes.push_back(
        *Mesh::create({{"outer", numDevices / inner}, {"inner", inner}}));
  };
  for (int64_t size = 2; size * size <= numDevices; ++size) {
    if (numDevices % size != 0)
      continue;
    add(size);
    if (size * size != numDevices)
      add(numDevices / size);
  }
  return meshes;
}

void AutoShardPass::searchMesh(MeshTrial &trial, ModuleOp module,
                               const Machine &hardware) {
  search::ThreadDiagnosticHandler hold(
      &getContext(), [&](Diagnostic &diagnostic) {
        if (search::Progress::isProgress(diagnostic))
          return false;
        trial.diagnostics.push_back(std::move(diagnostic));
        return true;
      });
  trial.module = module.clone();
  OpBuilder builder(&getContext());
  SymbolTable(*trial.module)
      .insert(MeshOp::create(builder, module.getLoc(), "mesh", trial.mesh),
              trial.module->begin());
  trial.outcomes = searchModule(*trial.module, hardware);
  if (failed(trial.outcomes))
    return;
  for (const Outcome &outcome : llvm::make_second_range(*trial.outcomes)) {
    trial.fits &= outcome.fits;
    trial.seconds += outcome.footprint.seconds;
    trial.peakBytes = std::max(trial.peakBytes, outcome.footprint.peakBytes);
  }
}

/// Of two equally good trials in one list, the earlier is better.
static bool isBetter(const MeshTrial *lhs, const MeshTrial *rhs) {
  auto getRank = [](const MeshTrial *trial) {
    return std::tuple(!trial->fits,
                      trial->fits ? trial->seconds : trial->peakBytes, trial);
  };
  return getRank(lhs) < getRank(rhs);
}

FailureOr<Outcomes> AutoShardPass::chooseMesh(ModuleOp module,
                                              const Machine &hardware) {
  if (auto meshes = module.getOps<MeshOp>(); !meshes.empty())
    return emitError((*meshes.begin()).getLoc())
           << "the option 'devices' chooses a mesh, but the module has one; "
              "remove either";

  std::vector<MeshTrial> trials;
  for (const Mesh &mesh : listMeshes(devices))
    trials.push_back({MeshAttr::get(&getContext(), mesh)});
  SmallVector<MeshTrial *> ranking;
  search::Progress progress(&getContext());
  std::mutex mutex;
  std::atomic<size_t> firstFailure = trials.size();
  search::runInParallel(&getContext(), trials.size(), [&](size_t index) {
    if (index > firstFailure)
      return;
    MeshTrial *trial = &trials[index];
    searchMesh(*trial, module, hardware);
    std::scoped_lock lock(mutex);
    if (failed(trial->outcomes)) {
      firstFailure = std::min<size_t>(firstFailure, index);
      return;
    }
    ranking.insert(llvm::upper_bound(ranking, trial, isBetter), trial);
    for (MeshTrial *worse : llvm::drop_begin(ranking))
      worse->module = nullptr;
    if (progress.isDue())
      progress.remark() << "meshes: " << ranking.size() << " of "
                        << trials.size() << " compared";
  });
  for (MeshTrial &trial : trials) {
    for (Diagnostic &diagnostic : trial.diagnostics)
      getContext().getDiagEngine().emit(std::move(diagnostic));
    if (failed(trial.outcomes))
      return failure();
  }

  constexpr size_t numListed = 5;
  std::string text;
  llvm::raw_string_ostream os(text);
  for (const MeshTrial *trial : ArrayRef(ranking).take_front(numListed)) {
    os << "\n  ";
    llvm::interleaveComma(
        trial->mesh.getValue().getAxes(), os,
        [&](const auto &axis) { os << axis.name << "=" << axis.size; });
    os << llvm::formatv(": {0:e3} s a step, {1:f0} bytes a device{2}",
                        trial->seconds, trial->peakBytes,
                        trial->fits ? "" : ", which does not fit");
  }
  emitRemark(UnknownLoc::get(&getContext()))
      << "the best meshes of " << devices.getValue() << " devices:" << text;
  module.getBodyRegion().takeBody(ranking.front()->module->getBodyRegion());
  return std::move(ranking.front()->outcomes);
}

LogicalResult AutoShardPass::checkFit(FunctionOpInterface function,
                                      const Outcome &outcome,
                                      const Machine &hardware) {
  auto refuse = [&](StringRef what, uint64_t limit, double least) {
    return emitError(function.getLoc()) << llvm::formatv(
               "no plan for @{0} meets the {1} limit of {2} bytes; the least "
               "found is {3:f0}",
               function.getName(), what, limit, least);
  };
  double peakBytes = outcome.footprint.peakBytes,
         parameterBytes = outcome.footprint.parameterBytes,
         stateBytes = outcome.footprint.stateBytes;
  if (parameterBytes > static_cast<double>(parameterLimit))
    return refuse("parameter", parameterLimit, parameterBytes);
  if (outcome.fits)
    return success();

  bool hasOwnLimit = memoryLimit != noMemoryLimit;
  InFlightDiagnostic error =
      hasOwnLimit ? refuse("memory", memoryLimit, peakBytes)
                  : emitError(function.getLoc()) << llvm::formatv(
                        "no plan for @{0} fits the machine's {1:f0} bytes; the "
                        "least found is {2:f0}",
                        function.getName(), hardware.memory, peakBytes);
  if (parameterBytes > 0)
    error << llvm::formatv(", of which {0:f0} are parameters{1}",
                           parameterBytes + stateBytes,
                           stateBytes > 0 ? " and optimizer state" : "");
  error << ". To shrink it, ";
  if ((grad || findForwardEnd(function)) &&
      StepSettings::get(function).recompute != Recomputation::Auto)
    error << "set 'recompute=auto' or 'microbatches', ";
  error << "use more devices or a smaller batch, or remove annotations that "
           "keep tensors whole";
  if (!hasOwnLimit)
    error << ". To get a plan all the same, as for a report, set "
             "'memory-limit' to more bytes than that";
  return error;
}

LogicalResult AutoShardPass::run(ModuleOp module) {
  Location nowhere = UnknownLoc::get(&getContext());
  meshwright::Result<Machine> hardware = Machine::load(machine);
  if (!hardware)
    return emitError(nowhere, hardware.getError().message);
  if (devices < 0 || devices > Mesh::maxDevices)
    return emitError(nowhere, "'devices' must be from 1 to ")
           << Mesh::maxDevices;
  if (!(effort > 0 && std::isfinite(effort)))
    return emitError(nowhere, "'effort' must be a positive number");
  if (!(optimizerState >= 0 && std::isfinite(optimizerState)))
    return emitError(nowhere, "'optimizer-state' must not be negative");
  setMachineName(module, machine);

  FailureOr<Outcomes> outcomes = devices > 0 ? chooseMesh(module, *hardware)
                                             : searchModule(module, *hardware);
  if (failed(outcomes))
    return failure();
  if (outcomes->empty())
    return emitError(
        module.getLoc(),
        "there is nothing to search: no function is left to shard");
  return success(llvm::all_of(*outcomes, [&](const auto &entry) {
    return succeeded(checkFit(entry.first, entry.second, *hardware));
  }));
}
