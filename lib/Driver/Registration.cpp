//===- Registration.cpp - Everything that a tool needs --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Driver/Registration.h"
#include "meshwright/Conversion/Passes.h"
#include "meshwright/Dialect/Dialect.h"
#include "meshwright/Export/Passes.h"
#include "meshwright/Gradients/Gradients.h"
#include "meshwright/Report/Passes.h"
#include "meshwright/Rules/Rules.h"
#include "meshwright/Target/Passes.h"
#include "meshwright/Transforms/Passes.h"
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
  registerReportingPasses();
  registerShardingPasses();
  registerShardingPipeline();
  registerNcclLoweringPasses();
  registerNcclPipelines();
  registerExportPasses();
  registerStableHloPipeline();
  registerTargetPasses();
  registerTargetPipelines();
}

void mw::registerWithUpstream(DialectRegistry &registry) {
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerForeignDialects(registry);
  registerMeshwright(registry);
}
