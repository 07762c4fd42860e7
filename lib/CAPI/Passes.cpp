//===- Passes.cpp - C API of the passes and the report --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright-c/Passes.h"
#include "Report/Report.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Driver/Registration.h"
#include "meshwright/Transforms/ApplyPlan.h"
#include "meshwright/Transforms/Passes.h"
#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Pass.h"
#include "mlir/CAPI/Support.h"
#include "mlir/CAPI/Utils.h"
#include "mlir/Pass/PassInstrumentation.h"

#include <mutex>

using namespace mlir;
using namespace mlir::mw;

void mwRegisterPasses() {
  static std::once_flag once;
  std::call_once(once, registerMeshwrightPasses);
}

MlirLogicalResult mwOpPassManagerAddShardingPipeline(
    MlirOpPassManager passManager, intptr_t numOptions,
    const MlirStringRef *names, const MlirStringRef *values,
    MlirStringCallback callback, void *userData) {
  mlir::detail::CallbackOstream errors(callback, userData);
  OptionsWithPlan options;
  for (intptr_t i = 0; i < numOptions; ++i) {
    meshwright::Status status =
        options.set(unwrap(names[i]), unwrap(values[i]));
    if (!status) {
      errors << status.getError().message;
      return wrap(failure());
    }
  }
  OpPassManager &pm = *unwrap(passManager);
  buildShardingPipeline(pm, *addPlanPasses(pm, options));
  return wrap(success());
}

namespace {
class ObserverInstrumentation : public PassInstrumentation {
public:
  ObserverInstrumentation(MwPassObserver observer, void *userData)
      : observer(observer), userData(userData) {}

  void runAfterPass(Pass *pass, Operation *op) override {
    // The adaptors that run nested pipelines have no name.
    if (!pass->getArgument().empty())
      observer(wrap(pass->getArgument()), wrap(op), userData);
  }

private:
  MwPassObserver observer;
  void *userData;
};
} // namespace

void mwPassManagerAddObserver(MlirPassManager passManager,
                              MwPassObserver observer, void *userData) {
  unwrap(passManager)
      ->addInstrumentation(
          std::make_unique<ObserverInstrumentation>(observer, userData));
}

MlirLogicalResult mwFunctionPrintReport(MlirOperation function,
                                        MwReportFormat format,
                                        MlirStringCallback callback,
                                        void *userData) {
  auto op = cast<FunctionOpInterface>(unwrap(function));
  if (op.isExternal() || !getPartitionMesh(op))
    return wrap(emitError(op.getLoc(), "@")
                << op.getName()
                << " is not partitioned; run mw-pipeline first");
  std::string machineName =
      getMachineName(op->getParentOfType<ModuleOp>()).str();
  meshwright::Result<meshwright::Machine> machine =
      meshwright::Machine::load(machineName);
  if (!machine)
    return wrap(emitError(op.getLoc(), machine.getError().message));

  report::Report report(op, machineName, *machine);
  mlir::detail::CallbackOstream stream(callback, userData);
  // A call for each token would be slow across languages.
  stream.SetBuffered();
  switch (format) {
  case MwReportTable:
    printTable(report, stream);
    break;
  case MwReportJson:
    printJson(report, stream);
    break;
  case MwReportHtml:
    printPage(report, stream);
    break;
  }
  stream.flush();
  return wrap(success());
}
