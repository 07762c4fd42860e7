//===- Train.cpp - A run of several steps ---------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Driver/Runner.h"
#include "Driver/Update.h"
#include "Execution/Inputs.h"
#include "Execution/Reports.h"
#include "Execution/Training.h"
#include "meshwright/Dialect/Annotations.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;
using namespace mlir::mw;
using namespace meshwright::execution;
using namespace meshwright::runtime;
using meshwright::Result;

/// The key of every step's loss in the output file.
constexpr StringLiteral lossesName = "losses";

/// Rounding errors feed back through the parameters, so `--check` allows at
/// least this much.
constexpr double minTolerance = 1e-3;

struct mw::TrainingExecutable {
  TrainingProgram program;
  /// Owns the code of the entry points.
  std::vector<JitProgram> code;
  /// One for each of the program's inputs.
  SmallVector<Location> inputLocs;
};

struct mw::TrainingOutcome : Outcome {
  std::vector<HostTensor> losses;
};

//===----------------------------------------------------------------------===//
// Compilation
//===----------------------------------------------------------------------===//

/// Compiles `module` so that its arguments outlast a call.
static LogicalResult compileStep(ModuleOp module, EntryPoint *&entry,
                                 Signature &signature,
                                 std::vector<JitProgram> &code) {
  func::FuncOp main = *findMain(module);
  for (BlockArgument argument : main.getArguments())
    if (isa<TensorType>(argument.getType()))
      main.setArgAttr(argument.getArgNumber(),
                      bufferization::BufferizationDialect::kWritableAttrName,
                      BoolAttr::get(module.getContext(), false));
  FailureOr<Executable> executable = compileForCpu(module);
  if (failed(executable))
    return failure();
  entry = reinterpret_cast<EntryPoint *>(executable->code.getEntryPoint());
  signature = std::move(executable->signature);
  code.push_back(std::move(executable->code));
  return success();
}

/// Parameters and state keep their buffers, and are saved under their names.
static LogicalResult verifyInputs(const TrainingExecutable &executable) {
  const TrainingProgram &program = executable.program;
  std::vector<Port> ports = program.getInputs();
  llvm::StringMap<unsigned> numUses = {{lossesName, 1}};
  for (const Port &port : ports)
    ++numUses[port.name];
  for (auto [index, port, loc] : llvm::enumerate(ports, executable.inputLocs)) {
    bool isTrained = index >= program.modelSignature.arguments.size() ||
                     llvm::is_contained(program.parameters, index);
    if (isTrained && llvm::is_contained(port.shape, meshwright::dynamicExtent))
      return emitError(loc, "'")
             << port.name << "' changes from step to step, so its shape must "
             << "be static";
    if ((isTrained || port.name == lossesName) && numUses[port.name] > 1)
      return emitError(loc, "the name '")
             << port.name << "' is taken; training saves each argument under "
             << "its name, and the losses as '" << lossesName << "'";
  }
  return success();
}

/// Compiles for the mesh if `isSharded`, and otherwise for one device.
static FailureOr<TrainingExecutable>
compileTraining(ModuleOp module, const PipelineOptions &options,
                bool isSharded) {
  FailureOr<OwningOpRef<ModuleOp>> extracted = extractUpdate(module);
  if (failed(extracted))
    return failure();
  ModuleOp update = extracted->get();

  TrainingExecutable executable;
  TrainingProgram &program = executable.program;
  program.parameters = getParameterIndices(*findMain(module));
  executable.inputLocs = getArgumentLocs(*findMain(module));
  if (failed(isSharded ? shard(module, options) : unshard(module, options)))
    return failure();

  if (update) {
    llvm::append_range(executable.inputLocs,
                       llvm::drop_begin(getArgumentLocs(*findMain(update)),
                                        2 * program.parameters.size()));
    PipelineOptions forward;
    forward.copyOptionValuesFrom(options);
    forward.grad = false;
    if (failed(isSharded ? shardUpdate(update, *findMain(module), forward)
                         : unshard(update, forward)) ||
        failed(compileStep(update, program.update, program.updateSignature,
                           executable.code)))
      return failure();
  }
  if (failed(compileStep(module, program.model, program.modelSignature,
                         executable.code)) ||
      failed(verifyInputs(executable)))
    return failure();
  return executable;
}

//===----------------------------------------------------------------------===//
// Running
//===----------------------------------------------------------------------===//

/// State starts at zero. A file that has some of it must have all, so that a
/// misspelt name does not reset a part.
LogicalResult Runner::loadState(const TrainingExecutable &executable) {
  std::span<const Port> state = executable.program.getState();
  bool resumes = llvm::any_of(state, [&](const Port &port) {
    return otherTensors.contains(port.name);
  });
  for (const Port &port : state) {
    Result<HostTensor> input =
        resumes ? findInput(port, otherTensors, options.inputsPath)
                : HostTensor::create(port.type, port.shape);
    if (!input)
      return emitError(executable.inputLocs[inputs.size()], "optimizer state: ")
             << input.getError().message;
    inputs.push_back(std::move(*input));
  }
  otherTensors.clear();
  return success();
}

FailureOr<TrainingOutcome>
Runner::runSteps(const TrainingExecutable &executable, bool isReference) {
  std::vector<HostTensor> losses;
  auto onLoss = [&](HostTensor loss) {
    if (!isReference) {
      llvm::outs() << "step " << losses.size() + 1 << ": loss "
                   << loss.formatElement(0) << "\n";
      llvm::outs().flush();
    }
    losses.push_back(std::move(loss));
  };
  StringRef context = isReference ? "in the unsharded program, " : "";
  Result<Outcome> outcome = trainOnThreads(
      executable.program, inputs, options.steps, onLoss,
      getLaunchOptions(context),
      options.check ? ReplicaCheck::RequireEqual : ReplicaCheck::Skip);
  if (!outcome)
    return failRun(context + outcome.getError().message);
  return TrainingOutcome{std::move(*outcome), std::move(losses)};
}

LogicalResult Runner::compareSteps(ModuleOp module,
                                   const TrainingOutcome &sharded) {
  Tolerance tolerance{options.relativeTolerance.value_or(
                          std::max(getTolerance(module), minTolerance)),
                      options.absoluteTolerance};
  FailureOr<TrainingExecutable> executable =
      compileTraining(module, pipeline, /*isSharded=*/false);
  if (failed(executable))
    return failure();
  FailureOr<TrainingOutcome> reference =
      runSteps(*executable, /*isReference=*/true);
  if (failed(reference))
    return failure();

  std::optional<std::string> firstMismatch;
  auto compare = [&](const std::string &name, const HostTensor &actual,
                     const HostTensor &expected) {
    Verdict verdict = judge(actual, expected, tolerance);
    llvm::outs() << "check " << name << ": " << verdict.text << "\n";
    if (!verdict.matches && !firstMismatch)
      firstMismatch = name;
  };
  for (auto [step, actual, expected] :
       llvm::enumerate(sharded.losses, reference->losses))
    compare("step " + std::to_string(step + 1), actual, expected);
  for (auto [port, actual, expected] :
       llvm::zip_equal(executable->program.getResults(), sharded.results,
                       reference->results))
    compare(port.name, actual, expected);
  if (firstMismatch)
    return failRun("training differs from the unsharded program's, first in " +
                   *firstMismatch);
  llvm::outs() << "check passed: every step's loss and the final values match "
                  "the unsharded program's, and replicas agree\n";
  return success();
}

/// The output also has the inputs that did not change, so that another run can
/// go on from it alone.
LogicalResult Runner::writeTrainingFiles(const TrainingExecutable &executable,
                                         TrainingOutcome outcome) {
  Signature saved;
  saved.results = executable.program.getResults();
  for (auto [port, input] :
       llvm::zip_equal(executable.program.getInputs(), inputs)) {
    if (std::ranges::count(saved.results, port.name, &Port::name) > 0)
      continue;
    saved.results.push_back(port);
    outcome.results.push_back(std::move(input));
  }

  Port port{lossesName.str(),
            outcome.losses.front().getElementType(),
            {options.steps},
            {}};
  Result<HostTensor> losses = HostTensor::create(port.type, port.shape);
  if (!losses)
    return failRun(losses.getError().message);
  auto next = losses->getBytes().begin();
  for (const HostTensor &loss : outcome.losses)
    next = llvm::copy(loss.getBytes(), next);
  saved.results.push_back(port);
  outcome.results.push_back(std::move(*losses));
  return writeFiles(saved, std::move(outcome));
}

LogicalResult Runner::train(ModuleOp module) {
  auto update = module.lookupSymbol<func::FuncOp>(updateFunctionName);
  OwningOpRef<ModuleOp> unsharded;
  if (options.check && !getPartitionMesh(*findMain(module)) &&
      !(update && getPartitionMesh(update)))
    unsharded = module.clone();

  FailureOr<TrainingExecutable> executable =
      compileTraining(module, pipeline, /*isSharded=*/true);
  if (failed(executable))
    return failure();
  const Signature &model = executable->program.modelSignature;
  if (failed(loadInputs(model, ArrayRef(executable->inputLocs)
                                   .take_front(model.arguments.size()))) ||
      failed(loadState(*executable)))
    return failure();
  FailureOr<TrainingOutcome> outcome =
      runSteps(*executable, /*isReference=*/false);
  if (failed(outcome))
    return failure();

  if (options.print)
    for (auto [port, result] :
         llvm::zip_equal(executable->program.getResults(), outcome->results))
      llvm::outs() << port.name << ": " << formatTensor(result) << "\n";
  if (unsharded && failed(compareSteps(*unsharded, *outcome)))
    return failure();
  if (options.check && !unsharded)
    llvm::outs() << "check passed: replicas agree; the program is already "
                    "partitioned, so there is no unsharded one to compare\n";
  return writeTrainingFiles(*executable, std::move(*outcome));
}
