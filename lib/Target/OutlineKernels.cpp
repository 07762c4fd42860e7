//===- OutlineKernels.cpp - A function for each loop nest -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// LLVM's time grows faster than the size of a function, and a model is one
// function with thousands of loop nests, few of them distinct.
//
//===----------------------------------------------------------------------===//

#include "Analysis/Trips.h"
#include "Target/Cuda/ScalarUpdates.h"
#include "Target/Kernels.h"
#include "meshwright/Target/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::mw {
#define GEN_PASS_DEF_OUTLINEKERNELS
#include "meshwright/Target/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

/// Optimising a kernel takes about as long as this many slow iterations.
constexpr double hotIterations = 4e6;
/// Stands in for an extent or a trip count that is not known.
constexpr double guessedCount = 64;

/// How many times the body of `op` runs in one call of its function. A fused
/// body counts as several.
static double estimateIterations(linalg::LinalgOp op) {
  size_t weight =
      std::max<size_t>(op.getBlock()->getOperations().size() / 2, 1);
  double count =
      getRunCount(op->getBlock(), guessedCount) * static_cast<double>(weight);
  for (int64_t extent : op.getStaticLoopRanges())
    count *= ShapedType::isDynamic(extent) ? guessedCount
                                           : static_cast<double>(extent);
  return count;
}

/// Upstream lowers any other copy to a call into its own support library.
static bool isMemcpy(memref::CopyOp copy) {
  return llvm::all_of(copy->getOperandTypes(), [](Type type) {
    auto buffer = dyn_cast<MemRefType>(type);
    return buffer && buffer.getLayout().isIdentity();
  });
}

/// Returns a detached function that does what `op` does, given `arguments`.
static OwningOpRef<func::FuncOp>
buildKernel(Operation *op, SmallVectorImpl<Value> &arguments) {
  SetVector<Value> used(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), used);
  auto isConstant = [](Value value) {
    return matchPattern(value, m_Constant());
  };
  llvm::copy_if(used, std::back_inserter(arguments), std::not_fn(isConstant));

  OpBuilder builder(op->getContext());
  auto kernel = func::FuncOp::create(
      builder, op->getLoc(), "mw_kernel",
      builder.getFunctionType(ValueRange(arguments).getTypes(), {}));
  builder.setInsertionPointToStart(kernel.addEntryBlock());
  IRMapping mapping;
  mapping.map(arguments, kernel.getArguments());
  for (Value constant : llvm::make_filter_range(used, isConstant))
    builder.clone(*constant.getDefiningOp(), mapping);
  builder.clone(*op, mapping);
  func::ReturnOp::create(builder, op->getLoc());

  kernel.setPrivate();
  // One pointer for a buffer is far less code than a descriptor. Upstream
  // refuses that for some empty buffers, whose strides it takes for dynamic.
  if (llvm::all_of(kernel.getArgumentTypes(), [](Type type) {
        auto buffer = dyn_cast<MemRefType>(type);
        return !isa<BaseMemRefType>(type) ||
               (buffer && buffer.hasStaticShape() &&
                buffer.getNumElements() > 0 && buffer.getLayout().isIdentity());
      }))
    kernel->setDiscardableAttr("llvm.bareptr", builder.getUnitAttr());
  return kernel;
}

namespace {
/// Compares kernels by what they compute.
struct KernelInfo : DenseMapInfo<func::FuncOp> {
  static unsigned getHashValue(func::FuncOp kernel) {
    llvm::hash_code hash = hash_value(kernel.getFunctionType());
    kernel.getBody().walk([&](Operation *op) {
      hash = hash_combine(hash, OperationEquivalence::computeHash(
                                    op, OperationEquivalence::ignoreHashValue,
                                    OperationEquivalence::ignoreHashValue,
                                    OperationEquivalence::IgnoreLocations));
    });
    return hash;
  }

  static bool isEqual(func::FuncOp lhs, func::FuncOp rhs) {
    auto isSentinel = [](func::FuncOp kernel) {
      return kernel == getEmptyKey() || kernel == getTombstoneKey();
    };
    if (lhs == rhs || isSentinel(lhs) || isSentinel(rhs))
      return lhs == rhs;
    // A failed check reports its location, so that is part of what it does.
    bool hasChecks =
        lhs.walk([](cf::AssertOp) { return WalkResult::interrupt(); })
            .wasInterrupted();
    return OperationEquivalence::isRegionEquivalentTo(
        &lhs.getBody(), &rhs.getBody(),
        hasChecks ? OperationEquivalence::None
                  : OperationEquivalence::IgnoreLocations);
  }
};

struct OutlineKernelsPass : mw::impl::OutlineKernelsBase<OutlineKernelsPass> {
  using Base::Base;
  void runOnOperation() override;
};
} // namespace

void OutlineKernelsPass::runOnOperation() {
  IRRewriter rewriter(&getContext());
  getOperation().walk([&](memref::CopyOp copy) {
    if (!forGpu && isMemcpy(copy))
      return;
    rewriter.setInsertionPoint(copy);
    rewriter.replaceOpWithNewOp<linalg::CopyOp>(copy, copy.getSource(),
                                                copy.getTarget());
  });

  SmallVector<Operation *> ops;
  getOperation().walk<WalkOrder::PreOrder>([&](Operation *op) {
    auto structured = dyn_cast<linalg::LinalgOp>(op);
    if (!structured &&
        !(forGpu && (op->hasAttr(kernelAttrName) || isScalarUpdate(op))))
      return WalkResult::advance();
    if (!structured || structured.hasPureBufferSemantics())
      ops.push_back(op);
    return WalkResult::skip();
  });

  // Bufferization lets a Linalg op's operands overlap only element for element.
  if (forGpu) {
    BufferViewFlowAnalysis views(getOperation());
    for (Operation *op : ops)
      if (!isa<linalg::LinalgOp>(op) && !op->hasAttr(kernelAttrName) &&
          writesThroughAlias(op, views))
        op->setDiscardableAttr(inOrderAttrName, rewriter.getUnitAttr());
  }

  SymbolTable symbols(getOperation());
  DenseMap<func::FuncOp, double, KernelInfo> iterations;
  for (Operation *op : ops) {
    SmallVector<Value> arguments;
    OwningOpRef<func::FuncOp> candidate = buildKernel(op, arguments);
    auto [entry, isNew] = iterations.try_emplace(*candidate, 0);
    if (isNew)
      symbols.insert(candidate.release());
    if (forGpu)
      entry->first->setDiscardableAttr(kernelAttrName, rewriter.getUnitAttr());
    else
      entry->second += estimateIterations(cast<linalg::LinalgOp>(op)) *
                       static_cast<double>(numDevices);
    rewriter.setInsertionPoint(op);
    rewriter.replaceOpWithNewOp<func::CallOp>(op, entry->first, arguments);
  }

  for (auto [kernel, count] : iterations)
    if (count >= hotIterations)
      kernel->setDiscardableAttr(hotAttrName,
                                 rewriter.getStrArrayAttr({"hot"}));
}
