//===- Pipeline.cpp - From NCCL calls to the LLVM dialect -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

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
  addScalarLowering(pm);
}

void mw::buildCudaPipeline(OpPassManager &pm) {
  addEntryPointAndChecks(pm);
  // A reshape reads its extents from a buffer, which has to show as loads.
  pm.addPass(memref::createExpandOpsPass());
  pm.addPass(createLowerToGemm());
  pm.addPass(createOutlineKernels({/*numDevices=*/1, /*forGpu=*/true}));
  pm.addPass(createOffloadKernels());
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
}
