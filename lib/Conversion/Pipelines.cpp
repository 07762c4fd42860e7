//===- Pipelines.cpp - From tensors to NCCL calls -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Conversion/Passes.h"
#include "meshwright/Transforms/ApplyPlan.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/BufferizationToMemRef/BufferizationToMemRef.h"
#include "mlir/Conversion/ControlFlowToSCF/ControlFlowToSCF.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::mw;

/// Upstream's deallocation pipeline, after the easy cases are out of its way.
static void addDeallocation(OpPassManager &pm) {
  pm.addNestedPass<func::FuncOp>(createFreeBuffers());
  pm.addPass(bufferization::createOwnershipBasedBufferDeallocationPass());
  pm.addNestedPass<func::FuncOp>(createTrimDeallocs());
  pm.addPass(createCanonicalizerPass());
  pm.addPass(bufferization::createBufferDeallocationSimplificationPass());
  pm.addPass(bufferization::createLowerDeallocationsPass());
  pm.addPass(createConvertBufferizationToMemRefPass());
  pm.addPass(createCSEPass());
  pm.addPass(createCanonicalizerPass());
}

void mw::buildBufferizationPipeline(OpPassManager &pm) {
  // For programs that did not come through the sharding pipeline.
  pm.addPass(createStripGradientOps());
  pm.addPass(createFormRings());
  pm.addPass(createLowerAttention());
  pm.addPass(createLegalizeComm());
  pm.addPass(createLowerLocalOps());

  pm.addNestedPass<func::FuncOp>(createLowerTosa());
  // Only scf loops can carry tensors through bufferization and deallocation.
  pm.addPass(createLowerAffinePass());
  pm.addPass(createLiftControlFlowToSCFPass());
  pm.addPass(createKeepSliceRanks());
  // Unwraps scalars in reduction bodies, so that accumulators can be found.
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createLowerToLinalg());
  pm.addPass(createFuseElementwise());
  pm.addPass(createBufferizeStages());
  pm.addPass(createPrepareDestinations());

  bufferization::OneShotBufferizePassOptions options;
  options.allowReturnAllocsFromLoops = true;
  options.bufferizeFunctionBoundaries = true;
  options.functionBoundaryTypeConversion =
      bufferization::LayoutMapOption::IdentityLayoutMap;
  // A branch's type is fixed from guesses at buffers that are yet to be made.
  // Ops that give no guess of their own, such as tensor.empty, allocate.
  options.unknownTypeConversion =
      bufferization::LayoutMapOption::IdentityLayoutMap;
  pm.addPass(bufferization::createOneShotBufferizePass(options));
  // Removes the buffers that loops carry unchanged, so that they stay put.
  pm.addPass(createCanonicalizerPass());
  addDeallocation(pm);
  pm.addNestedPass<func::FuncOp>(createUpdateInPlace());
}

void mw::buildNcclPipeline(OpPassManager &pm, const PipelineOptions &options) {
  buildShardingPipeline(pm, options);
  buildBufferizationPipeline(pm);
  pm.addPass(createLowerToNccl());
}

void mw::registerNcclPipelines() {
  PassPipelineRegistration<>(
      "mw-bufferize", "Moves one device's program from tensors to buffers",
      buildBufferizationPipeline);
  PassPipelineRegistration<OptionsWithPlan>(
      "mw-nccl-pipeline",
      "Shards a program, and lowers it to buffers and calls to NCCL",
      [](OpPassManager &pm, const OptionsWithPlan &options) {
        buildNcclPipeline(pm, *addPlanPasses(pm, options));
      });
}
