//===- OffloadKernels.cpp - Moving kernels to the GPU ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/RuntimeCalls.h"
#include "Builders/WordCursor.h"
#include "Target/Cuda/KernelBuilder.h"
#include "Target/Kernels.h"
#include "meshwright/Target/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::mw {
#define GEN_PASS_DEF_OFFLOADKERNELS
#include "meshwright/Target/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

/// CUDA's limit on a kernel's parameters.
constexpr int32_t maxWords = 4096 / sizeof(int64_t);

namespace {

/// What the host must know to launch a kernel.
struct Entry {
  std::string name;
  int32_t numWords;
};

class Offloader {
public:
  explicit Offloader(ModuleOp host);

  LogicalResult run();

private:
  /// Copies what `op` refers to into the GPU's module, and so on.
  LogicalResult importUses(Operation *op);
  FailureOr<Entry> buildEntry(func::FuncOp kernel);
  LogicalResult buildLaunches(func::FuncOp function);

  ModuleOp host, device;
  SymbolTable hostSymbols;
  RuntimeCalls hostRuntime, deviceRuntime;
  DenseSet<Operation *> imported;
  DenseMap<Operation *, Entry> entries;
};

struct OffloadKernelsPass : mw::impl::OffloadKernelsBase<OffloadKernelsPass> {
  void runOnOperation() override {
    if (failed(Offloader(getOperation()).run()))
      signalPassFailure();
  }
};

} // namespace

static ModuleOp createDeviceModule(ModuleOp host) {
  auto builder = OpBuilder::atBlockEnd(host.getBody());
  Location loc = host.getLoc();
  LLVM::GlobalOp::create(builder, loc, builder.getI8Type(), /*isConstant=*/true,
                         LLVM::Linkage::External, ptxSymbol, Attribute());
  return ModuleOp::create(builder, loc, deviceModuleName);
}

Offloader::Offloader(ModuleOp host)
    : host(host), device(createDeviceModule(host)), hostSymbols(host),
      hostRuntime(host), deviceRuntime(device) {}

LogicalResult Offloader::importUses(Operation *op) {
  WalkResult result = op->walk([](memref::AllocOp alloc) -> WalkResult {
    return alloc.emitError("cannot make a tensor inside the body of an op "
                           "that runs on a GPU");
  });
  if (result.wasInterrupted())
    return failure();
  std::optional<SymbolTable::UseRange> uses = SymbolTable::getSymbolUses(op);
  if (!uses)
    return op->emitOpError("holds an op that cannot be compiled for CUDA");
  for (const SymbolTable::SymbolUse &use : *uses) {
    Operation *symbol =
        hostSymbols.lookup(use.getSymbolRef().getRootReference());
    if (!symbol || !imported.insert(symbol).second)
      continue;
    device.push_back(symbol->clone());
    if (failed(importUses(symbol)))
      return failure();
  }
  return success();
}

/// Lets any number of threads together run the iterations of `threads`.
static void mapToGrid(scf::ParallelOp threads, RuntimeCalls &runtime) {
  KernelBuilder builder(threads.getLoc(), threads);
  auto query = [&](StringRef name) -> Value {
    return arith::IndexCastOp::create(builder, builder.getIndexType(),
                                      runtime.call(builder, threads.getLoc(),
                                                   name, builder.getI64Type(),
                                                   {}));
  };
  Value first = query("mwgpuThreadIndex"), step = query("mwgpuThreadCount");
  auto grid = scf::ForOp::create(
      builder, first, builder.product(threads.getUpperBound()), step);
  builder.setInsertionPointToStart(grid.getBody());
  SmallVector<Value> position =
      builder.delinearize(grid.getInductionVar(), threads.getUpperBound());
  IRRewriter rewriter(builder);
  rewriter.eraseOp(threads.getBody()->getTerminator());
  rewriter.inlineBlockBefore(threads.getBody(), grid.getBody()->getTerminator(),
                             position);
  rewriter.eraseOp(threads);
}

/// How many threads have work in `call`, a call of `kernel`.
static Value countThreads(func::CallOp call, func::FuncOp kernel) {
  KernelBuilder builder(call.getLoc(), call);
  auto threads = cast<scf::ParallelOp>(getKernelOp(kernel));
  if (std::optional<SmallVector<int64_t>> known =
          getConstantIntValues(getAsOpFoldResult(threads.getUpperBound())))
    return buildI64(builder, call.getLoc(), computeProduct(*known));
  // The ops before the threads only compute extents.
  IRMapping mapping;
  mapping.map(kernel.getArguments(), call.getOperands());
  for (Operation &op :
       llvm::make_range(kernel.front().begin(), threads->getIterator()))
    builder.clone(op, mapping);
  return arith::IndexCastOp::create(
      builder, builder.getI64Type(),
      builder.product(
          llvm::map_to_vector(threads.getUpperBound(), [&](Value extent) {
            return mapping.lookup(extent);
          })));
}

FailureOr<Entry> Offloader::buildEntry(func::FuncOp kernel) {
  if (!isa<scf::ParallelOp>(getKernelOp(kernel)))
    return kernel.emitError("has no threads; run mw-parallelize-kernels first");
  if (failed(importUses(kernel)))
    return failure();
  func::FuncOp function = kernel.clone();
  std::string name = "kernel" + std::to_string(entries.size());
  function.setName(name);
  function.setPublic();
  function->setDiscardableAttrs(ArrayRef<NamedAttribute>());
  device.push_back(function);

  Block &body = function.front();
  mapToGrid(cast<scf::ParallelOp>(getKernelOp(function)), deviceRuntime);

  auto builder = OpBuilder::atBlockBegin(&body);
  Type pointer = builder.getType<LLVM::LLVMPointerType>();
  WordCursor words(builder, body.addArgument(pointer, kernel.getLoc()),
                   /*isCompact=*/true);
  for (Value argument : body.getArguments().drop_back()) {
    if (isa<UnrankedMemRefType>(argument.getType()))
      return kernel.emitError("cannot pass a tensor of unknown rank to a GPU");
    argument.replaceAllUsesWith(words.read(argument.getType()));
  }
  body.eraseArguments(0, kernel.getNumArguments());
  int32_t numWords = std::max(words.getPosition(), 1);
  if (numWords > maxWords)
    return kernel.emitError("the op uses too many values for one CUDA kernel");

  function.setType(builder.getFunctionType(pointer, {}));
  function.setArgAttrs(0, {{LLVM::LLVMDialect::getByValAttrName(),
                            TypeAttr::get(LLVM::LLVMArrayType::get(
                                builder.getI64Type(), numWords))},
                           {LLVM::LLVMDialect::getAlignAttrName(),
                            builder.getI64IntegerAttr(sizeof(int64_t))}});
  return Entry{name, numWords};
}

LogicalResult Offloader::buildLaunches(func::FuncOp function) {
  SmallVector<std::pair<func::CallOp, Operation *>> calls;
  function.walk([&](func::CallOp call) {
    Operation *callee = hostSymbols.lookup(call.getCallee());
    if (callee->hasAttr(kernelAttrName))
      calls.emplace_back(call, callee);
  });
  int32_t numWords = 0;
  for (auto [call, kernel] : calls) {
    if (!entries.contains(kernel)) {
      FailureOr<Entry> entry = buildEntry(cast<func::FuncOp>(kernel));
      if (failed(entry))
        return failure();
      entries[kernel] = *entry;
    }
    numWords = std::max(numWords, entries[kernel].numWords);
  }
  if (calls.empty())
    return success();

  // The driver copies the words at the launch, so all can share one array.
  auto builder = OpBuilder::atBlockBegin(&function.front());
  Type pointer = builder.getType<LLVM::LLVMPointerType>();
  Value array = LLVM::AllocaOp::create(
      builder, function.getLoc(), pointer, builder.getI64Type(),
      LLVM::ConstantOp::create(builder, function.getLoc(), builder.getI64Type(),
                               numWords));
  for (auto [call, kernel] : calls) {
    builder.setInsertionPoint(call);
    Location loc = call.getLoc();
    WordCursor words(builder, array, /*isCompact=*/true);
    for (Value operand : call.getOperands())
      words.write(operand);
    const Entry &entry = entries[kernel];
    hostRuntime.call(
        builder, loc, "mwgpuLaunch", Type(),
        {LLVM::AddressOfOp::create(builder, loc, pointer, ptxSymbol),
         hostRuntime.getString(builder, loc, entry.name),
         countThreads(call, cast<func::FuncOp>(kernel)), array});
    call.erase();
  }
  return success();
}

LogicalResult Offloader::run() {
  SmallVector<func::FuncOp> kernels, others;
  for (auto function : host.getOps<func::FuncOp>())
    (function->hasAttr(kernelAttrName) ? kernels : others).push_back(function);
  // A function that both sides call is copied before its calls become launches.
  for (func::FuncOp kernel : kernels)
    if (failed(importUses(kernel)))
      return failure();
  for (func::FuncOp function : others)
    if (failed(buildLaunches(function)))
      return failure();
  for (func::FuncOp kernel : kernels)
    kernel.erase();
  // Shared memory has no meaning on the host.
  for (func::FuncOp function : others)
    function.walk([](LLVM::AddressOfOp address) {
      if (address->use_empty())
        address.erase();
    });
  for (Operation *symbol : imported)
    if (auto global = dyn_cast<LLVM::GlobalOp>(symbol);
        global && global.getAddrSpace() != 0)
      global.erase();
  return failure(failed(hostRuntime.getStatus()) ||
                 failed(deviceRuntime.getStatus()));
}
