//===- Bundles.cpp - Compiling all that a run needs -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Jit/Bundles.h"
#include "Builders/RuntimeCalls.h"
#include "Jit/Update.h"
#include "Launcher/Manifest.h"
#include "meshwright/Conversion/Passes.h"
#include "meshwright/Dialect/Annotations.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::mw;
using namespace meshwright::execution;

/// Rounding errors feed back through the parameters, so a check of training
/// allows at least this much.
constexpr double minTrainingTolerance = 1e-3;

static std::string getStem(bool isSharded, bool isUpdate) {
  return std::string(isSharded ? "" : "unsharded-") +
         (isUpdate ? "update" : "main");
}

std::vector<std::string> mw::getBundleFileNames() {
  std::vector<std::string> names;
  for (bool isUpdate : {false, true})
    names.insert(names.end(), {getStem(false, isUpdate) + ".so",
                               getStem(true, isUpdate) + ".so",
                               getStem(true, isUpdate) + ".ptx"});
  names.emplace_back(manifestName);
  return names;
}

/// Parameters and state keep their buffers, and are saved under their names.
static LogicalResult verifyTrainingInputs(const Program &program,
                                          ArrayRef<Location> locs) {
  std::vector<Port> ports = program.getInputs();
  llvm::StringMap<unsigned> numUses = {{lossesName, 1}};
  for (const Port &port : ports)
    ++numUses[port.name];
  for (auto [index, port, loc] : llvm::enumerate(ports, locs)) {
    bool isTrained = index >= program.main.signature.arguments.size() ||
                     llvm::is_contained(program.parameters, index);
    if (isTrained && llvm::is_contained(port.shape, meshwright::dynamicExtent))
      return emitError(loc, "'")
             << port.name << "' changes from step to step, so its shape must "
             << "be static";
    if ((isTrained || port.name == lossesName) && numUses[port.name] > 1)
      return emitError(loc, "the name '")
             << port.name << "' is taken; training saves each argument under "
             << "its name, and the losses as '" << StringRef(lossesName) << "'";
  }
  return success();
}

namespace {
/// Compiles the program for its mesh if `isSharded`, or else for one device.
class ProgramCompiler {
public:
  ProgramCompiler(const BundleOptions &options, CompiledBundle &compiled,
                  bool isSharded)
      : options(options), compiled(compiled), isSharded(isSharded) {}

  FailureOr<Program> compile(ModuleOp module);

private:
  /// Adds what tells the sharded `module` from others to the bundle.
  void identify(ModuleOp module);
  FailureOr<Function> compileFunction(ModuleOp module, bool isUpdate,
                                      ArrayRef<Location> argumentLocs);

  const BundleOptions &options;
  CompiledBundle &compiled;
  bool isSharded;
};
} // namespace

void ProgramCompiler::identify(ModuleOp module) {
  Bundle &bundle = compiled.bundle;
  std::string text = bundle.fingerprint;
  llvm::raw_string_ostream stream(text);
  // Without locations, the text is the same wherever the source lay.
  module.print(stream, OpPrintingFlags().assumeVerified());
  bundle.fingerprint = llvm::utohexstr(llvm::xxh3_64bits(text),
                                       /*LowerCase=*/true, /*Width=*/16);
  if (MeshOp mesh = getPartitionMesh(*findMain(module)))
    bundle.meshSite = describeLocation(mesh.getLoc());
  module.walk([&](CollectiveOpInterface op) {
    bundle.firstSite =
        (op->getName().getStringRef() + " at " + describeLocation(op.getLoc()))
            .str();
    return WalkResult::interrupt();
  });
}

FailureOr<Function>
ProgramCompiler::compileFunction(ModuleOp module, bool isUpdate,
                                 ArrayRef<Location> argumentLocs) {
  if (isSharded)
    identify(module);
  // In training, the arguments outlast a call.
  func::FuncOp main = *findMain(module);
  for (BlockArgument argument : main.getArguments())
    if (options.steps > 0 && isa<TensorType>(argument.getType()))
      main.setArgAttr(argument.getArgNumber(),
                      bufferization::BufferizationDialect::kWritableAttrName,
                      BoolAttr::get(module.getContext(), false));
  if (isUpdate)
    allowUpdateInPlace(main);
  else
    main->removeDiscardableAttr(overwritesAttrName);

  Function function;
  if (options.folder.empty()) {
    FailureOr<Executable> executable = compileForCpu(module, options.isLocal);
    if (failed(executable))
      return failure();
    function.signature = std::move(executable->signature);
    function.entry =
        reinterpret_cast<EntryPoint *>(executable->code.getEntryPoint());
    compiled.code.push_back(std::move(executable->code));
  } else {
    function.library = getStem(isSharded, isUpdate) + ".so";
    FailureOr<Signature> signature = compileToLibrary(
        module, isSharded ? options.target : Target::Cpu, options.isLocal,
        options.folder + "/" + function.library);
    if (failed(signature))
      return failure();
    function.signature = std::move(*signature);
  }
  for (auto [port, loc] :
       llvm::zip_equal(function.signature.arguments, argumentLocs))
    port.site = describeLocation(loc);
  return function;
}

FailureOr<Program> ProgramCompiler::compile(ModuleOp module) {
  Program program;
  program.trains = options.steps > 0;
  program.returnsGradients = options.pipeline.grad;
  FailureOr<OwningOpRef<ModuleOp>> extracted =
      program.trains ? extractUpdate(module) : OwningOpRef<ModuleOp>();
  if (failed(extracted))
    return failure();
  program.parameters = getParameterIndices(*findMain(module));
  SmallVector<Location> mainLocs = getArgumentLocs(*findMain(module));
  SmallVector<Location> inputLocs = mainLocs;
  if (failed(isSharded ? shard(module, options.pipeline, options.isLocal)
                       : unshard(module, options.pipeline)))
    return failure();

  if (ModuleOp update = extracted->get()) {
    SmallVector<Location> locs = getArgumentLocs(*findMain(update));
    llvm::append_range(inputLocs,
                       llvm::drop_begin(locs, 2 * program.parameters.size()));
    // The update follows the shardings that the model has by now, and its
    // arguments hold the optimizer's state.
    PipelineOptions forward;
    forward.machine = options.pipeline.machine.getValue();
    forward.verify = options.pipeline.verify.getValue();
    forward.memoryLimit = options.pipeline.memoryLimit.getValue();
    if (failed(isSharded ? shardUpdate(update, *findMain(module), forward)
                         : unshard(update, forward)))
      return failure();
    program.update = compileFunction(update, /*isUpdate=*/true, locs);
    if (!program.update)
      return failure();
  }
  FailureOr<Function> main =
      compileFunction(module, /*isUpdate=*/false, mainLocs);
  if (failed(main))
    return failure();
  program.main = std::move(*main);
  if (program.trains && failed(verifyTrainingInputs(program, inputLocs)))
    return failure();
  return program;
}

/// Checks that `own` has the types of `theirs`, and gives it their names.
static LogicalResult matchPorts(std::vector<Port> &own, ArrayRef<Port> theirs,
                                StringRef kind, Location loc) {
  if (own.size() != theirs.size())
    return emitError(loc) << "the reference has " << own.size() << " " << kind
                          << "(s), but the program has " << theirs.size();
  for (auto [index, port, other] : llvm::enumerate(own, theirs)) {
    if (port.type != other.type || port.shape != other.shape)
      return emitError(loc) << kind << " " << index << " of the reference is a "
                            << formatTensorType(port.type, port.shape)
                            << ", but that of the program is a "
                            << formatTensorType(other.type, other.shape);
    port.name = other.name;
  }
  return success();
}

static LogicalResult matchFunction(Function &own, const Function &theirs,
                                   Location loc) {
  return failure(
      failed(matchPorts(own.signature.arguments, theirs.signature.arguments,
                        "argument", loc)) ||
      failed(matchPorts(own.signature.results, theirs.signature.results,
                        "result", loc)));
}

/// Compiles the reference that the user has given for the bundle's program.
static LogicalResult addOwnReference(const BundleOptions &options,
                                     CompiledBundle &compiled) {
  OwningOpRef<ModuleOp> module = ModuleOp(options.reference).clone();
  if (failed(importForeignOps(*module)))
    return failure();
  FailureOr<func::FuncOp> main = findMain(*module);
  if (failed(main))
    return failure();
  Location loc = main->getLoc();
  if (llvm::any_of(module->getOps<FunctionOpInterface>(),
                   [](FunctionOpInterface function) {
                     return getPartitionMesh(function);
                   }))
    return emitError(loc, "the reference must not be partitioned");

  // The program may have been differentiated before it was written out.
  Bundle &bundle = compiled.bundle;
  Program &program = bundle.program;
  size_t numParameters = getParameterIndices(*main).size();
  PipelineOptions pipeline;
  pipeline.copyOptionValuesFrom(options.pipeline);
  if (main->getNumResults() == 1 && numParameters > 0 &&
      program.main.signature.results.size() == 1 + numParameters) {
    pipeline.grad = true;
    // Only the comparison sees these gradients.
    pipeline.differentiateImported = true;
  }
  bundle.tolerance = std::max(bundle.tolerance, getTolerance(*module));
  BundleOptions own{pipeline,
                    options.target,
                    options.steps,
                    /*withReference=*/true,
                    options.isLocal,
                    options.folder};
  bundle.reference =
      ProgramCompiler(own, compiled, /*isSharded=*/false).compile(*module);
  if (!bundle.reference)
    return failure();

  Program &reference = *bundle.reference;
  if (reference.update.has_value() != program.update.has_value())
    return emitError(loc, "only one of the reference and the program has @")
           << updateFunctionName;
  if (failed(matchFunction(reference.main, program.main, loc)) ||
      (program.update &&
       failed(matchFunction(*reference.update, *program.update, loc))))
    return failure();
  if (reference.returnsGradients && !program.returnsGradients) {
    program.returnsGradients = true;
    program.parameters = reference.parameters;
  }
  return success();
}

FailureOr<CompiledBundle> mw::compileBundle(ModuleOp module,
                                            const BundleOptions &options) {
  if (failed(importForeignOps(module)))
    return failure();
  FailureOr<func::FuncOp> main = findMain(module);
  if (failed(main))
    return failure();
  CompiledBundle compiled;
  Bundle &bundle = compiled.bundle;
  bool trains = options.steps > 0;
  auto update = module.lookupSymbol<func::FuncOp>(updateFunctionName);
  bundle.target = options.target;
  bundle.steps = options.steps;
  bundle.wasPartitioned =
      getPartitionMesh(*main) || (trains && update && getPartitionMesh(update));
  bundle.tolerance =
      std::max(getTolerance(module), trains ? minTrainingTolerance : 0);
  OwningOpRef<ModuleOp> unsharded;
  if (options.withReference && !options.reference && !bundle.wasPartitioned)
    unsharded = module.clone();

  FailureOr<Program> program =
      ProgramCompiler(options, compiled, /*isSharded=*/true).compile(module);
  if (failed(program))
    return failure();
  bundle.program = std::move(*program);
  if (options.reference && failed(addOwnReference(options, compiled)))
    return failure();
  if (unsharded) {
    bundle.reference = ProgramCompiler(options, compiled, /*isSharded=*/false)
                           .compile(*unsharded);
    if (!bundle.reference)
      return failure();
  }
  return compiled;
}
