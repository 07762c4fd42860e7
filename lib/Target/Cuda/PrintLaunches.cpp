//===- PrintLaunches.cpp - Counting what a GPU is asked to do -------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Target/Kernels.h"
#include "meshwright-c/Nccl.h"
#include "meshwright/Dialect/CostInterface.h"
#include "meshwright/Target/Passes.h"
#include "mlir/Analysis/DataFlow/IntegerRangeAnalysis.h"
#include "mlir/Analysis/DataFlow/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/JSON.h"

namespace mlir::mw {
#define GEN_PASS_DEF_PRINTLAUNCHES
#include "meshwright/Target/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

constexpr double unbounded = std::numeric_limits<double>::infinity();

namespace {
struct Launch {
  StringRef kind;
  double bytes = 0, threads = 0, trips = 0;
};

/// Follows the host's code, as far as its integers are known.
class Tracer {
public:
  explicit Tracer(ModuleOp module) : symbols(module) {}

  LogicalResult trace(func::FuncOp function);

  std::vector<Launch> launches;

private:
  LogicalResult trace(Operation *op);
  LogicalResult trace(Block &block);
  LogicalResult traceLoop(scf::ForOp loop);
  LogicalResult traceProduct(LLVM::CallOp call);
  void evaluate(Operation *op);
  std::optional<int64_t> getNumber(Value value) const;

  SymbolTable symbols;
  DenseMap<Value, Attribute> known;
  DenseMap<Operation *, Launch> kernels;
  DenseSet<Operation *> active;
};
} // namespace

/// The most times that one thread runs `op`, a part of the kernel `threads`.
static double countTrips(Operation *op, Operation *threads,
                         DataFlowSolver &solver) {
  auto getRange = [&](Value value) {
    const auto *state =
        solver.lookupState<dataflow::IntegerValueRangeLattice>(value);
    return state && !state->getValue().isUninitialized()
               ? state->getValue().getValue()
               : IntegerValueRange::getMaxRange(value).getValue();
  };
  double trips = 1;
  while ((op = op->getParentOp()) != threads) {
    if (isa<scf::WhileOp>(op))
      return unbounded;
    if (auto loop = dyn_cast<scf::ForOp>(op))
      trips *= std::ceil(
          (getRange(loop.getUpperBound()).smax().signedRoundToDouble() -
           getRange(loop.getLowerBound()).smin().signedRoundToDouble()) /
          std::max(getRange(loop.getStep()).smin().signedRoundToDouble(), 1.0));
  }
  return trips;
}

/// A buffer is read once and written once, unless the threads reach less of it.
static FailureOr<Launch> describeKernel(func::FuncOp kernel) {
  auto threads = cast<scf::ParallelOp>(getKernelOp(kernel));
  std::optional<SmallVector<int64_t>> extents =
      getConstantIntValues(getAsOpFoldResult(threads.getUpperBound()));
  DataFlowSolver solver;
  dataflow::loadBaselineAnalyses(solver);
  solver.load<dataflow::IntegerRangeAnalysis>();
  if (failed(solver.initializeAndRun(kernel)))
    return failure();

  Launch launch{"kernel", 0, extents ? getVolume(*extents) : unbounded, 1};
  threads.getBody()->walk([&](Operation *op) {
    launch.trips = std::max(launch.trips, countTrips(op, threads, solver));
    if (auto call = dyn_cast<LLVM::CallOp>(op);
        call && call.getCallee().value_or("").starts_with("llvm.nvvm.mma"))
      launch.kind = "attention";
  });
  for (Value argument : kernel.getArguments()) {
    auto type = dyn_cast<MemRefType>(argument.getType());
    if (!type)
      continue;
    if (!type.hasStaticShape())
      return kernel.emitError("cannot count a kernel on dynamic shapes");
    double loads = 0, stores = 0;
    for (Operation *user : argument.getUsers()) {
      if (isOpTriviallyDead(user))
        continue;
      if (isa<memref::LoadOp, memref::StoreOp>(user))
        (isa<memref::LoadOp>(user) ? loads : stores) +=
            launch.threads * countTrips(user, threads, solver);
      else if (!isa<memref::DimOp>(user))
        loads = unbounded;
    }
    double volume = getVolume(type.getShape());
    launch.bytes += getElementBytes(type.getElementType()) *
                    (std::min(loads, volume) + std::min(stores, volume));
  }
  return launch;
}

std::optional<int64_t> Tracer::getNumber(Value value) const {
  if (auto number = dyn_cast_or_null<IntegerAttr>(known.lookup(value)))
    return number.getValue().getSExtValue();
  return std::nullopt;
}

void Tracer::evaluate(Operation *op) {
  if (op->getNumResults() != 1 || !op->getResult(0).getType().isIntOrIndex())
    return;
  SmallVector<Attribute> operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return known.lookup(operand); });
  // Folding may change the op.
  OwningOpRef<Operation *> copy = op->clone();
  SmallVector<OpFoldResult> results;
  Attribute result;
  if (succeeded(copy.get()->fold(operands, results)) && !results.empty())
    result = isa<Value>(results[0]) ? known.lookup(cast<Value>(results[0]))
                                    : cast<Attribute>(results[0]);
  known[op->getResult(0)] = result;
}

/// See `mwgpuGemm` for the arguments.
LogicalResult Tracer::traceProduct(LLVM::CallOp call) {
  std::array<double, 7> numbers;
  for (auto [number, operand] : llvm::zip(numbers, call.getOperands())) {
    std::optional<int64_t> value = getNumber(operand);
    if (!value)
      return call.emitError("cannot count a product of dynamic shapes");
    number = static_cast<double>(*value);
  }
  auto [factorType, resultType, accumulates, batch, rows, columns, depth] =
      numbers;
  auto getWidth = [](double type) {
    return type == int{MwNcclFloat64} ? 8 : type == int{MwNcclFloat32} ? 4 : 2;
  };
  launches.push_back(
      {getWidth(factorType) == 2 ? "half-precision product" : "product",
       batch * (getWidth(factorType) * (rows + columns) * depth +
                getWidth(resultType) * rows * columns * (1 + accumulates))});
  return success();
}

LogicalResult Tracer::traceLoop(scf::ForOp loop) {
  std::optional<int64_t> begin = getNumber(loop.getLowerBound()),
                         end = getNumber(loop.getUpperBound()),
                         step = getNumber(loop.getStep());
  if (!begin || !end || !step || *step <= 0)
    return loop.emitError("cannot count a loop whose trips are unknown");
  for (int64_t index = *begin; index < *end; index += *step) {
    known[loop.getInductionVar()] =
        IntegerAttr::get(loop.getStep().getType(), index);
    if (failed(trace(*loop.getBody())))
      return failure();
  }
  return success();
}

LogicalResult Tracer::trace(Operation *op) {
  if (auto call = dyn_cast<LLVM::CallOp>(op))
    return call.getCallee() == gemmFunctionName ? traceProduct(call)
                                                : success();
  if (auto call = dyn_cast<func::CallOp>(op)) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    for (auto [argument, operand] :
         llvm::zip(callee.getArguments(), call.getOperands())) {
      Attribute value = known.lookup(operand);
      known[argument] = value;
    }
    return trace(callee);
  }
  if (op->getNumRegions() == 0) {
    evaluate(op);
    return success();
  }
  if (!op->walk([](CallOpInterface) {
           return WalkResult::interrupt();
         }).wasInterrupted())
    return success();
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return traceLoop(loop);
  auto branch = dyn_cast<scf::IfOp>(op);
  if (!branch)
    return op->emitError("cannot count a loop whose trips are unknown");
  // Both branches count, unless it is known which one runs.
  std::optional<int64_t> condition = getNumber(branch.getCondition());
  return failure((condition != 0 && failed(trace(*branch.thenBlock()))) ||
                 (condition.value_or(0) == 0 && branch.elseBlock() &&
                  failed(trace(*branch.elseBlock()))));
}

LogicalResult Tracer::trace(Block &block) {
  return success(llvm::all_of(
      block, [&](Operation &op) { return succeeded(trace(&op)); }));
}

LogicalResult Tracer::trace(func::FuncOp function) {
  if (function->hasAttr(kernelAttrName)) {
    if (!kernels.contains(function)) {
      FailureOr<Launch> launch = describeKernel(function);
      if (failed(launch))
        return failure();
      kernels[function] = *launch;
    }
    launches.push_back(kernels.at(function));
    return success();
  }
  if (!function.getBody().hasOneBlock() || !active.insert(function).second)
    return function.emitError("cannot count recursion or branches to blocks");
  LogicalResult result = trace(function.front());
  active.erase(function);
  return result;
}

namespace {
struct PrintLaunchesPass : mw::impl::PrintLaunchesBase<PrintLaunchesPass> {
  void runOnOperation() override {
    Tracer tracer(getOperation());
    auto entry = getOperation().lookupSymbol<func::FuncOp>(entryPointName);
    if (!entry)
      getOperation().emitError("needs the function @") << entryPointName;
    if (!entry || failed(tracer.trace(entry)))
      return signalPassFailure();

    auto toJson = [](double count) {
      return count > 0 && count < 0x1p60
                 ? llvm::json::Value(static_cast<int64_t>(count))
                 : nullptr;
    };
    for (const Launch &launch : tracer.launches)
      llvm::outs() << llvm::json::Object{{"kind", launch.kind},
                                         {"bytes", toJson(launch.bytes)},
                                         {"threads", toJson(launch.threads)},
                                         {"trips", toJson(launch.trips)}}
                   << "\n";
    markAllAnalysesPreserved();
  }
};
} // namespace
