//===- Execution.cpp - C API for running programs -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright-c/Execution.h"
#include "CAPI/ShardedTensor.h"
#include "Jit/Compile.h"
#include "Launcher/Inputs.h"
#include "Launcher/Reports.h"
#include "Launcher/Verdicts.h"
#include "meshwright/Dialect/Annotations.h"
#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Pass/PassManager.h"

#include <list>

using namespace mlir;
using namespace mlir::mw;
using namespace meshwright::execution;
using namespace meshwright::runtime;
using meshwright::Error;
using meshwright::Result;

namespace {
struct LoadedProgram {
  Executable executable;
  double tolerance;
};

/// Where the caller wants text to go, if anywhere.
struct Sink {
  MlirStringCallback callback;
  void *userData;

  void write(StringRef text) const {
    if (callback)
      callback(wrap(text), userData);
  }
  MlirLogicalResult fail(const Error &error) const {
    write(error.message);
    return mlirLogicalResultFailure();
  }
};
} // namespace

DEFINE_C_API_PTR_METHODS(MwExecutable, LoadedProgram)
DEFINE_C_API_PTR_METHODS(MwArray, ShardedTensor)

//===----------------------------------------------------------------------===//
// Executables
//===----------------------------------------------------------------------===//

MlirLogicalResult mwModuleUnshard(MlirModule module, bool grad) {
  registerPassManagerCLOptions();
  PipelineOptions options;
  options.grad = grad;
  options.differentiateImported = true;
  return wrap(unshard(unwrap(module), options));
}

MwExecutable mwExecutableCreate(MlirModule module) {
  registerPassManagerCLOptions();
  OwningOpRef<ModuleOp> copy = unwrap(module).clone();
  FailureOr<func::FuncOp> main = findMain(*copy);
  if (failed(main))
    return {};
  if (MeshOp mesh = getPartitionMesh(*main)) {
    meshwright::Status status =
        checkLocalDeviceCount(mesh.getMesh().getNumDevices());
    if (!status) {
      emitError(main->getLoc(), status.getError().message);
      return {};
    }
  }
  // An array outlives the run, so the program must not reuse its memory.
  for (BlockArgument argument : main->getArguments())
    if (isa<TensorType>(argument.getType()))
      main->setArgAttr(argument.getArgNumber(),
                       bufferization::BufferizationDialect::kWritableAttrName,
                       BoolAttr::get(main->getContext(), false));
  double tolerance = getTolerance(*copy);
  FailureOr<Executable> executable = compileForCpu(*copy);
  if (failed(executable))
    return {};
  return wrap(new LoadedProgram{std::move(*executable), tolerance});
}

void mwExecutableDestroy(MwExecutable executable) { delete unwrap(executable); }

static const Signature &getSignature(MwExecutable executable) {
  return unwrap(executable)->executable.signature;
}

intptr_t mwExecutableGetNumArguments(MwExecutable executable) {
  return std::ssize(getSignature(executable).arguments);
}

intptr_t mwExecutableGetNumResults(MwExecutable executable) {
  return std::ssize(getSignature(executable).results);
}

double mwExecutableGetTolerance(MwExecutable executable) {
  return unwrap(executable)->tolerance;
}

static MwArray split(const Result<HostTensor> &whole, const Port &port,
                     const meshwright::Mesh &mesh, Sink errors) {
  Result<ShardedTensor> tensor =
      whole ? ShardedTensor::split(*whole, port, mesh) : whole.getError();
  if (tensor)
    return wrap(new ShardedTensor(std::move(*tensor)));
  errors.write("'" + port.name + "': " + tensor.getError().message);
  return {};
}

static Error getSizeError(const HostTensor &tensor, size_t size) {
  return {"a " + tensor.formatType() + " takes " +
          std::to_string(tensor.getBytes().size()) + " bytes, not " +
          std::to_string(size)};
}

MwArray mwExecutableSplitArgument(MwExecutable executable, intptr_t pos,
                                  intptr_t rank, const int64_t *shape,
                                  size_t size, const void *data,
                                  MlirStringCallback onError, void *userData) {
  const Signature &signature = getSignature(executable);
  const Port &port = signature.arguments[pos];
  Result<HostTensor> whole =
      HostTensor::create(port.type, ArrayRef(shape, rank).vec());
  if (whole && whole->getBytes().size() != size)
    whole = getSizeError(*whole, size);
  if (whole)
    std::copy_n(static_cast<const std::byte *>(data), size,
                whole->getBytes().begin());
  return split(whole, port, signature.mesh, {onError, userData});
}

MwArray mwExecutableCreateRandomArgument(MwExecutable executable, intptr_t pos,
                                         uint64_t seed,
                                         MlirStringCallback onError,
                                         void *userData) {
  const Signature &signature = getSignature(executable);
  const Port &port = signature.arguments[pos];
  return split(createRandomInput(port, pos, seed), port, signature.mesh,
               {onError, userData});
}

static Result<ShardedOutcome> run(MwExecutable executable,
                                  ArrayRef<const ShardedTensor *> inputs,
                                  const MwRunOptions &options, void *userData) {
  constexpr double maxTimeout = 1e9;
  if (!(options.timeoutSeconds >= 0 && options.timeoutSeconds <= maxTimeout))
    return Error{"the timeout must be between 0 and 1e9 seconds"};
  LaunchOptions launch;
  if (options.timeoutSeconds > 0)
    launch.timeout = std::chrono::ceil<std::chrono::milliseconds>(
        std::chrono::duration<double>(options.timeoutSeconds));
  launch.poisonMemory = options.poisonMemory;
  launch.onUnresponsive = [&](const Error &error) {
    Sink{options.onUnresponsive, userData}.write(error.message);
  };
  const Executable &program = unwrap(executable)->executable;
  return runOnShards(
      reinterpret_cast<EntryPoint *>(program.code.getEntryPoint()),
      program.signature, inputs, launch);
}

static SmallVector<const ShardedTensor *> unwrapAll(const MwArray *arrays,
                                                    size_t count) {
  return llvm::map_to_vector(
      ArrayRef(arrays, count),
      [](MwArray array) -> const ShardedTensor * { return unwrap(array); });
}

MlirLogicalResult mwExecutableRun(MwExecutable executable,
                                  const MwArray *arguments, MwArray *results,
                                  const MwRunOptions *options,
                                  MlirStringCallback onError, void *userData) {
  Result<ShardedOutcome> outcome =
      run(executable,
          unwrapAll(arguments, getSignature(executable).arguments.size()),
          *options, userData);
  if (!outcome)
    return Sink{onError, userData}.fail(outcome.getError());
  for (ShardedTensor &result : outcome->results)
    *results++ = wrap(new ShardedTensor(std::move(result)));
  Sink{options->onTraffic, userData}.write(formatTraffic(outcome->statistics));
  return mlirLogicalResultSuccess();
}

MlirLogicalResult mwExecutableCheckResults(
    MwExecutable reference, const MwArray *arguments, const MwArray *results,
    const MwRunOptions *options, const MwTolerance *tolerance, bool *passes,
    MlirStringCallback onVerdict, MlirStringCallback onError, void *userData) {
  Sink errors{onError, userData};
  const Signature &signature = getSignature(reference);
  if (signature.mesh.getNumDevices() != 1)
    return errors.fail({"the reference must be a program for one device"});
  auto runReference =
      [&](std::optional<Nudge> nudge) -> Result<std::vector<HostTensor>> {
    SmallVector<const ShardedTensor *> inputs =
        unwrapAll(arguments, signature.arguments.size());
    std::list<ShardedTensor> nudged;
    if (nudge) {
      for (const ShardedTensor *&input : inputs) {
        input = &nudged.emplace_back(*input);
        nudge->apply(nudged.back().shards.front());
      }
    }
    Result<ShardedOutcome> outcome = run(reference, inputs, *options, userData);
    if (!outcome)
      return outcome.getError();
    std::vector<HostTensor> wholes;
    for (ShardedTensor &result : outcome->results)
      wholes.push_back(std::move(result.shards.front()));
    return wholes;
  };
  Result<std::vector<HostTensor>> expected = runReference(std::nullopt);
  if (!expected)
    return errors.fail(expected.getError());

  // A result on which replicas disagree is left out of the comparison.
  std::vector<HostTensor> actual;
  std::vector<std::optional<Error>> disagreements;
  for (auto [result, wanted] :
       llvm::zip_equal(unwrapAll(results, expected->size()), *expected)) {
    Result<HostTensor> whole = result->join(ReplicaCheck::RequireEqual);
    disagreements.push_back(whole ? std::nullopt
                                  : std::optional(whole.getError()));
    actual.push_back(whole ? std::move(*whole) : wanted);
  }
  std::vector<Verdict> verdicts = judgeRun(
      actual, *expected,
      {tolerance->relative, tolerance->absolute, tolerance->allowNonFinite},
      tolerance->hasOwnInputs, runReference);
  for (auto [verdict, error] : llvm::zip_equal(verdicts, disagreements)) {
    *passes++ = !error && verdict.kind == Verdict::Matches;
    Sink{onVerdict, userData}.write(error ? error->message : verdict.text);
  }
  return mlirLogicalResultSuccess();
}

//===----------------------------------------------------------------------===//
// Arrays
//===----------------------------------------------------------------------===//

void mwArrayDestroy(MwArray array) { delete unwrap(array); }

intptr_t mwArrayGetRank(MwArray array) {
  return std::ssize(unwrap(array)->port.shape);
}

int64_t mwArrayGetDimSize(MwArray array, intptr_t dim) {
  return unwrap(array)->port.shape[dim];
}

int64_t mwArrayGetShardDimSize(MwArray array, intptr_t dim) {
  return unwrap(array)->shards.front().getShape()[dim];
}

const void *mwArrayGetShardData(MwArray array, int64_t device) {
  return unwrap(array)->shards[device].getBytes().data();
}

MlirLogicalResult mwArrayJoin(MwArray array, bool checkReplicas, size_t size,
                              void *data, MlirStringCallback onError,
                              void *userData) {
  Sink errors{onError, userData};
  Result<HostTensor> whole = unwrap(array)->join(
      checkReplicas ? ReplicaCheck::RequireEqual : ReplicaCheck::Skip);
  if (!whole)
    return errors.fail(whole.getError());
  if (whole->getBytes().size() != size)
    return errors.fail(getSizeError(*whole, size));
  llvm::copy(whole->getBytes(), static_cast<std::byte *>(data));
  return mlirLogicalResultSuccess();
}

MlirLogicalResult mwArrayCompare(MwArray actual, MwArray expected,
                                 double relativeTolerance,
                                 double absoluteTolerance,
                                 MlirStringCallback callback, void *userData) {
  Sink sink{callback, userData};
  Result<HostTensor> lhs = unwrap(actual)->join(ReplicaCheck::RequireEqual);
  Result<HostTensor> rhs = unwrap(expected)->join(ReplicaCheck::RequireEqual);
  if (!lhs || !rhs)
    return sink.fail((lhs ? rhs : lhs).getError());
  Verdict verdict = judge(*lhs, *rhs, {relativeTolerance, absoluteTolerance});
  sink.write(verdict.text);
  return wrap(success(verdict.kind == Verdict::Matches));
}
