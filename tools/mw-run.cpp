//===- mw-run.cpp - Runs a sharded program --------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Driver/Run.h"
#include "Execution/Program.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Support/Timing.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
namespace cl = llvm::cl;

namespace {
enum class Backend : uint8_t { Threads };

struct Flags {
  cl::OptionCategory category{"mw-run options"};
  cl::cat in{category};

  cl::opt<std::string> program{cl::Positional, cl::Required,
                               cl::desc("<program>"), in};
  cl::opt<std::string> inputs{
      "inputs", cl::value_desc("file"),
      cl::desc("Safetensors file of arguments; without it, they are random"),
      in};
  cl::opt<uint64_t> seed{"seed", cl::desc("Seed of the random arguments"), in};
  cl::opt<std::string> output{"output", cl::value_desc("file"),
                              cl::desc("Safetensors file for the results"), in};
  cl::opt<bool> print{"print", cl::desc("Print the results"), in};
  cl::opt<std::string> traffic{
      "traffic", cl::value_desc("file"),
      cl::desc("JSON file for the bytes sent and the calls made"), in};
  cl::opt<bool> grad{
      "grad",
      cl::desc("The results are the loss, then a gradient for each mw.param"),
      in};
  cl::opt<bool> regather{
      "regather",
      cl::desc(
          "With --grad, gather split weights again instead of keeping them"),
      in};
  cl::opt<bool> autoShard{
      "auto", cl::desc("Choose the missing shardings by search"), in};
  cl::opt<uint64_t> memoryLimit{
      "memory-limit", cl::value_desc("bytes"), cl::init(mw::noMemoryLimit),
      cl::desc("The most that a device may hold at once"), in};
  cl::opt<int64_t> steps{
      "steps", cl::value_desc("count"),
      cl::desc("Train: alternate the gradients of @main with @update"), in};
  cl::opt<bool> noVerify{
      "no-verify", cl::desc("Run even a program that mw-verify-spmd rejects"),
      in};
  cl::opt<bool> check{
      "check",
      cl::desc(
          "Compare with the unsharded program, and replicas with each other"),
      in};
  cl::opt<double> relative{
      "rtol",
      cl::desc("Difference that --check allows, over a result's largest "
               "magnitude; by default it suits the narrowest float"),
      in};
  cl::opt<double> absolute{
      "atol", cl::desc("Difference that --check allows at any magnitude"), in};
  cl::opt<std::string> machine{
      "machine", cl::desc("A machine preset, or a machine file"), in};
  cl::opt<Backend> backend{
      "backend", cl::desc("What stands for the devices"),
      cl::values(clEnumValN(Backend::Threads, "threads", "A thread for each")),
      in};
  cl::opt<double> timeout{
      "timeout", cl::value_desc("seconds"), cl::init(600),
      cl::desc("How long a device waits for the others in one collective"), in};
};
} // namespace

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  Flags flags;
  registerPassManagerCLOptions();
  registerDefaultTimingManagerCLOptions();
  cl::HideUnrelatedOptions(flags.category);
  cl::ParseCommandLineOptions(argc, argv,
                              "Shards a program and runs every device\n");
  constexpr double maxTimeout = 1e9;
  if (!(flags.timeout > 0 && flags.timeout <= maxTimeout)) {
    flags.timeout.error("must be a positive number of seconds, at most 1e9");
    return EXIT_FAILURE;
  }

  if (flags.steps.getNumOccurrences() > 0 && flags.steps < 1) {
    flags.steps.error("must be at least 1");
    return EXIT_FAILURE;
  }

  mw::RunOptions options;
  options.programPath = flags.program;
  options.inputsPath = flags.inputs;
  options.seed = flags.seed;
  options.steps = flags.steps;
  options.outputPath = flags.output;
  options.trafficPath = flags.traffic;
  options.print = flags.print;
  options.check = flags.check;
  if (flags.relative.getNumOccurrences() > 0)
    options.relativeTolerance = flags.relative;
  options.absoluteTolerance = flags.absolute;
  options.timeout = std::chrono::ceil<std::chrono::milliseconds>(
      std::chrono::duration<double>(flags.timeout.getValue()));

  mw::PipelineOptions pipeline;
  pipeline.grad = flags.grad || flags.steps > 0;
  pipeline.regather = flags.regather.getValue();
  pipeline.autoShard = flags.autoShard.getValue();
  pipeline.memoryLimit = flags.memoryLimit.getValue();
  pipeline.verify = !flags.noVerify;
  if (!flags.machine.empty())
    pipeline.machine = flags.machine.getValue();
  return failed(mw::runProgram(options, pipeline)) ? EXIT_FAILURE
                                                   : EXIT_SUCCESS;
}
