//===- Compile.cpp - From a parsed module to runnable code ----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Jit/Compile.h"
#include "Dialect/Chunks.h"
#include "Dialect/SizeHints.h"
#include "Dialect/StageSettings.h"
#include "Jit/SharedLibrary.h"
#include "Launcher/CpuSupport.h"
#include "Launcher/Manifest.h"
#include "Support/HostMemory.h"
#include "TensorIO/Compare.h"
#include "meshwright/Conversion/Passes.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Target/Passes.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::mw;
using meshwright::execution::Port;
using meshwright::execution::Signature;
using meshwright::execution::Target;
using meshwright::runtime::ElementType;

static LogicalResult runPasses(ModuleOp module,
                               function_ref<void(OpPassManager &)> populate) {
  auto pm = PassManager::on<ModuleOp>(module.getContext());
  if (failed(applyPassManagerCLOptions(pm)))
    return failure();
  applyDefaultTimingPassManagerCLOptions(pm);
  populate(pm);
  return pm.run(module);
}

LogicalResult mw::importForeignOps(ModuleOp module) {
  return runPasses(module, [](OpPassManager &pm) {
    pm.addPass(createImport());
    pm.addPass(createFuseChunks());
  });
}

FailureOr<func::FuncOp> mw::findMain(ModuleOp module) {
  auto main = module.lookupSymbol<func::FuncOp>(mainFunctionName);
  if (!main)
    return module.emitError("the module has no function @") << mainFunctionName;
  if (main.isExternal())
    return main.emitError("@") << mainFunctionName << " has no body";
  return main;
}

SmallVector<Location> mw::getArgumentLocs(func::FuncOp function) {
  return llvm::map_to_vector(
      function.getArguments(), [&](BlockArgument argument) {
        return isa<UnknownLoc>(argument.getLoc()) ? function.getLoc()
                                                  : argument.getLoc();
      });
}

static LogicalResult verifyRunsLocally(MeshOp mesh) {
  int64_t count = mesh.getMesh().getNumDevices();
  if (auto status = meshwright::runtime::checkLocalDeviceCount(count); !status)
    return mesh.emitError("mesh ")
           << mesh.getSymbolRef()
           << " is too large to run here: " << status.getError().message;
  return success();
}

/// Does what is left to do for a `main` that is one device's program already.
static LogicalResult finishPartitioned(ModuleOp module, func::FuncOp main,
                                       const PipelineOptions &options) {
  for (auto [isGiven, name] :
       {std::pair<bool, StringRef>(options.searches(), "auto"),
        {options.sequenceParallel, "sequence-parallel"},
        {options.zero != anyZeroStage, "zero"},
        {options.microbatches != 1, "microbatches"},
        {!options.stages.empty(), "stages"},
        {options.lossPieces > 1, "loss-pieces"}})
    if (isGiven)
      return emitError(main.getLoc())
             << "@" << mainFunctionName << " is already partitioned, so '"
             << name << "' has nothing to split";
  if (std::optional<StringRef> fault = findIdleOption(options))
    return emitError(UnknownLoc::get(module.getContext()), *fault);
  return runPasses(module, [&](OpPassManager &pm) {
    buildStepPipeline(pm, options);
    buildGradientPipeline(pm, options);
    pm.addPass(createFitMemory());
    if (options.memoryLimit != noMemoryLimit)
      pm.addPass(createLimitMemory({options.memoryLimit}));
  });
}

LogicalResult mw::shard(ModuleOp module, const PipelineOptions &options,
                        bool isLocal) {
  auto meshes = module.getOps<MeshOp>();
  if (meshes.empty())
    return module.emitError("the module has no mesh; declare one as in "
                            "'mw.mesh @mesh = <[\"x\"=2]>'");
  // Which mesh @main uses is known only afterwards, but it is mostly the only.
  if (isLocal && llvm::hasSingleElement(meshes) &&
      failed(verifyRunsLocally(*meshes.begin())))
    return failure();

  func::FuncOp main = *findMain(module);
  if (!getPartitionMesh(main)) {
    main.setPublic();
    if (failed(runPasses(module, [&](OpPassManager &pm) {
          buildShardingPipeline(pm, options);
        })))
      return failure();
    main = *findMain(module);
  } else if (failed(finishPartitioned(module, main, options))) {
    return failure();
  }
  MeshOp mesh = getPartitionMesh(main);
  return mesh && isLocal ? verifyRunsLocally(mesh) : success();
}

LogicalResult mw::unshard(ModuleOp module, const PipelineOptions &options) {
  return runPasses(module, [&](OpPassManager &pm) {
    pm.addPass(createLowerExperts({.oneDevice = true}));
    pm.addPass(createEmulateManual());
    pm.addPass(createStripShardings());
    buildGradientPipeline(pm, options);
  });
}

static std::optional<ElementType> getHostType(Type type) {
  if (type.isIndex())
    return ElementType::I64;
  // The runtime names its types as MLIR does, and has no signed ones.
  std::string name = llvm::formatv("{0}", type);
  StringRef spelling = name;
  if (type.isSignedInteger())
    spelling.consume_front("s");
  return meshwright::runtime::parseElementType(spelling);
}

static FailureOr<Port> getPort(std::string name, const GlobalValue &value,
                               Location loc) {
  auto tensor = dyn_cast<RankedTensorType>(value.type);
  std::optional<ElementType> type =
      getHostType(tensor ? tensor.getElementType() : value.type);
  if (!type)
    return emitError(loc, "'")
           << name << "' has type " << value.type
           << ", but only scalars and ranked tensors of f64, f32, bf16, f16, "
              "the 8-bit floats of safetensors, index, i1 and 8- to 64-bit "
              "integers can enter or leave a run";
  return Port{std::move(name), *type,
              tensor ? tensor.getShape().vec() : meshwright::Shape(),
              value.layout, /*isScalar=*/!tensor};
}

FailureOr<Signature> mw::getSignature(func::FuncOp main) {
  Signature signature;
  AxisRef stageAxis;
  if (MeshOp mesh = getPartitionMesh(main)) {
    signature.mesh = mesh.getMesh();
    stageAxis = findStageAxis(mesh).value_or(AxisRef());
  }
  // What all ranks hold may be split among them, like any tensor on the mesh.
  auto getHolders = [&](ArrayRef<int64_t> ranks) {
    return meshwright::execution::Holders{
        stageAxis, std::ssize(ranks) == stageAxis.size ? std::vector<int64_t>()
                                                       : ranks.vec()};
  };
  for (BlockArgument argument : main.getArguments()) {
    unsigned index = argument.getArgNumber();
    auto name =
        main.getArgAttrOfType<StringAttr>(index, MWDialect::nameAttrName);
    FailureOr<Port> port =
        getPort(name ? name.str() : "arg" + std::to_string(index),
                getGlobalArgument(main, index), argument.getLoc());
    if (failed(port))
      return failure();
    port->chunks = getArgumentChunks(main, index);
    port->sizeHint = getSizeHint(main, index).vec();
    port->holders = getHolders(getArgumentRanks(main, index));
    signature.arguments.push_back(*port);
  }
  for (unsigned index = 0; index < main.getNumResults(); ++index) {
    FailureOr<Port> port = getPort("result" + std::to_string(index),
                                   getGlobalResult(main, index), main.getLoc());
    if (failed(port))
      return failure();
    port->chunks = getResultChunks(main, index);
    port->holders = getHolders(getResultRanks(main, index));
    signature.results.push_back(*port);
  }
  return signature;
}

/// In floating point, since the product may overflow any integer.
static double estimateBytes(Type type) {
  auto shaped = dyn_cast<ShapedType>(type);
  if (!shaped || !shaped.hasRank())
    return 0;
  Type element = shaped.getElementType();
  double bytes = element.isIntOrFloat()
                     ? llvm::divideCeil(element.getIntOrFloatBitWidth(), 8)
                     : sizeof(int64_t);
  for (int64_t extent : shaped.getShape())
    if (ShapedType::isStatic(extent))
      bytes *= static_cast<double>(extent);
  return bytes;
}

/// Every device holds each of its values at some time, and all arguments
/// throughout. What else does not fit is found during the run.
static LogicalResult verifyFitsInMemory(func::FuncOp main, int64_t numDevices) {
  auto memory = static_cast<double>(meshwright::getHostMemorySize());
  auto verify = [&](Value value, double deviceBytes) -> LogicalResult {
    double bytes = deviceBytes * static_cast<double>(numDevices);
    if (bytes <= memory)
      return success();
    return emitError(value.getLoc())
           << value.getType() << " is too large for memory: "
           << llvm::formatv("with it, {0} device(s) need {1:F1} GB, but this "
                            "host has {2:F1} GB",
                            numDevices, bytes / 1e9, memory / 1e9);
  };
  double argumentBytes = 0;
  for (Value argument : main.getArguments()) {
    // In a pipeline, this is the average over the devices.
    double share = 1;
    if (std::optional<StageSettings> stages = StageSettings::get(main))
      share = static_cast<double>(
                  getArgumentRanks(main,
                                   cast<BlockArgument>(argument).getArgNumber())
                      .size()) /
              static_cast<double>(stages->numRanks);
    argumentBytes += share * estimateBytes(argument.getType());
    if (failed(verify(argument, argumentBytes)))
      return failure();
  }
  WalkResult result = main->getParentOp()->walk([&](Operation *op) {
    for (Value value : op->getResults())
      if (failed(verify(value, estimateBytes(value.getType()))))
        return WalkResult::interrupt();
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

/// Takes `module` to the LLVM dialect.
static FailureOr<Signature> lower(ModuleOp module, Target target,
                                  bool isLocal) {
  func::FuncOp main = *findMain(module);
  FailureOr<Signature> signature = getSignature(main);
  if (failed(signature))
    return failure();
  int64_t numDevices = signature->mesh.getNumDevices();

  // What @main never calls need not be code that can run.
  for (auto function : module.getOps<func::FuncOp>())
    function.setPrivate();
  main.setPublic();
  if (failed(runPasses(
          module,
          [](OpPassManager &pm) { pm.addPass(createSymbolDCEPass()); })) ||
      (isLocal && target == Target::Cpu &&
       failed(verifyFitsInMemory(main, numDevices))) ||
      failed(runPasses(module, [&](OpPassManager &pm) {
        if (target == Target::Cuda)
          buildCudaPreparation(pm);
        buildBufferizationPipeline(pm);
        pm.addPass(createLowerToNccl());
        if (target == Target::Cuda)
          buildCudaPipeline(pm);
        else
          buildCpuPipeline(pm, numDevices);
      })))
    return failure();
  return signature;
}

FailureOr<Signature> mw::compileToLibrary(ModuleOp module, Target target,
                                          bool isLocal, StringRef path) {
  FailureOr<Signature> signature = lower(module, target, isLocal);
  if (failed(signature))
    return failure();
  LibraryOptions options{isLocal, target == Target::Cuda,
                         meshwright::execution::importNamesSymbol,
                         meshwright::execution::importsSymbol};
  if (llvm::Error error = writeSharedLibrary(module, path, options))
    return module.emitError(toString(std::move(error)));
  return signature;
}

FailureOr<Executable> mw::compileForCpu(ModuleOp module, bool isLocal) {
  FailureOr<Signature> signature = lower(module, Target::Cpu, isLocal);
  if (failed(signature))
    return failure();
  llvm::Expected<JitProgram> code =
      JitProgram::compile(module, meshwright::execution::getCpuSymbols());
  if (!code)
    return module.emitError(toString(code.takeError()));
  return Executable{std::move(*signature), std::move(*code)};
}

double mw::getTolerance(ModuleOp module) {
  DenseSet<Type> types;
  module.walk([&](Operation *op) {
    // Mostly, 8-bit floats are only stored, and would excuse any fault.
    auto structured = dyn_cast<linalg::LinalgOp>(op);
    for (OpOperand &operand : op->getOpOperands())
      if (Type type = getElementTypeOrSelf(operand.get());
          !type.isFloat(8) || (structured && structured.isDpsInit(&operand) &&
                               structured.getNumReductionLoops() > 0))
        types.insert(type);
  });
  double tolerance = 0;
  for (Type type : types)
    if (std::optional<ElementType> known = getHostType(type))
      tolerance = std::max(tolerance, getDefaultTolerance(*known));
  return tolerance;
}
