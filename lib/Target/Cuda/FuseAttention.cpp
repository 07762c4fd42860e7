//===- FuseAttention.cpp - Attention as calls of GPU kernels --------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/Buffers.h"
#include "Target/Cuda/AttentionKernels.h"
#include "meshwright/Target/Passes.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::mw {
#define GEN_PASS_DEF_FUSEATTENTION
#include "meshwright/Target/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

namespace {
class AttentionFuser {
public:
  explicit AttentionFuser(ModuleOp module) : runtime(module) {}

  /// Puts a call before `op`, and gives its uses to that.
  void replace(AttentionOpInterface op);
  LogicalResult getStatus() const { return runtime.getStatus(); }

private:
  func::FuncOp getFunction(AttentionOpInterface op, ArrayRef<Indexed> buffers,
                           TypeRange argumentTypes);

  RuntimeCalls runtime;
  /// A model's layers share their kernels.
  SmallVector<std::pair<Operation *, func::FuncOp>> functions;
};

struct FuseAttentionPass : mw::impl::FuseAttentionBase<FuseAttentionPass> {
  void runOnOperation() override {
    SmallVector<AttentionOpInterface> ops;
    getOperation().walk([&](AttentionOpInterface op) {
      if (matchAttentionKernels(op))
        ops.push_back(op);
    });
    AttentionFuser fuser(getOperation());
    for (AttentionOpInterface op : ops)
      fuser.replace(op);
    for (AttentionOpInterface op : ops)
      op->erase();
    if (failed(fuser.getStatus()))
      signalPassFailure();
  }
};
} // namespace

static bool computeAlike(Operation *lhs, Operation *rhs) {
  return lhs->getName() == rhs->getName() &&
         lhs->getPropertiesAsAttribute() == rhs->getPropertiesAsAttribute() &&
         llvm::equal(lhs->getOperandTypes(), rhs->getOperandTypes()) &&
         llvm::equal(lhs->getResultTypes(), rhs->getResultTypes()) &&
         llvm::equal(lhs->getRegions(), rhs->getRegions(),
                     [](Region &first, Region &second) {
                       return OperationEquivalence::isRegionEquivalentTo(
                           &first, &second,
                           OperationEquivalence::IgnoreLocations);
                     });
}

/// `loops` with the features innermost. If that needs a copy, the rest follow
/// the queries, which mostly undoes a neighbouring transposition.
static Loops getKernelOrder(AttentionOpInterface op, Loops loops) {
  AttentionLoops kinds = *matchAttentionKernels(op);
  auto isFeature = [&](unsigned loop) {
    return loop == kinds.depth || loop == kinds.width;
  };
  if (llvm::none_of(loops, isFeature) || isFeature(loops.back()))
    return loops;
  Indexed queries{nullptr, getLoops(op.getOperandMaps().front())};
  std::ranges::sort(loops, {}, [&](unsigned loop) {
    return std::tuple(isFeature(loop),
                      queries.getDim(loop == KeyLoop ? QueryLoop + 0U : loop),
                      loop);
  });
  return loops;
}

func::FuncOp AttentionFuser::getFunction(AttentionOpInterface op,
                                         ArrayRef<Indexed> buffers,
                                         TypeRange argumentTypes) {
  for (auto [other, function] : functions)
    if (computeAlike(op, other))
      return function;

  KernelBuilder builder(op.getLoc(), op.getContext());
  auto function = func::FuncOp::create(
      builder, "mw_attention", builder.getFunctionType(argumentTypes, {}));
  function.setPrivate();
  runtime.insert(function);
  functions.emplace_back(op, function);
  builder.setInsertionPointToStart(function.addEntryBlock());
  SmallVector<Indexed> arguments(buffers);
  for (auto [buffer, argument] : llvm::zip(arguments, function.getArguments()))
    buffer.tensor = argument;
  buildAttentionKernels(
      builder, runtime, op, ArrayRef(arguments).drop_back(op->getNumResults()),
      ArrayRef(arguments).take_back(op->getNumResults()),
      op.getStep() ? function.getArguments().back() : Value());
  func::ReturnOp::create(builder);
  return function;
}

void AttentionFuser::replace(AttentionOpInterface op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  EinsumBuilder einsum(builder);
  auto getShape = [](const Indexed &tensor, const Loops &loops) {
    return llvm::map_to_vector(
        loops, [&](unsigned loop) { return tensor.getExtent(loop); });
  };

  SmallVector<Indexed> buffers;
  for (auto [number, map] : llvm::enumerate(op.getOperandMaps())) {
    Indexed operand{op->getOperand(number), getLoops(map)};
    Loops order = getKernelOrder(op, operand.loops);
    operand = einsum.copy(operand, order, getShape(operand, order));
    buffers.push_back({buildBufferOf(builder, op.getLoc(), operand.tensor,
                                     /*isReadOnly=*/true),
                       order});
  }
  SmallVector<Indexed> results;
  for (auto [value, map] :
       llvm::zip_equal(op->getResults(), op.getResultMaps())) {
    Indexed &result = results.emplace_back(Indexed{value, getLoops(map)});
    Loops order = getKernelOrder(op, result.loops);
    buffers.push_back({memref::AllocOp::create(
                           builder, MemRefType::get(getShape(result, order),
                                                    result.getElementType())),
                       order});
  }

  SmallVector<Value> arguments = llvm::map_to_vector(
      buffers, [](const Indexed &buffer) { return buffer.tensor; });
  if (op.getStep())
    arguments.push_back(op.getStep());
  func::CallOp::create(
      builder, getFunction(op, buffers, ValueRange(arguments).getTypes()),
      arguments);
  for (auto [result, buffer] :
       llvm::zip_equal(results, ArrayRef(buffers).take_back(results.size()))) {
    Indexed made{buildTensorOf(builder, op.getLoc(), buffer.tensor),
                 buffer.loops};
    result.tensor.replaceAllUsesWith(
        einsum.copy(made, result.loops, result.getShape()).tensor);
  }
}
