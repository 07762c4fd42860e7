//===- ImportStableHlo.cpp - The mw-import-stablehlo pass -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Limits.h"
#include "Rules/StableHlo/Wrapping.h"
#include "Transforms/Common/Rewrites.h"
#include "Transforms/Import/Foreign/Importer.h"
#include "Transforms/Import/StableHlo/Normalize.h"
#include "meshwright/Transforms/Import.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::mw {
#define GEN_PASS_DEF_IMPORTSTABLEHLO
#include "meshwright/Transforms/Import/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

/// Whether `op` steers or connects devices, and so needs an op of ours.
static bool isStructural(Operation *op) {
  return op->getName().getStringRef().starts_with("sdy.") ||
         llvm::any_of(ArrayRef{"all_gather", "all_reduce", "all_to_all", "case",
                               "collective_broadcast", "collective_permute",
                               "if", "optimization_barrier", "partition_id",
                               "reduce_scatter", "replica_id", "while"},
                      [&](StringRef name) { return hlo::is(op, name); });
}

/// The foreign ops on whole tensors, outer ones first. It leaves out the
/// regions that compute on single elements.
static SmallVector<Operation *> collectForeignOps(ModuleOp module) {
  SmallVector<Operation *> ops;
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!isForeign(op) || isForeignTerminator(op))
      return WalkResult::advance();
    ops.push_back(op);
    bool holdsProgram = isStructural(op) && !hlo::is(op, "all_reduce") &&
                        !hlo::is(op, "reduce_scatter");
    return holdsProgram ? WalkResult::advance() : WalkResult::skip();
  });
  return ops;
}

/// Dropping such an annotation would give another plan than was asked for.
static LogicalResult checkIsNotGspmd(Operation *op) {
  constexpr StringLiteral name = "mhlo.sharding";
  bool isAnnotated = op->hasAttr(name);
  if (auto function = dyn_cast<FunctionOpInterface>(op)) {
    for (unsigned index : llvm::seq(function.getNumArguments()))
      isAnnotated |= !!function.getArgAttr(index, name);
    for (unsigned index : llvm::seq(function.getNumResults()))
      isAnnotated |= !!function.getResultAttr(index, name);
  }
  if (!isAnnotated)
    return success();
  return refuse(op) << "it has GSPMD's '" << name
                    << "'; use Shardy's annotations, on a module that is not "
                       "partitioned yet";
}

static LogicalResult checkOp(Operation *op) {
  if (hlo::is(op, "rng"))
    return refuse(op) << "devices could disagree on its hidden state; use "
                         "'stablehlo.rng_bit_generator'";
  if (llvm::any_of(op->getOperandTypes(), [](Type type) {
        return type.getDialect().getNamespace() == "stablehlo" ||
               isa<OpaqueType>(type);
      }))
    return refuse(op) << "it takes a token, and ordered effects are not "
                         "supported";
  return checkForeignOp(op);
}

/// Upstream's op for `op`, where later passes know more of that: a constant's
/// value, and that a sum can be added up before it is sent.
static Value buildUpstreamOp(OpBuilder &builder, Operation *op) {
  if (op->getNumResults() != 1)
    return nullptr;
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  if (hlo::is(op, "add") && type.getElementType().isFloat() &&
      op->getOperandTypes() == TypeRange(ArrayRef<Type>{type, type}) &&
      op->getAttrs().empty())
    return arith::AddFOp::create(builder, op->getLoc(), op->getOperand(0),
                                 op->getOperand(1));
  if (!type.getElementType().isSignlessIntOrFloat())
    return nullptr;
  auto value = hlo::is(op, "constant")
                   ? op->getAttrOfType<ElementsAttr>("value")
                   : nullptr;
  if (auto splat = dyn_cast_or_null<TypedAttr>(hlo::getSplat(op->getResult(0)));
      splat && splat.getType() == type.getElementType())
    value = DenseElementsAttr::get(type, splat);
  if (!value || value.getType() != type)
    return nullptr;
  return arith::ConstantOp::create(builder, op->getLoc(), value);
}

static void dropEmptyPieces(Operation *concatenation) {
  auto pieces =
      llvm::filter_to_vector(concatenation->getOperands(),
                             [](Value piece) { return !hlo::isEmpty(piece); });
  if (!pieces.empty())
    concatenation->setOperands(pieces);
}

/// Whether `op` makes a tensor out of less, at no cost. Each user can then have
/// its own in the layout that it needs.
static bool isExpansion(Operation *op) {
  if (hlo::is(op, "constant"))
    return isa_and_nonnull<SplatElementsAttr>(op->getAttr("value"));
  return hlo::is(op, "iota") || hlo::is(op, "broadcast_in_dim");
}

/// The operands of `op` must still be foreign, for their constants to be seen.
static LogicalResult replaceComputation(IRRewriter &rewriter, Operation *op) {
  rewriter.setInsertionPoint(op);
  if (op->hasAttr(MWDialect::shardingAttrName))
    detachAnnotations(rewriter, op);
  if (Value upstream = buildUpstreamOp(rewriter, op)) {
    rewriter.replaceOp(op, upstream);
    return success();
  }
  if (hlo::is(op, "concatenate"))
    dropEmptyPieces(op);
  if (failed(isolateRegions(op)))
    return failure();
  FailureOr<OpaqueOp> opaque = hlo::wrap(rewriter, op);
  if (failed(opaque))
    return failure();
  if (isExpansion(op) && op->getNumResults() == 1)
    while (op->getResult(0).hasNUsesOrMore(2))
      op->use_begin()->set(rewriter.clone(**opaque)->getResult(0));
  rewriter.replaceOp(op, *opaque);
  return success();
}

static LogicalResult importStableHlo(ModuleOp module) {
  if (failed(limits::checkStructure(module)) ||
      module
          .walk([](Operation *op) -> WalkResult { return checkIsNotGspmd(op); })
          .wasInterrupted() ||
      failed(importAnnotations(module, /*keepsOthers=*/true)) ||
      failed(flattenStableHlo(module)))
    return failure();
  markImported(module);

  SmallVector<Operation *> ops = collectForeignOps(module);
  if (!llvm::all_of(ops, [](Operation *op) { return succeeded(checkOp(op)); }))
    return failure();
  // If the search is yet to choose the mesh, a node's devices are a guess.
  int64_t numDevices = 8;
  for (MeshOp mesh : module.getOps<MeshOp>())
    numDevices = mesh.getMesh().getNumDevices();
  for (Operation *op : ops)
    if (hlo::is(op, "reduce"))
      reduceInTwoRounds(op, numDevices);
  Importer importer(module.getContext());
  for (Operation *op : llvm::filter_to_vector(ops, isStructural))
    if (failed(importer.import(op)))
      return failure();

  IRRewriter rewriter(module.getContext());
  ops = collectForeignOps(module);
  for (Operation *op : llvm::reverse(ops))
    if (failed(replaceComputation(rewriter, op)))
      return failure();
  for (auto function : module.getOps<FunctionOpInterface>()) {
    eraseDeadOps(function.getFunctionBody());
    tieDonations(function);
  }
  return success();
}

namespace {
struct ImportStableHloPass
    : mw::impl::ImportStableHloBase<ImportStableHloPass> {
  void runOnOperation() override {
    if (failed(importStableHlo(getOperation())))
      signalPassFailure();
  }
};
} // namespace
