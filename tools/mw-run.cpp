//===- mw-run.cpp - Shards a program and runs it --------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Driver/Failures.h"
#include "Jit/Run.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Support/Timing.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"

#include <list>

using namespace mlir;
using namespace meshwright::execution;
namespace cl = llvm::cl;

namespace {
struct Flags {
  Flags() {
    for (const RunFlag &flag : getRunFlags())
      shared.emplace_back(
          StringRef(flag.name), cl::desc(flag.help),
          cl::value_desc(flag.valueName.empty() ? "bool" : flag.valueName),
          flag.valueName.empty() ? cl::ValueOptional : cl::ValueRequired, in);
  }

  cl::OptionCategory category{"mw-run options"};
  cl::cat in{category};

  /// Those of mw-launch, as `getRunFlags` lists them.
  std::list<cl::opt<std::string>> shared;

  cl::opt<std::string> program{cl::Positional, cl::Required,
                               cl::desc("<program>"), in};
  cl::opt<std::string> emit{
      "emit", cl::value_desc("folder"),
      cl::desc("Write the compiled program for mw-launch, and do not run it"),
      in};
  cl::opt<std::string> reference{
      "reference", cl::value_desc("file"),
      cl::desc("The unsharded program with which --check compares"), in};
  cl::opt<Target> target{
      "target", cl::desc("What to compile for; by default, the back end's"),
      cl::values(clEnumValN(Target::Cpu, "cpu", "For threads and MPI"),
                 clEnumValN(Target::Cuda, "cuda", "For NCCL")),
      in};
  cl::opt<std::string> plan{"plan", cl::value_desc("file"),
                            cl::desc("Apply the first plan that mw-plan has "
                                     "saved there; other flags win over it"),
                            in};
  cl::opt<bool> grad{
      "grad",
      cl::desc("The results are the loss, then a gradient for each mw.param"),
      in};
  cl::opt<bool> regather{
      "regather", cl::desc("Gather split weights again in the backward pass"),
      in};
  cl::opt<std::string> recompute{
      "recompute", cl::value_desc("level"),
      cl::desc("What the backward pass computes again: none, selective, full "
               "or auto"),
      in};
  cl::opt<int64_t> zero{"zero", cl::value_desc("stage"),
                        cl::init(mw::anyZeroStage),
                        cl::desc("The stage of ZeRO, from 0 to 3"), in};
  cl::opt<int64_t> microbatches{
      "microbatches", cl::value_desc("count"), cl::init(1),
      cl::desc("Work through the batch in this many parts"), in};
  cl::opt<std::string> stages{
      "stages", cl::value_desc("axis"),
      cl::desc("Run the program as a pipeline along this axis"), in};
  cl::opt<std::string> schedule{
      "schedule", cl::value_desc("name or file"),
      cl::desc("The pipeline's: gpipe, 1f1b, interleaved, zb-h1, zb-h2, zb-v, "
               "dualpipe-v, or a CSV file"),
      in};
  cl::opt<int64_t> stagesPerRank{
      "stages-per-rank", cl::value_desc("count"),
      cl::desc("The chunks of an interleaved schedule; 2 by default"), in};
  cl::opt<int64_t> lossPieces{
      "loss-pieces", cl::value_desc("count"),
      cl::desc("Compute the logits and the loss in this many parts"), in};
  cl::opt<std::string> masterWeights{
      "master-weights", cl::value_desc("type"),
      cl::desc("Count a copy of narrower parameters in this type, within the "
               "memory limit"),
      in};
  cl::opt<std::string> gradientType{
      "gradient-type", cl::value_desc("type"),
      cl::desc("The type in which narrower gradients add up; f32 by default"),
      in};
  cl::opt<bool> differentiateImported{
      "differentiate-imported",
      cl::desc("With --grad, vouch that a framework's module had no stopped "
               "gradient and no custom derivative"),
      in};
  cl::opt<bool> sequenceParallel{
      "sequence-parallel",
      cl::desc("Split attention along the mesh's \"ulysses\" and \"cp\""), in};
  cl::opt<bool> autoShard{
      "auto", cl::desc("Choose the missing shardings by search"), in};
  cl::opt<double> optimizerState{
      "optimizer-state", cl::value_desc("multiple"),
      cl::desc("How many times its parameters' bytes a device keeps for the "
               "optimizer, within the memory limit"),
      in};
  cl::opt<uint64_t> memoryLimit{
      "memory-limit", cl::value_desc("bytes"), cl::init(mw::noMemoryLimit),
      cl::desc("The most that a device may hold at once"), in};
  cl::opt<bool> noVerify{
      "no-verify", cl::desc("Run even a program that mw-verify-spmd rejects"),
      in};
  cl::opt<std::string> machine{
      "machine", cl::desc("A machine preset, or a machine file"), in};
};
} // namespace

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  mw::installFailureHandlers();
  Flags flags;
  registerPassManagerCLOptions();
  registerDefaultTimingManagerCLOptions();
  cl::SetVersionPrinter([](raw_ostream &os) { os << MESHWRIGHT_VERSION "\n"; });
  cl::HideUnrelatedOptions(flags.category);
  cl::ParseCommandLineOptions(argc, argv,
                              "Shards a program and runs every device\n");

  mw::ToolOptions options;
  for (auto [flag, given] : llvm::zip_equal(getRunFlags(), flags.shared))
    if (given.getNumOccurrences() > 0)
      if (meshwright::Status status = flag.apply(given.getValue(), options.run);
          !status)
        return finishTool(status);
  options.programPath = flags.program;
  if (flags.reference.getNumOccurrences() > 0)
    options.referencePath = flags.reference;
  if (flags.emit.getNumOccurrences() > 0)
    options.emitFolder = flags.emit;
  if (flags.target.getNumOccurrences() > 0)
    options.target = flags.target;
  else if (options.run.backend == meshwright::runtime::Backend::Nccl)
    options.target = Target::Cuda;

  // What is not given is left to the plan, or to the pipeline's default.
  mw::OptionsWithPlan pipeline;
  auto pass = [](const auto &flag, auto &option) {
    if (flag.getNumOccurrences() > 0)
      option = flag.getValue();
  };
  pass(flags.plan, pipeline.plan);
  pass(flags.grad, pipeline.grad);
  pass(flags.regather, pipeline.regather);
  pass(flags.recompute, pipeline.recompute);
  pass(flags.zero, pipeline.zero);
  pass(flags.microbatches, pipeline.microbatches);
  pass(flags.stages, pipeline.stages);
  pass(flags.schedule, pipeline.schedule);
  pass(flags.stagesPerRank, pipeline.stagesPerRank);
  pass(flags.lossPieces, pipeline.lossPieces);
  pass(flags.masterWeights, pipeline.masterWeights);
  pass(flags.gradientType, pipeline.gradientType);
  pass(flags.differentiateImported, pipeline.differentiateImported);
  pass(flags.sequenceParallel, pipeline.sequenceParallel);
  pass(flags.autoShard, pipeline.autoShard);
  pass(flags.optimizerState, pipeline.optimizerState);
  pass(flags.memoryLimit, pipeline.memoryLimit);
  if (!flags.machine.empty())
    pipeline.machine = flags.machine.getValue();
  if (options.run.steps > 0)
    pipeline.grad = true;
  if (flags.noVerify)
    pipeline.verify = false;
  return finishTool(mw::runProgram(options, pipeline));
}
