//===- mw-opt.cpp - Meshwright's optimiser driver -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Driver/Source.h"
#include "meshwright/Driver/Registration.h"
#include "mlir/IR/DialectRegistry.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/ToolOutputFile.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;

static int fail(const Twine &message) {
  llvm::WithColor::error(llvm::errs(), "mw-opt") << message << "\n";
  return EXIT_FAILURE;
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  llvm::cl::SetVersionPrinter(
      [](raw_ostream &os) { os << MESHWRIGHT_VERSION "\n"; });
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

  auto source = mw::readSource(inputPath);
  if (!source)
    return fail(toString(source.takeError()));

  // The output is opened only on success, so a failure spares an existing file.
  SmallString<0> text;
  llvm::raw_svector_ostream stream(text);
  bool isStdout = outputPath == "-";
  if (failed(MlirOptMain(isStdout ? static_cast<raw_ostream &>(llvm::outs())
                                  : stream,
                         std::move(*source), registry, config)))
    return EXIT_FAILURE;
  if (isStdout)
    return EXIT_SUCCESS;

  std::string error;
  std::unique_ptr<llvm::ToolOutputFile> output =
      openOutputFile(outputPath, &error);
  if (!output)
    return fail(error);
  output->os() << text;
  output->os().close();
  if (std::error_code code = output->os().error()) {
    output->os().clear_error();
    return fail("cannot write '" + outputPath + "': " + code.message());
  }
  output->keep();
  return EXIT_SUCCESS;
}
