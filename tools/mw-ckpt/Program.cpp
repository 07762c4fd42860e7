//===- Program.cpp - The shardings of a program's arguments ---------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Program.h"
#include "Dialect/Chunks.h"
#include "Driver/Source.h"
#include "Jit/Compile.h"
#include "Jit/Update.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Transforms/ApplyPlan.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace mlir::mw;
using namespace meshwright::checkpoint;

/// Describes the arguments of `function` from `first` on that `source` has. The
/// element types stay those of `source`.
static LogicalResult addArguments(func::FuncOp function, unsigned first,
                                  ObjectType object, const Checkpoint &source,
                                  std::vector<TensorSpec> &specs) {
  for (BlockArgument argument : function.getArguments().drop_front(first)) {
    unsigned index = argument.getArgNumber();
    auto attr =
        function.getArgAttrOfType<StringAttr>(index, MWDialect::nameAttrName);
    std::string name = attr ? attr.str() : "arg" + std::to_string(index);
    const StoredTensor *tensor = source.find(name);
    if (!tensor) {
      if (function.getArgAttr(index, MWDialect::paramAttrName))
        emitWarning(argument.getLoc())
            << source.path << " has no tensor '" << name << "'";
      continue;
    }
    GlobalValue global = getGlobalArgument(function, index);
    auto type = dyn_cast<RankedTensorType>(global.type);
    if (failed(verifyCompatibleShape(
            type ? type.getShape() : ArrayRef<int64_t>(), tensor->shape)))
      return emitError(argument.getLoc())
             << "tensor '" << name << "' has type " << global.type << ", but "
             << tensor->shards.front().path << " has a "
             << tensor->type.formatTensorType(tensor->shape);
    specs.push_back({object, name, tensor->type, tensor->shape,
                     global.layout.getReduced(),
                     getArgumentChunks(function, index)});
  }
  return success();
}

static FailureOr<ProgramShardings> describe(ModuleOp module,
                                            const PipelineOptions &options,
                                            const Checkpoint &source) {
  if (failed(findMain(module)))
    return failure();
  FailureOr<OwningOpRef<ModuleOp>> update = extractUpdate(module);
  if (failed(update) || failed(shard(module, options, /*isLocal=*/false)))
    return failure();
  func::FuncOp model = *findMain(module);
  ProgramShardings program{getPartitionMesh(model).getMesh(), {}};
  if (failed(
          addArguments(model, 0, ObjectType::Model, source, program.tensors)))
    return failure();
  if (program.tensors.empty())
    return model.emitError()
           << "no argument is named like a tensor of " << source.path;
  if (!*update || program.tensors.size() == source.tensors.size())
    return program;

  PipelineOptions forward;
  forward.machine = options.machine.getValue();
  if (failed(shardUpdate(update->get(), model, forward)) ||
      failed(addArguments(*findMain(update->get()),
                          2 * getParameterIndices(model).size(),
                          ObjectType::Optimizer, source, program.tensors)))
    return failure();
  return program;
}

FailureOr<ProgramShardings> mw::readShardings(StringRef path,
                                              StringRef pipelineOptions,
                                              const Checkpoint &source) {
  OptionsWithPlan options;
  auto text = readSource(path);
  if (!text || failed(options.parseFromString(pipelineOptions))) {
    llvm::WithColor::error(llvm::errs(), "mw-ckpt")
        << (text ? "cannot read the options of --pipeline"
                 : toString(text.takeError()))
        << "\n";
    return failure();
  }
  // `shard` applies these options, and fails unless they exist.
  registerPassManagerCLOptions();
  FailureOr<ProgramShardings> program;
  withModule(std::move(*text), [&](ModuleOp module) {
    if (std::unique_ptr<PipelineOptions> merged = applyPlan(module, options))
      program = describe(module, *merged, source);
  });
  return program;
}
