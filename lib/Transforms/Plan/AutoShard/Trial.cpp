//===- Trial.cpp - Compiles a plan to measure it --------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/AutoShard/Trial.h"
#include "Analysis/PeakMemory.h"
#include "Analysis/Simulator.h"
#include "Transforms/Plan/AutoShard/Threads.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::search;

void search::buildTrialPipeline(OpPassManager &pm, const Options &options) {
  PipelineOptions pipeline;
  pipeline.grad = options.grad;
  // A trial's gradients are never used, and the real compilation checks.
  pipeline.differentiateImported = true;
  pipeline.machine = options.machine;
  pipeline.verify = false;
  buildPlanPipeline(pm, pipeline, options.later);
  options.later.buildPipeline(pm, pipeline);
}

static void buildOverlap(OpPassManager &pm, const Options &options) {
  PipelineOptions pipeline;
  pipeline.machine = options.machine;
  pipeline.autoShard = true;
  pipeline.memoryLimit = options.memoryLimit;
  options.later.buildOverlap(pm, pipeline);
}

FailureOr<Footprint> search::compileTrial(FunctionOpInterface function,
                                          const meshwright::Machine &machine,
                                          const Options &options) {
  Operation *module = function->getParentOp();
  StringAttr name = function.getNameAttr();
  auto pm = PassManager::on<ModuleOp>(module->getContext());
  pm.enableVerifier(false);
  buildTrialPipeline(pm, options);
  // The real compilation will make the same remarks.
  ThreadDiagnosticHandler quiet(
      module->getContext(), [](Diagnostic &diagnostic) {
        return diagnostic.getSeverity() != DiagnosticSeverity::Error;
      });
  if (failed(pm.run(module)))
    return failure();

  auto compiled =
      cast<FunctionOpInterface>(SymbolTable::lookupSymbolIn(module, name));
  MemoryUse use = estimateMemory(compiled);
  pm.clear();
  buildOverlap(pm, options);
  if (failed(pm.run(module)))
    return failure();
  // Overlap takes what room there is, and so says nothing of what a plan needs,
  // unless its order holds less.
  use.peakBytes = std::min(use.peakBytes, estimateMemory(compiled).peakBytes);
  StepCost step = estimateStep(compiled, machine);
  Simulation played = simulateStep(compiled, machine, step);
  return Footprint{use.peakBytes,  use.parameterBytes,
                   use.stateBytes, step.getSeconds(),
                   played.seconds, step.commSeconds - played.exposedSeconds};
}

FailureOr<Footprint> search::propagateTrial(FunctionOpInterface function,
                                            const meshwright::Machine &machine,
                                            const Options &options) {
  Operation *module = function->getParentOp();
  ThreadDiagnosticHandler quiet(module->getContext(),
                                [](Diagnostic &) { return true; });
  auto pm = PassManager::on<ModuleOp>(module->getContext());
  pm.enableVerifier(false);
  pm.addPass(createPropagate({options.machine, options.grad}));
  if (failed(pm.run(module)))
    return failure();
  IRMapping copies;
  OwningOpRef<Operation *> copy = module->clone(copies);
  return compileTrial(
      cast<FunctionOpInterface>(copies.lookup(function.getOperation())),
      machine, options);
}
