//===- DescribeStep.cpp - Records how a step is to be run -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Activity.h"
#include "Analysis/TrainingStep.h"
#include "Analysis/Trips.h"
#include "Dialect/StepSettings.h"
#include "Dialect/Ties.h"
#include "Transforms/Common/Functions.h"
#include "meshwright/Dialect/ManualOps.h"
#include "meshwright/Dialect/OpaqueOps.h"
#include "meshwright/Transforms/Step.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/StringSwitch.h"

namespace mlir::mw {
#define GEN_PASS_DEF_DESCRIBESTEP
#include "meshwright/Transforms/Step/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

static LogicalResult parseFloatType(MLIRContext *context, StringRef option,
                                    StringRef name, FloatType &type) {
  if (name.empty())
    return success();
  Builder builder(context);
  type = llvm::StringSwitch<FloatType>(name)
             .Case("bf16", builder.getBF16Type())
             .Case("f16", builder.getF16Type())
             .Case("f32", builder.getF32Type())
             .Case("f64", builder.getF64Type())
             .Default(FloatType());
  if (type)
    return success();
  return emitError(builder.getUnknownLoc())
         << "'" << option << "' must be bf16, f16, f32 or f64, not '" << name
         << "'";
}

static void markFrozenParameters(FunctionOpInterface function) {
  llvm::BitVector frozen(function.getNumArguments());
  for (unsigned index : llvm::seq(function.getNumArguments()))
    frozen[index] = isTrained(function, index);
  size_t numParameters = frozen.count();
  for (unsigned result : llvm::seq(function.getNumResults()))
    if (std::optional<unsigned> tied = findTiedArgument(function, result))
      frozen.reset(*tied);
  if (frozen.count() < numParameters)
    for (unsigned index : frozen.set_bits())
      function.setArgAttr(index, frozenAttrName,
                          UnitAttr::get(function.getContext()));
}

/// With `grad`, a product is done again for each of its sides that has one.
static double countModelFlops(FunctionOpInterface function, bool grad) {
  SmallVector<Value> trained;
  for (BlockArgument argument : function.getArguments())
    if (isTrained(function, argument.getArgNumber()))
      trained.push_back(argument);
  DenseSet<Value> varying;
  if (grad)
    varying = Dependencies(function.front()).findDependents(trained);

  double total = 0;
  walkTensorOps(function, [&](Operation *op) {
    double flops = getWork(op).flops;
    if (flops == 0)
      return;
    auto sides = llvm::count_if(
        llvm::seq(std::min(op->getNumOperands(), 2U)),
        [&](unsigned side) { return varying.contains(op->getOperand(side)); });
    total += flops * getRunCount(op->getBlock()) *
             static_cast<double>((1 + sides) *
                                 getGroupSize(getManualAxesAround(op)));
  });
  return total;
}

namespace {
struct DescribeStepPass : mw::impl::DescribeStepBase<DescribeStepPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(run()))
      signalPassFailure();
  }

private:
  LogicalResult run();
  LogicalResult readOptions(StepSettings &settings);
  /// An option that is given, and that only a backward pass has a use for.
  StringRef findBackwardOption() const;
};
} // namespace

LogicalResult DescribeStepPass::readOptions(StepSettings &settings) {
  Location nowhere = UnknownLoc::get(&getContext());
  if (!(optimizerState >= 0 && std::isfinite(optimizerState.getValue())))
    return emitError(nowhere, "'optimizer-state' must not be negative");
  if (optimizerState != 0)
    settings.optimizerState = optimizerState;
  settings.callerAccumulates |= accumulate;

  if (zero < anyZeroStage || zero > 3)
    return emitError(nowhere, "'zero' must be from 0 to 3");
  if (zero != anyZeroStage)
    settings.setZeroStage(zero);
  if (!llvm::is_contained({"", "true", "false"}, StringRef(regather)))
    return emitError(nowhere, "'regather' must be true or false");
  if (!regather.empty())
    settings.regather = regather == "true";
  if (!recompute.empty()) {
    std::optional<Recomputation> known = parseRecomputation(recompute);
    if (!known)
      return emitError(
                 nowhere,
                 "'recompute' must be none, selective, full or auto, not '")
             << recompute.getValue() << "'";
    settings.recompute = *known;
  }
  return failure(failed(parseFloatType(&getContext(), "master-weights",
                                       masterWeights, settings.masterType)) ||
                 failed(parseFloatType(&getContext(), "gradient-type",
                                       gradientType, settings.gradientType)));
}

StringRef DescribeStepPass::findBackwardOption() const {
  if (regather == "true")
    return "regather";
  if (!recompute.empty() && recompute != "none")
    return "recompute";
  return accumulate ? "accumulate" : "";
}

LogicalResult DescribeStepPass::run() {
  auto function =
      getOperation().lookupSymbol<FunctionOpInterface>(mainFunctionName);
  StepSettings settings;
  if (failed(readOptions(settings)))
    return failure();
  if (!function || function.isExternal()) {
    // Other functions have parameters too, but no step.
    if (zero != anyZeroStage || !findBackwardOption().empty())
      return emitError(getOperation().getLoc(), "there is no function @")
             << mainFunctionName << " whose step the options could describe";
    for (auto other : getOperation().getOps<FunctionOpInterface>())
      if (!other.isExternal() && !other->hasAttr(StepSettings::attrName))
        settings.attachTo(other);
    return success();
  }
  settings = StepSettings::get(function);
  (void)readOptions(settings);

  bool trains = grad || findForwardEnd(function);
  // Another engine plans all of a model's programs with the same options.
  if (StringRef option = findBackwardOption();
      !trains && !option.empty() &&
      getPassesBlock(function).getOps<OpaqueOp>().empty())
    return emitError(function.getLoc())
           << "the option '" << option
           << "' needs 'grad', or a backward pass in @" << function.getName();
  if (zero != anyZeroStage &&
      getPassesBlock(function).getOps<OpaqueOp>().empty() &&
      llvm::none_of(llvm::seq(function.getNumArguments()),
                    [&](unsigned index) { return isTrained(function, index); }))
    return emitError(function.getLoc())
           << "the option 'zero' needs arguments that are marked '"
           << MWDialect::paramAttrName << "'";

  if (trains && !function->hasAttr(MWDialect::partitionedAttrName))
    settings.modelFlops = countModelFlops(function, grad);
  if (memoryLimit != noMemoryLimit && trains)
    settings.memoryLimit = static_cast<double>(memoryLimit);
  if (!grad && (settings.optimizerState > 0 || settings.masterType ||
                settings.callerAccumulates))
    markFrozenParameters(function);
  settings.attachTo(function);
  return success();
}
