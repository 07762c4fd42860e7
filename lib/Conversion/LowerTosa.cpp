//===- LowerTosa.cpp - Runs upstream's lowerings of TOSA ------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Conversion/Passes.h"
#include "mlir/Conversion/TosaToArith/TosaToArith.h"
#include "mlir/Conversion/TosaToLinalg/TosaToLinalg.h"
#include "mlir/Conversion/TosaToSCF/TosaToSCF.h"
#include "mlir/Conversion/TosaToTensor/TosaToTensor.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::mw {
#define GEN_PASS_DEF_LOWERTOSA
#include "meshwright/Conversion/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;

static OpPassManager buildConversions() {
  OpPassManager pm(func::FuncOp::getOperationName());
  pm.addPass(createTosaToSCFPass());
  pm.addPass(tosa::createTosaOptionalDecompositionsPass());
  pm.addPass(tosa::createTosaToLinalgNamed());
  pm.addPass(tosa::createTosaToLinalg());
  pm.addPass(createTosaToTensorPass());
  pm.addPass(createTosaToArithPass({/*includeApplyRescale=*/true}));
  return pm;
}

namespace {
struct LowerTosaPass : mw::impl::LowerTosaBase<LowerTosaPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    buildConversions().getDependentDialects(registry);
  }

  void runOnOperation() override {
    WalkResult search = getOperation().walk([](Operation *op) {
      return isa_and_present<tosa::TosaDialect>(op->getDialect())
                 ? WalkResult::interrupt()
                 : WalkResult::advance();
    });
    if (!search.wasInterrupted())
      return markAllAnalysesPreserved();
    OpPassManager conversions = buildConversions();
    if (failed(runPipeline(conversions, getOperation())))
      signalPassFailure();
  }
};
} // namespace
