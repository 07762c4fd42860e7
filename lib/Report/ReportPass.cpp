//===- ReportPass.cpp - The mw-report pass --------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/GatherLimit.h"
#include "Analysis/PlannedProgram.h"
#include "Builders/Specialize.h"
#include "Report/Report.h"
#include "Support/OutputFile.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Report/Passes.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::mw {
#define GEN_PASS_DEF_REPORTPASS
#include "meshwright/Report/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::report;

static FailureOr<FunctionOpInterface> findFunction(ModuleOp module,
                                                   StringRef name) {
  SmallVector<FunctionOpInterface> candidates;
  for (auto function : module.getOps<FunctionOpInterface>())
    if (!function.isExternal() && getPartitionMesh(function))
      candidates.push_back(function);
  if (candidates.empty())
    return emitError(module.getLoc())
           << "there is no partitioned function to report on; run mw-pipeline "
              "first";
  if (name.empty() && candidates.size() == 1)
    return candidates.front();

  StringRef wanted = name.empty() ? "main" : name;
  for (FunctionOpInterface function : candidates)
    if (function.getName() == wanted)
      return function;
  InFlightDiagnostic error = emitError(module.getLoc());
  error << "there is no partitioned function @" << wanted
        << "; set the option 'function' to one of: ";
  llvm::interleaveComma(candidates, error, [&](FunctionOpInterface function) {
    error << function.getName();
  });
  return error;
}

namespace {
struct ReportPass : mw::impl::ReportPassBase<ReportPass> {
  using Base::Base;

  /// This runs before the first pass of the pipeline does.
  LogicalResult initialize(MLIRContext *context) override {
    if (file.empty())
      return success();
    if (meshwright::Status status = meshwright::checkWritable(file); !status)
      return emitError(UnknownLoc::get(context), status.getError().message);
    return success();
  }

  void runOnOperation() override {
    markAllAnalysesPreserved();
    auto planned = getCachedAnalysis<PlannedProgram>();
    ModuleOp module = planned ? *planned->get().module : getOperation();
    OwningOpRef<ModuleOp> hinted = copyAtHintedSizes(module);
    if (failed(run(hinted ? *hinted : module)))
      signalPassFailure();
  }

private:
  LogicalResult run(ModuleOp module);
};
} // namespace

LogicalResult ReportPass::run(ModuleOp module) {
  FailureOr<FunctionOpInterface> subject = findFunction(module, function);
  if (failed(subject))
    return failure();
  Location nowhere = UnknownLoc::get(&getContext());
  std::string machineName =
      machine.empty() ? getMachineName(module).str() : machine.getValue();
  meshwright::Result<meshwright::Machine> loaded =
      meshwright::Machine::load(machineName);
  if (!loaded)
    return emitError(nowhere, loaded.getError().message);

  Report report(*subject, machineName, *loaded);
  std::string text;
  llvm::raw_string_ostream os(text);
  if (file.empty()) {
    printTable(report, os);
    llvm::errs() << text;
  } else {
    bool isPage = StringRef(file).ends_with_insensitive(".html");
    (isPage ? printPage : printJson)(report, os);
    meshwright::Status status = meshwright::writeFile(file, text);
    if (!status)
      return emitError(nowhere, status.getError().message);
  }
  return checkGatherLimit(module, gatherLimit);
}
