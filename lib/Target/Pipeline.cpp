//===- Pipeline.cpp - From NCCL calls to the LLVM dialect -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Conversion/Passes.h"
#include "meshwright/Target/Passes.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ComplexToStandard/ComplexToStandard.h"
#include "mlir/Conversion/MathToFuncs/MathToFuncs.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"

using namespace mlir;
using namespace mlir::mw;

static void addEntryPointAndChecks(OpPassManager &pm) {
  pm.addPass(createAddEntryPoint());
  // Both may produce divisions, which need their checks too.
  pm.addPass(createLowerAffinePass());
  pm.addPass(createConvertMathToFuncs());
  pm.addPass(createInsertRuntimeChecks());
}

static void addScalarLowering(OpPassManager &pm) {
  pm.addPass(createConvertLinalgToLoopsPass());
  pm.addPass(createConvertComplexToStandardPass());
  pm.addPass(memref::createExpandStridedMetadataPass());
  pm.addPass(createLowerAffinePass());
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createConvertToLLVM());
}

void mw::buildCpuPipeline(OpPassManager &pm, int64_t numDevices) {
  addEntryPointAndChecks(pm);
  pm.addPass(createLowerContractions());
  pm.addPass(createOutlineKernels({numDevices}));
  pm.addPass(createTuneKernels());
  pm.addPass(createPlanBuffers());
  addScalarLowering(pm);
}

void mw::buildCudaPreparation(OpPassManager &pm) {
  pm.addPass(createStripGradientOps());
  pm.addPass(createFormRings());
  pm.addPass(createFuseAttention());
  // For the rest, a tile's kernels must take longer than launching them.
  pm.addPass(createLowerAttention({/*tileSize=*/512}));
}

/// Ends with a function for each kernel, and calls for the matrix products.
static void addKernelFormation(OpPassManager &pm) {
  addEntryPointAndChecks(pm);
  // A reshape reads its extents from a buffer, which has to show as loads.
  pm.addPass(memref::createExpandOpsPass());
  pm.addPass(createLowerToGemm());
  pm.addPass(createSortScatters());
  pm.addPass(createSplitReductions());
  pm.addPass(createOutlineKernels({/*numDevices=*/1, /*forGpu=*/true}));
  pm.addPass(createParallelizeKernels());
}

void mw::buildCudaPipeline(OpPassManager &pm) {
  addKernelFormation(pm);
  pm.addPass(createOffloadKernels());
  pm.addPass(createPlanBuffers());
  pm.addPass(createStageHostAccesses());
  addScalarLowering(pm);
}

void mw::registerTargetPipelines() {
  PassPipelineRegistration<>(
      "mw-cpu-pipeline", "Lowers the output of mw-nccl-pipeline for the CPU",
      [](OpPassManager &pm) { buildCpuPipeline(pm, /*numDevices=*/1); });
  PassPipelineRegistration<>("mw-cuda-pipeline",
                             "Lowers the output of mw-nccl-pipeline for CUDA",
                             buildCudaPipeline);
  PassPipelineRegistration<>("mw-cuda-prepare",
                             "Prepares the output of mw-pipeline for CUDA",
                             buildCudaPreparation);
  PassPipelineRegistration<>(
      "mw-count-launches",
      "Compiles the output of mw-pipeline for CUDA, and lists its launches",
      [](OpPassManager &pm) {
        buildCudaPreparation(pm);
        buildBufferizationPipeline(pm);
        pm.addPass(createLowerToNccl());
        addKernelFormation(pm);
        pm.addPass(createPrintLaunches());
      });
}
