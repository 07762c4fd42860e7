//===- StageHostAccesses.cpp - The host's way to GPU memory ---------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/RuntimeCalls.h"
#include "meshwright/Target/Passes.h"

#include "mlir/Conversion/LLVMCommon/Pattern.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::mw {
#define GEN_PASS_DEF_STAGEHOSTACCESSES
#include "meshwright/Target/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

namespace {

class Stager {
public:
  explicit Stager(ModuleOp module)
      : rewriter(module.getContext()), converter(module.getContext()),
        runtime(module) {}

  void stage(memref::LoadOp load);
  void stage(memref::GetGlobalOp global);
  LogicalResult getStatus() const { return runtime.getStatus(); }

private:
  Value convert(Location loc, Value value, Type type) {
    if (value.getType() == type)
      return value;
    return UnrealizedConversionCastOp::create(rewriter, loc, type, value)
        .getResult(0);
  }
  Value convert(Location loc, Value value) {
    return convert(loc, value, converter.convertType(value.getType()));
  }
  /// The size of `count` elements of the LLVM type `type`.
  Value buildSize(Location loc, Type type, int64_t count) {
    uint64_t size = llvm::alignTo(layout.getTypeSize(type).getFixedValue(),
                                  layout.getTypeABIAlignment(type));
    return buildI64(rewriter, loc, static_cast<int64_t>(size) * count);
  }

  IRRewriter rewriter;
  LLVMTypeConverter converter;
  DataLayout layout;
  RuntimeCalls runtime;
};

struct StageHostAccessesPass
    : mw::impl::StageHostAccessesBase<StageHostAccessesPass> {
  void runOnOperation() override;
};

} // namespace

void Stager::stage(memref::LoadOp load) {
  Location loc = load.getLoc();
  Type type = converter.convertType(load.getType());
  // At the entry, or a loop would take more stack on each trip.
  rewriter.setInsertionPointToStart(
      &load->getParentOfType<func::FuncOp>().front());
  Value slot = LLVM::AllocaOp::create(
      rewriter, loc, rewriter.getType<LLVM::LLVMPointerType>(), type,
      LLVM::ConstantOp::create(rewriter, loc, rewriter.getI64Type(), 1));

  rewriter.setInsertionPoint(load);
  SmallVector<Value> indices = llvm::map_to_vector(
      load.getIndices(), [&](Value index) { return convert(loc, index); });
  Value address =
      LLVM::getStridedElementPtr(rewriter, loc, converter, load.getMemRefType(),
                                 convert(loc, load.getMemRef()), indices);
  runtime.call(rewriter, loc, "mwgpuRead", Type(),
               {slot, address, buildSize(loc, type, 1)});
  rewriter.replaceOp(
      load, convert(loc, LLVM::LoadOp::create(rewriter, loc, type, slot),
                    load.getType()));
}

void Stager::stage(memref::GetGlobalOp global) {
  Location loc = global.getLoc();
  MemRefType type = global.getType();
  rewriter.setInsertionPoint(global);
  MemRefDescriptor descriptor(
      convert(loc, rewriter.clone(*global)->getResult(0)));
  Value data = descriptor.alignedPtr(rewriter, loc);
  Value size = buildSize(loc, converter.convertType(type.getElementType()),
                         type.getNumElements());
  descriptor.setAlignedPtr(rewriter, loc,
                           runtime.call(rewriter, loc, "mwgpuConstant",
                                        data.getType(), {data, size}));
  rewriter.replaceOp(global, convert(loc, descriptor, type));
}

void StageHostAccessesPass::runOnOperation() {
  Stager stager(getOperation());
  for (auto function : getOperation().getOps<func::FuncOp>()) {
    WalkResult result = function.walk([&](Operation *op) -> WalkResult {
      if (auto load = dyn_cast<memref::LoadOp>(op))
        stager.stage(load);
      else if (auto global = dyn_cast<memref::GetGlobalOp>(op))
        stager.stage(global);
      else if (isa<memref::AllocaOp, memref::AtomicRMWOp, memref::CopyOp,
                   memref::GenericAtomicRMWOp, memref::ReshapeOp,
                   memref::StoreOp>(op))
        return op->emitOpError("cannot be compiled for CUDA");
      return success();
    });
    if (result.wasInterrupted())
      return signalPassFailure();
  }
  if (failed(stager.getStatus()))
    signalPassFailure();
}
