//===- Pipeline.cpp - The phase's passes, in order ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Transforms/Plan.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace mlir::mw;

void mw::buildPlanPipeline(OpPassManager &pm, const PipelineOptions &options,
                           const LaterPhases &later) {
  if (options.searches())
    pm.addPass(createAutoShard({.memoryLimit = options.memoryLimit,
                                .machine = options.machine,
                                .grad = options.grad,
                                .devices = options.devices,
                                .effort = options.effort},
                               later));
  pm.addPass(createPropagate({options.machine, options.grad}));
}
