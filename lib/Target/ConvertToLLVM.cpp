//===- ConvertToLLVM.cpp - The last step to the LLVM dialect --------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/RuntimeCalls.h"
#include "Target/Float8.h"
#include "Target/Kernels.h"
#include "meshwright/Target/Passes.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ComplexToLLVM/ComplexToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/IndexToLLVM/IndexToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/DialectConversion.h"

namespace mlir::mw {
#define GEN_PASS_DEF_CONVERTTOLLVM
#include "meshwright/Target/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

static LogicalResult lowerAssertions(ModuleOp module) {
  SmallVector<cf::AssertOp> assertions;
  module.walk([&](cf::AssertOp op) { assertions.push_back(op); });
  RuntimeCalls runtime(module);
  // Last first, so that each split moves only the ops up to the next one.
  for (cf::AssertOp op : llvm::reverse(assertions)) {
    OpBuilder builder(op);
    Location loc = op.getLoc();
    Block *before = op->getBlock();
    Block *after = before->splitBlock(op);
    Block *failure = builder.createBlock(after);
    runtime.call(builder, loc, "mwrtFail", Type(),
                 runtime.getString(builder, loc,
                                   describeLocation(loc) + ": " + op.getMsg()));
    LLVM::UnreachableOp::create(builder, loc);
    builder.setInsertionPointToEnd(before);
    cf::CondBranchOp::create(builder, loc, op.getArg(), after, failure);
    op.erase();
  }
  return runtime.getStatus();
}

/// Calls the C library for the functions that LLVM has no intrinsic for, or
/// only a formula that loses accuracy near zero.
static LogicalResult lowerToLibm(ModuleOp module) {
  ConversionTarget target(*module.getContext());
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  target
      .addIllegalOp<math::AcoshOp, math::AsinhOp, math::AtanhOp, math::CbrtOp,
                    math::ErfOp, math::ErfcOp, math::ExpM1Op, math::Log1pOp>();
  RewritePatternSet patterns(module.getContext());
  populateMathToLibmConversionPatterns(patterns);
  return applyPartialConversion(module, target, std::move(patterns));
}

static LogicalResult convert(ModuleOp module, bool isForGpu) {
  LowerToLLVMOptions options(module.getContext());
  options.useGenericFunctions = true;
  LLVMTypeConverter converter(module.getContext(), options);
  SymbolTableCollection symbols;
  RewritePatternSet patterns(module.getContext());
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  index::populateIndexToLLVMConversionPatterns(converter, patterns);
  populateComplexToLLVMConversionPatterns(converter, patterns);
  populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns, &symbols);
  populateFuncToLLVMConversionPatterns(converter, patterns, &symbols);
  populateMathToLLVMConversionPatterns(converter, patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);
  if (isForGpu)
    populateLibDeviceConversionPatterns(converter, patterns, /*benefit=*/2);
  LLVMConversionTarget target(*module.getContext());
  return applyPartialConversion(module, target, std::move(patterns));
}

/// Reports the first op that is not of the LLVM dialect. Casts come last, as
/// they mostly stand beside such an op.
static LogicalResult verifyConverted(ModuleOp module, bool isForGpu) {
  Operation *device = module.lookupSymbol<ModuleOp>(deviceModuleName);
  SmallVector<UnrealizedConversionCastOp> casts, remaining;
  WalkResult result = module.getBody()->walk([&](Operation *op) -> WalkResult {
    if (auto cast = dyn_cast<UnrealizedConversionCastOp>(op))
      casts.push_back(cast);
    else if (!isa_and_nonnull<LLVM::LLVMDialect>(op->getDialect()) &&
             op != device)
      return op->emitOpError("cannot be compiled for ")
             << (isForGpu ? "CUDA" : "the CPU");
    return success();
  });
  if (result.wasInterrupted())
    return failure();
  reconcileUnrealizedCasts(casts, &remaining);
  if (remaining.empty())
    return success();
  return remaining.front().emitError("cannot compile a cast from ")
         << remaining.front().getOperandTypes() << " to "
         << remaining.front().getResultTypes();
}

static LogicalResult lower(ModuleOp module, bool isForGpu) {
  return failure(failed(lowerAssertions(module)) ||
                 (!isForGpu && failed(lowerToLibm(module))) ||
                 failed(convert(module, isForGpu)) ||
                 failed(verifyConverted(module, isForGpu)));
}

namespace {
struct ConvertToLLVMPass : mw::impl::ConvertToLLVMBase<ConvertToLLVMPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    // The runtime aligns every buffer, which saves the code that would.
    module.walk([](memref::AllocOp alloc) { alloc.removeAlignmentAttr(); });
    expandFloat8(module);
    auto device = module.lookupSymbol<ModuleOp>(deviceModuleName);
    if ((device && failed(lower(device, /*isForGpu=*/true))) ||
        failed(lower(module, /*isForGpu=*/false)))
      signalPassFailure();
  }
};
} // namespace
