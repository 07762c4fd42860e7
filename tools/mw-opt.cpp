//===- mw-opt.cpp - Meshwright's optimiser driver -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Driver/Failures.h"
#include "Driver/Source.h"
#include "Support/OutputFile.h"
#include "meshwright/Driver/Registration.h"
#include "mlir/IR/DialectRegistry.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;

namespace {
/// Verifies the input before the first pass, which is the only place between
/// parsing and transforming that upstream's driver offers. The guard is lifted
/// from then until the next part of a split file is read.
class InputVerifier : public PassInstrumentation {
public:
  InputVerifier(std::optional<mw::CrashGuard> &guard, StringRef name)
      : guard(guard), name(name) {}
  ~InputVerifier() override { guard.emplace(name, /*bytecodeSize=*/0); }

  void runBeforePass(Pass *pass, Operation *op) override {
    if (!std::exchange(isFirst, false))
      return;
    if (failed(mw::verifyInput(op)))
      return signalPassFailure(pass);
    guard.reset();
  }

private:
  std::optional<mw::CrashGuard> &guard;
  StringRef name;
  bool isFirst = true;
};

/// The first pass of a pipeline that has none.
struct EmptyPass : PassWrapper<EmptyPass, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(EmptyPass)
  void runOnOperation() override { markAllAnalysesPreserved(); }
};
} // namespace

static LogicalResult transform(std::unique_ptr<llvm::MemoryBuffer> source,
                               raw_ostream &output, DialectRegistry &registry,
                               const MlirOptMainConfig &given) {
  if (!given.shouldVerifyOnParsing())
    return MlirOptMain(output, std::move(source), registry, given);
  std::string name = source->getBufferIdentifier().str();
  std::optional<mw::CrashGuard> guard(std::in_place, name,
                                      mw::getBytecodeSize(*source));
  MlirOptMainConfig config = given;
  config.verifyOnParsing(false).setPassPipelineSetupFn([&](PassManager &pm) {
    if (failed(given.setupPassPipeline(pm)))
      return failure();
    if (pm.empty())
      pm.addPass(std::make_unique<EmptyPass>());
    pm.addInstrumentation(std::make_unique<InputVerifier>(guard, name));
    return success();
  });
  return MlirOptMain(output, std::move(source), registry, config);
}

static int fail(const Twine &message) {
  llvm::WithColor::error(llvm::errs(), "mw-opt") << message << "\n";
  return EXIT_FAILURE;
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  llvm::cl::SetVersionPrinter(
      [](raw_ostream &os) { os << MESHWRIGHT_VERSION "\n"; });
  mw::installFailureHandlers();
  DialectRegistry registry;
  mw::registerWithUpstream(registry);
  registerAllPasses();
  mw::registerMeshwrightPasses();

  auto [inputPath, outputPath] = registerAndParseCLIOptions(
      argc, argv, "Meshwright's optimiser driver\n", registry);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  // These two read no input, and upstream's driver knows how to answer them.
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(
        MlirOptMain(argc, argv, inputPath, outputPath, registry));

  bool isStdout = outputPath == "-";
  if (!isStdout)
    if (meshwright::Status status = meshwright::checkWritable(outputPath);
        !status)
      return fail(status.getError().message);
  auto source = mw::readSource(inputPath);
  if (!source)
    return fail(toString(source.takeError()));
  if (isStdout)
    return asMainReturnCode(
        transform(std::move(*source), llvm::outs(), registry, config));

  std::string text;
  llvm::raw_string_ostream stream(text);
  if (failed(transform(std::move(*source), stream, registry, config)))
    return EXIT_FAILURE;
  meshwright::Status status = meshwright::writeFile(outputPath, text);
  return status ? EXIT_SUCCESS : fail(status.getError().message);
}
