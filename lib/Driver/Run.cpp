//===- Run.cpp - What mw-run does -----------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Driver/Run.h"
#include "Driver/Runner.h"
#include "Execution/Inputs.h"
#include "Execution/Reports.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Driver/Registration.h"
#include "meshwright/Driver/Source.h"
#include "meshwright/Runtime/OutputFile.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace mlir::mw;
using namespace meshwright::execution;
using namespace meshwright::runtime;
using meshwright::Result;
using meshwright::Status;

LogicalResult mw::failRun(const Twine &message) {
  llvm::outs().flush();
  llvm::WithColor::error(llvm::errs(), "mw-run") << message << "\n";
  return failure();
}

SmallVector<Location> mw::getArgumentLocs(func::FuncOp function) {
  return llvm::map_to_vector(
      function.getArguments(), [&](BlockArgument argument) {
        return isa<UnknownLoc>(argument.getLoc()) ? function.getLoc()
                                                  : argument.getLoc();
      });
}

LogicalResult Runner::loadInputs(const Signature &signature,
                                 ArrayRef<Location> argumentLocs) {
  bool isRandom = options.inputsPath.empty();
  Result<NamedTensors> file =
      isRandom ? NamedTensors() : readSafetensors(options.inputsPath);
  if (!file)
    return failRun(file.getError().message);
  for (auto [index, argument, loc] :
       llvm::enumerate(signature.arguments, argumentLocs)) {
    Result<HostTensor> input =
        isRandom ? createRandomInput(argument, index, options.seed)
                 : findInput(argument, *file, options.inputsPath);
    if (!input)
      return emitError(loc, "argument ")
             << index << ": " << input.getError().message;
    inputs.push_back(std::move(*input));
  }
  for (const Port &argument : signature.arguments)
    file->erase(argument.name);
  otherTensors = std::move(*file);
  return success();
}

LaunchOptions Runner::getLaunchOptions(StringRef context) const {
  LaunchOptions launch;
  launch.timeout = options.timeout;
  launch.poisonMemory = options.check;
  // Nothing but the end of the process stops a device that is still computing.
  launch.onUnresponsive = [context](const meshwright::Error &error) {
    (void)failRun(context + error.message);
    std::_Exit(EXIT_FAILURE);
  };
  return launch;
}

FailureOr<Outcome> Runner::execute(const Executable &executable,
                                   StringRef context) {
  Result<Outcome> outcome = runOnThreads(
      reinterpret_cast<EntryPoint *>(executable.code.getEntryPoint()),
      executable.signature, inputs, getLaunchOptions(context),
      options.check ? ReplicaCheck::RequireEqual : ReplicaCheck::Skip);
  if (!outcome)
    return failRun(context + outcome.getError().message);
  return std::move(*outcome);
}

LogicalResult Runner::compareWithUnsharded(ModuleOp module,
                                           const Outcome &sharded) {
  Tolerance tolerance{options.relativeTolerance.value_or(getTolerance(module)),
                      options.absoluteTolerance};
  if (failed(unshard(module, pipeline)))
    return failure();
  FailureOr<Executable> executable = compileForCpu(module);
  if (failed(executable))
    return failure();
  FailureOr<Outcome> reference =
      execute(*executable, "in the unsharded program, ");
  if (failed(reference))
    return failure();

  size_t mismatches = 0;
  for (auto [port, actual, expected] :
       llvm::zip_equal(executable->signature.results, sharded.results,
                       reference->results)) {
    Verdict verdict = judge(actual, expected, tolerance);
    llvm::outs() << "check " << port.name << ": " << verdict.text << "\n";
    mismatches += verdict.matches ? 0 : 1;
  }
  if (mismatches != 0)
    return failRun(Twine(mismatches) + " of " + Twine(sharded.results.size()) +
                   " results differ from the unsharded program's");
  llvm::outs() << "check passed: the results match the unsharded program's, "
                  "and replicas agree\n";
  return success();
}

LogicalResult Runner::writeFiles(const Signature &signature, Outcome outcome) {
  // Either file may be standard output.
  llvm::outs().flush();
  if (!options.trafficPath.empty())
    if (Status status =
            writeFile(options.trafficPath, formatTraffic(outcome.statistics));
        !status)
      return failRun(status.getError().message);
  if (options.outputPath.empty())
    return success();
  NamedTensors tensors;
  for (auto [port, result] :
       llvm::zip_equal(signature.results, outcome.results))
    tensors.emplace(port.name, std::move(result));
  if (Status status = writeSafetensors(options.outputPath, tensors); !status)
    return failRun(status.getError().message);
  return success();
}

LogicalResult Runner::run(ModuleOp module) {
  FailureOr<func::FuncOp> main = findMain(module);
  if (failed(main))
    return failure();
  if (options.steps > 0)
    return train(module);
  SmallVector<Location> argumentLocs = getArgumentLocs(*main);
  OwningOpRef<ModuleOp> unsharded;
  if (options.check && !getPartitionMesh(*main))
    unsharded = module.clone();

  if (failed(shard(module, pipeline)))
    return failure();
  FailureOr<Executable> executable = compileForCpu(module);
  if (failed(executable) ||
      failed(loadInputs(executable->signature, argumentLocs)))
    return failure();
  FailureOr<Outcome> outcome = execute(*executable, "");
  if (failed(outcome))
    return failure();

  if (options.print)
    for (auto [port, result] :
         llvm::zip_equal(executable->signature.results, outcome->results))
      llvm::outs() << port.name << ": " << formatTensor(result) << "\n";
  if (unsharded && failed(compareWithUnsharded(*unsharded, *outcome)))
    return failure();
  if (options.check && !unsharded)
    llvm::outs()
        << "check passed: replicas agree; @main is already "
           "partitioned, so there is no unsharded program to compare\n";
  return writeFiles(executable->signature, std::move(*outcome));
}

LogicalResult mw::runProgram(const RunOptions &options,
                             const PipelineOptions &pipeline) {
  auto source = readSource(options.programPath);
  if (!source)
    return failRun(toString(source.takeError()));
  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(std::move(*source), SMLoc());

  DialectRegistry registry;
  registerWithUpstream(registry);
  // A program is mostly one function, which leaves nothing to do in parallel.
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  SourceMgrDiagnosticHandler handler(*sources, &context);
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, &context);
  if (!module || failed(Runner(options, pipeline).run(*module)))
    return failure();

  llvm::outs().flush();
  std::error_code error = llvm::outs().error();
  llvm::outs().clear_error();
  return error ? failRun("cannot write to standard output: " + error.message())
               : success();
}
