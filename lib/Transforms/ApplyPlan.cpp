//===- ApplyPlan.cpp - Pipelines that follow a plan file ------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Transforms/ApplyPlan.h"
#include "Transforms/Common/Refusal.h"
#include "Transforms/PlanAnnotations.h"
#include "meshwright/Transforms/Import.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::mw;
using meshwright::Error;
using meshwright::PlanFile;
using meshwright::Result;
using meshwright::Status;

Status OptionsWithPlan::set(StringRef name, StringRef value) {
  llvm::cl::Option *option = OptionsMap.lookup(name);
  if (!option)
    return Error{llvm::formatv("no such option {0}", name)};
  if (llvm::cl::ProvidePositionalOption(option, value, 0))
    return Error{llvm::formatv("the option {0} cannot be '{1}'", name, value)};
  return meshwright::ok();
}

void OptionsWithPlan::copyGivenTo(PipelineOptions &target) const {
  auto copyOne = [](const auto &from, auto &to) {
    if (from.hasValue())
      to = from.getValue();
  };
  auto copy = [&](auto... members) {
    assert(sizeof...(members) + 1 == OptionsMap.size() &&
           "every option but 'plan' must be listed");
    (copyOne(this->*members, target.*members), ...);
  };
  // MLIR's own list of the options is private, and copies all or none.
  using O = PipelineOptions;
  copy(&O::grad, &O::regather, &O::recompute, &O::zero, &O::microbatches,
       &O::stages, &O::schedule, &O::stagesPerRank, &O::lossPieces,
       &O::differentiateImported, &O::sequenceParallel, &O::verify, &O::machine,
       &O::autoShard, &O::devices, &O::effort, &O::memoryLimit,
       &O::optimizerState, &O::masterWeights, &O::gradientType, &O::accumulate,
       &O::gatherLimit, &O::legalize, &O::overlap, &O::bucketBytes,
       &O::overlapBytes);
}

/// Sets `options` to those of `plan`, and then to those that are `given`.
static Status mergeOptions(const PlanFile &plan, const OptionsWithPlan &given,
                           PipelineOptions &options) {
  OptionsWithPlan planned;
  if (!plan.machine.empty())
    planned.machine = plan.machine;
  for (const auto &[name, value] : plan.options)
    if (Status status = planned.set(name, value); !status)
      return Error{"plans[0].options: " + status.getError().message};
  if (planned.plan.hasValue())
    return Error{"plans[0].options: a plan cannot name another"};
  planned.copyGivenTo(options);
  given.copyGivenTo(options);

  // As true or false, `schedule` is another name for `overlap`.
  if (given.schedule.hasValue() && given.getStageSchedule().empty()) {
    options.overlap = given.overlaps();
    options.schedule = planned.getStageSchedule().str();
  }
  int64_t numDevices = plan.mesh.getNumDevices();
  if (options.devices != 0 && options.devices != numDevices)
    return Error{llvm::formatv("the plan is for {0} devices, but 'devices' is "
                               "{1}",
                               numDevices, options.devices.getValue())};
  // There is no mesh left to search for.
  options.devices = 0;
  if (Result machine = meshwright::Machine::load(options.machine);
      !machine && !given.machine.hasValue())
    return Error{machine.getError().message +
                 "; give the option 'machine' beside the plan"};
  return meshwright::ok();
}

std::unique_ptr<PipelineOptions>
mw::addPlanPasses(OpPassManager &pm, const OptionsWithPlan &options) {
  auto merged = std::make_unique<PipelineOptions>();
  if (!options.plan.hasValue()) {
    options.copyGivenTo(*merged);
    return merged;
  }
  auto refuse = [&](const std::string &fault) {
    pm.addPass(std::make_unique<RefuseOptionsPass>(fault));
    return std::make_unique<PipelineOptions>();
  };
  if (options.plan.empty())
    return refuse("the option 'plan' needs the name of a file");
  Result<PlanFile> plan = PlanFile::load(options.plan);
  if (!plan)
    return refuse(plan.getError().message);
  if (Status status = mergeOptions(*plan, options, *merged); !status)
    return refuse(plan->path + ": " + status.getError().message);
  // The mesh may still be Shardy's.
  pm.addPass(createImport());
  pm.addPass(createAnnotateFromPlan(std::move(*plan)));
  return merged;
}

std::unique_ptr<PipelineOptions> mw::applyPlan(ModuleOp module,
                                               const OptionsWithPlan &options) {
  auto pm = PassManager::on<ModuleOp>(module.getContext());
  std::unique_ptr<PipelineOptions> merged = addPlanPasses(pm, options);
  if (!pm.empty() && failed(pm.run(module)))
    return nullptr;
  return merged;
}
