//===- Update.cpp - The optimizer's function ------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// With P parameters and S tensors of state, the function's signature is
//
//   (P parameters, P gradients, S state) -> (P parameters, S state)
//
//===----------------------------------------------------------------------===//

#include "Jit/Update.h"
#include "Dialect/Chunks.h"
#include "Dialect/StageSettings.h"
#include "Jit/Compile.h"
#include "meshwright/Conversion/Passes.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Target/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::mw;

std::vector<size_t> mw::getParameterIndices(func::FuncOp main) {
  std::vector<size_t> indices;
  for (unsigned index = 0; index < main.getNumArguments(); ++index)
    if (main.getArgAttr(index, MWDialect::paramAttrName))
      indices.push_back(index);
  return indices;
}

/// The argument that result `index` becomes in the next step.
static unsigned getCarriedArgument(unsigned index, size_t numParameters) {
  return index < numParameters ? index : index + numParameters;
}

void mw::allowUpdateInPlace(func::FuncOp update) {
  size_t count = update.getNumArguments() - update.getNumResults();
  update->setDiscardableAttr(
      overwritesAttrName,
      DenseI64ArrayAttr::get(
          update.getContext(),
          llvm::map_to_vector(llvm::seq(update.getNumResults()),
                              [&](unsigned index) -> int64_t {
                                return getCarriedArgument(index, count);
                              })));
}

/// For example "argument 3 of @update, the gradient of parameter 1,".
static std::string describeArgument(unsigned index, size_t numParameters) {
  return ("argument " + Twine(index) + " of @" + updateFunctionName + ", " +
          (index < numParameters ? "" : "the gradient of ") + "parameter " +
          Twine(index % numParameters) + ",")
      .str();
}

namespace {
struct ChunkedValue : GlobalValue {
  Chunks chunks;
};
} // namespace

static ChunkedValue getArgument(func::FuncOp function, unsigned index) {
  return {getGlobalArgument(function, index),
          getArgumentChunks(function, index)};
}

/// Calls `compare` with each argument of `update` and the value of `model` that
/// it gets, and with each result and the argument that it replaces. `compare`
/// returns how the two differ, or nothing.
static LogicalResult verifyMatches(
    func::FuncOp update, func::FuncOp model,
    function_ref<std::optional<std::string>(const ChunkedValue &actual,
                                            const ChunkedValue &expected)>
        compare) {
  std::vector<size_t> parameters = getParameterIndices(model);
  size_t count = parameters.size();
  SmallVector<Location> locs = getArgumentLocs(update);
  for (unsigned index = 0; index < 2 * count; ++index) {
    size_t parameter = parameters[index % count];
    ChunkedValue expected = getArgument(model, parameter);
    if (index >= count)
      expected.layout = expected.layout.getReduced();
    if (auto mismatch = compare(getArgument(update, index), expected)) {
      InFlightDiagnostic error = emitError(locs[index])
                                 << describeArgument(index, count) << *mismatch;
      error.attachNote(getArgumentLocs(model)[parameter])
          << "the parameter is declared here";
      return error;
    }
  }
  for (unsigned index = 0; index < update.getNumResults(); ++index) {
    unsigned argument = getCarriedArgument(index, count);
    if (auto mismatch = compare(
            {getGlobalResult(update, index), getResultChunks(update, index)},
            getArgument(update, argument))) {
      InFlightDiagnostic error = update.emitError("result ")
                                 << index << " of @" << updateFunctionName
                                 << ", the next value of argument " << argument
                                 << "," << *mismatch;
      error.attachNote(locs[argument]) << "the argument is declared here";
      return error;
    }
  }
  return success();
}

static LogicalResult verifySignature(func::FuncOp update, func::FuncOp main) {
  size_t count = getParameterIndices(main).size();
  if (count == 0)
    return main.emitError("there is nothing to train: no argument is marked '")
           << MWDialect::paramAttrName << "'";
  if (update.isExternal())
    return update.emitError("@") << updateFunctionName << " has no body";
  if (update.getNumArguments() < 2 * count)
    return update.emitError("@")
           << updateFunctionName << " has " << update.getNumArguments()
           << " arguments, but must take the " << count << " parameters of @"
           << mainFunctionName << ", their gradients, and then any state";
  if (update.getNumResults() != update.getNumArguments() - count)
    return update.emitError("@")
           << updateFunctionName << " has " << update.getNumResults()
           << " results, but must return the " << count
           << " parameters and then the "
           << update.getNumArguments() - 2 * count << " values of its state";
  return verifyMatches(
      update, main,
      [](const ChunkedValue &actual,
         const ChunkedValue &expected) -> std::optional<std::string> {
        if (actual.type == expected.type)
          return std::nullopt;
        return llvm::formatv(" has type {0}, but must have type {1}",
                             actual.type, expected.type);
      });
}

FailureOr<OwningOpRef<ModuleOp>> mw::extractUpdate(ModuleOp module) {
  func::FuncOp main = *findMain(module);
  auto update = module.lookupSymbol<func::FuncOp>(updateFunctionName);
  if (!update)
    return OwningOpRef<ModuleOp>();
  if (failed(verifySignature(update, main)))
    return failure();
  for (func::FuncOp function : {main, update})
    if (auto uses = function.getSymbolUses(module); uses && !uses->empty())
      return uses->begin()->getUser()->emitError("@")
             << function.getName()
             << " is called by the training loop, so nothing else may use it";

  OwningOpRef<ModuleOp> program = module.clone();
  update.erase();
  findMain(*program)->erase();
  update = program->lookupSymbol<func::FuncOp>(updateFunctionName);
  update.setName(mainFunctionName);
  update.setPublic();
  for (unsigned index = 2 * getParameterIndices(main).size(), first = index;
       index < update.getNumArguments(); ++index)
    if (!update.getArgAttr(index, MWDialect::nameAttrName))
      update.setArgAttr(
          index, MWDialect::nameAttrName,
          StringAttr::get(module.getContext(), "state" + Twine(index - first)));
  return program;
}

static ShardingAttr getResultSharding(func::FuncOp function, unsigned index) {
  return function.getResultAttrOfType<ShardingAttr>(
      index, MWDialect::shardingAttrName);
}

/// The slices that take a fused argument apart are no uses of their own.
static bool isUnused(Value argument) {
  return llvm::all_of(argument.getUsers(), isOpTriviallyDead);
}

/// Runs `mw-prepare` and then `pass`, if any, and restores the signature.
static LogicalResult runTrial(ModuleOp trial, std::unique_ptr<Pass> pass) {
  auto pm = PassManager::on<ModuleOp>(trial.getContext());
  pm.addPass(createPrepare());
  if (pass) {
    pm.addPass(std::move(pass));
    pm.addPass(createInsertReshards());
  }
  pm.addPass(createFuseChunks());
  // The program's own compilation makes the same remarks.
  ScopedDiagnosticHandler quiet(trial.getContext(), [](Diagnostic &diagnostic) {
    return success(diagnostic.getSeverity() == DiagnosticSeverity::Remark);
  });
  return pm.run(trial);
}

/// Parameters and gradients have the model's chunks, and state has those of the
/// values that it is computed with.
static LogicalResult annotateChunks(ModuleOp program, func::FuncOp model) {
  func::FuncOp update = *findMain(program);
  std::vector<size_t> parameters = getParameterIndices(model);
  size_t count = parameters.size();
  for (unsigned index = 0; index < 2 * count; ++index)
    if (Attribute chunks =
            model.getArgAttr(parameters[index % count], chunksAttrName);
        chunks && !update.getArgAttr(index, chunksAttrName))
      update.setArgAttr(index, chunksAttrName, chunks);
  if (llvm::all_of(llvm::seq(update.getNumArguments()), [&](unsigned index) {
        return getArgumentChunks(update, index).empty();
      }))
    return success();

  // Only a value with no sharding takes chunks from others.
  OwningOpRef<ModuleOp> trial = program.clone();
  func::FuncOp open = *findMain(*trial);
  for (unsigned index = count; index < open.getNumResults(); ++index) {
    open.removeArgAttr(getCarriedArgument(index, count),
                       MWDialect::shardingAttrName);
    open.removeResultAttr(
        index, StringAttr::get(open.getContext(), MWDialect::shardingAttrName));
  }
  if (failed(runTrial(*trial, nullptr)))
    return failure();
  for (unsigned index = 0; index < update.getNumResults(); ++index) {
    unsigned argument = getCarriedArgument(index, count);
    Attribute chunks =
        (index < count ? update : open).getArgAttr(argument, chunksAttrName);
    if (!chunks && index >= count)
      chunks = open.getResultAttr(index, chunksAttrName);
    if (!chunks)
      continue;
    update.setArgAttr(argument, chunksAttrName, chunks);
    if (!update.getResultAttr(index, chunksAttrName))
      update.setResultAttr(index, chunksAttrName, chunks);
  }
  return success();
}

/// Gives the arguments and results of `@main` in `program` the shardings that
/// close the loop, where they have no final ones of their own.
static LogicalResult annotate(ModuleOp program, func::FuncOp model,
                              const PipelineOptions &options) {
  func::FuncOp update = *findMain(program);
  auto isFinal = [](ShardingAttr sharding) {
    return sharding && sharding.isClosed();
  };
  MeshOp mesh = getPartitionMesh(model);
  std::vector<size_t> parameters = getParameterIndices(model);
  size_t count = parameters.size();
  for (BlockArgument argument : update.getArguments().take_front(2 * count)) {
    unsigned index = argument.getArgNumber();
    Layout layout = getGlobalArgument(model, parameters[index % count]).layout;
    if (isa<RankedTensorType>(argument.getType()) && !getSharding(argument))
      setSharding(argument, mesh.getShardingAttr(
                                index < count ? layout : layout.getReduced()));
  }
  for (unsigned index = count; index < update.getNumResults(); ++index) {
    Value state = update.getArgument(getCarriedArgument(index, count));
    if (!getSharding(state))
      setSharding(state, getResultSharding(update, index));
  }

  if (failed(annotateChunks(program, model)))
    return failure();

  // State takes the sharding that its uses ask for, or else that of its new
  // value. A trial finds those, since propagation does not know that the
  // results come back as arguments.
  OwningOpRef<ModuleOp> trial = program.clone();
  if (failed(runTrial(*trial, createPropagate({options.machine}))))
    return failure();
  func::FuncOp propagated = *findMain(*trial);
  for (unsigned index = 0; index < update.getNumResults(); ++index) {
    unsigned argument = getCarriedArgument(index, count);
    ShardingAttr sharding = getSharding(propagated.getArgument(argument));
    if (!sharding)
      continue;
    if (!getSharding(update.getArgument(argument)) &&
        isUnused(propagated.getArgument(argument)))
      sharding = getResultSharding(propagated, index);
    setSharding(update.getArgument(argument), sharding);
    if (!isFinal(getResultSharding(update, index)))
      update.setResultAttr(index, MWDialect::shardingAttrName, sharding);
  }
  return success();
}

/// If `model` is a pipeline, each rank is to update only what it holds.
static void followStages(ModuleOp program, func::FuncOp model) {
  std::optional<StageSettings> settings = StageSettings::get(model);
  func::FuncOp update = *findMain(program);
  if (!settings)
    return;
  std::vector<size_t> parameters = getParameterIndices(model);
  size_t count = parameters.size();
  for (unsigned index = 0; index < 2 * count; ++index)
    update.setArgAttr(
        index, ranksAttrName,
        model.getArgAttr(parameters[index % count], ranksAttrName));
  auto ties = llvm::map_to_vector(llvm::seq(update.getNumResults()),
                                  [&](unsigned index) -> int64_t {
                                    return getCarriedArgument(index, count);
                                  });
  settings->ties = ties;
  settings->attachTo(program);
}

LogicalResult mw::shardUpdate(ModuleOp program, func::FuncOp model,
                              const PipelineOptions &options) {
  if (!getPartitionMesh(*findMain(program)) &&
      failed(annotate(program, model, options)))
    return failure();
  if (getDispatch(model) && getPartitionMesh(*findMain(program)))
    return emitError(findMain(program)->getLoc(), "@")
           << updateFunctionName
           << " must not be partitioned, since it has to follow the stages";
  followStages(program, model);
  // The model has been through the check of the mesh's size.
  if (failed(shard(program, options, /*isLocal=*/false)))
    return failure();

  func::FuncOp update = *findMain(program);
  MeshOp mesh = getPartitionMesh(model), ownMesh = getPartitionMesh(update);
  if (ownMesh.getMesh() != mesh.getMesh())
    return update.emitError("@")
           << updateFunctionName << " runs on mesh " << ownMesh.getSymbolRef()
           << ", but @" << mainFunctionName << " on " << mesh.getSymbolRef();
  return verifyMatches(
      update, model,
      [&](const ChunkedValue &actual,
          const ChunkedValue &expected) -> std::optional<std::string> {
        if (actual.chunks != expected.chunks)
          return (" must have the same '" + chunksAttrName + "'").str();
        if (actual.layout == expected.layout)
          return std::nullopt;
        return " is sharded as " + actual.layout.toString(mesh.getMesh()) +
               ", but must be sharded as " +
               expected.layout.toString(mesh.getMesh());
      });
}
