//===- Registration.cpp - Everything that a tool needs --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Driver/Registration.h"
#include "meshwright/Conversion/Passes.h"
#include "meshwright/Dialect/Dialect.h"
#include "meshwright/Gradients/Gradients.h"
#include "meshwright/Report/Passes.h"
#include "meshwright/Rules/Rules.h"
#include "meshwright/Target/Passes.h"
#include "meshwright/Transforms/AutoShard.h"
#include "meshwright/Transforms/Chunks.h"
#include "meshwright/Transforms/Grad.h"
#include "meshwright/Transforms/Import.h"
#include "meshwright/Transforms/Layouts.h"
#include "meshwright/Transforms/LegalizeComm.h"
#include "meshwright/Transforms/OptimizeComm.h"
#include "meshwright/Transforms/Passes.h"
#include "meshwright/Transforms/VerifySpmd.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"

using namespace mlir;

void mw::registerMeshwright(DialectRegistry &registry) {
  registry.insert<MWDialect>();
  registerGradientRules(registry);
  registerShardingRules(registry);
  registerCollectiveBufferization(registry);
}

void mw::registerMeshwrightPasses() {
  registerAutoShardingPasses();
  registerChunkPasses();
  registerGradientPasses();
  registerLayoutPasses();
  registerImportingPasses();
  registerReportingPasses();
  registerShardingPasses();
  registerVerifySpmdPasses();
  registerShardingPipeline();
  registerCommOptimizationPasses();
  registerCommLegalizationPasses();
  registerNcclLoweringPasses();
  registerNcclPipelines();
  registerTargetPasses();
  registerTargetPipelines();
}

void mw::registerWithUpstream(DialectRegistry &registry) {
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerForeignDialects(registry);
  registerMeshwright(registry);
}
