//===- Import.cpp - What frameworks leave beside Linalg -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Transforms/Import.h"
#include "Analysis/Limits.h"
#include "Dialect/Imported.h"
#include "Transforms/Common/Rewrites.h"
#include "Transforms/Import/Foreign/Importer.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/StringSwitch.h"

namespace mlir::mw {
#define GEN_PASS_DEF_IMPORT
#include "meshwright/Transforms/Import/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

bool mw::isForeign(Operation *op) {
  return isForeignName(op->getName().getStringRef());
}

bool mw::isForeignTerminator(Operation *op) {
  return llvm::is_contained(
      {"stablehlo.return", "sdy.return", "tm_tensor.yield"},
      op->getName().getStringRef());
}

static bool isStaticTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.hasStaticShape();
}

static LogicalResult refuseUnknown(Operation *op) {
  if (auto target = op->getAttrOfType<StringAttr>("call_target_name"))
    return refuse(op) << "it calls " << target
                      << ", which only the framework has";
  return refuse(op) << "Meshwright has nothing that computes it";
}

LogicalResult mw::checkForeignOp(Operation *op) {
  if (!llvm::all_of(op->getOperandTypes(), isStaticTensor) ||
      !llvm::all_of(op->getResultTypes(), isStaticTensor))
    return refuse(op) << "it must work on tensors of static shape";
  if (!llvm::all_of(op->getRegions(), [](Region &region) {
        return region.hasOneBlock() && !region.front().empty() &&
               isForeignTerminator(&region.front().back());
      }))
    return refuseMalformed(op);
  return success();
}

LogicalResult Importer::import(Operation *op) {
  struct Kind {
    LogicalResult (Importer::*import)(Operation *) = nullptr;
    unsigned minOperands = 0;
    unsigned minRegions = 0;
  };
  Kind kind =
      llvm::StringSwitch<Kind>(op->getName().getStringRef())
          .Case("sdy.manual_computation",
                {&Importer::importManualComputation, 0, 1})
          .Case("stablehlo.all_gather", {&Importer::importAllGather, 1})
          .Case("stablehlo.all_reduce", {&Importer::importAllReduce, 1, 1})
          .Case("stablehlo.all_to_all", {&Importer::importAllToAll, 1})
          .Case("stablehlo.case", {&Importer::importBranch, 1, 1})
          .Case("stablehlo.collective_permute", {&Importer::importPermute, 1})
          .Case("stablehlo.dot_general", {&Importer::importDotGeneral, 2})
          .Case("stablehlo.if", {&Importer::importBranch, 1, 2})
          .Case("stablehlo.optimization_barrier", {&Importer::importBarrier})
          .Case("stablehlo.partition_id", {&Importer::importPartitionId})
          .Case("stablehlo.reduce_scatter",
                {&Importer::importReduceScatter, 1, 1})
          .Case("stablehlo.scatter", {&Importer::importScatter, 3, 1})
          .Case("stablehlo.select_and_scatter",
                {&Importer::importSelectAndScatter, 3, 2})
          .Case("stablehlo.sort", {&Importer::importSort, 1, 1})
          .Case("stablehlo.while", {&Importer::importWhile, 0, 2})
          .Case("tm_tensor.attention", {&Importer::importAttention, 4})
          .Case("tm_tensor.scan", {&Importer::importScan, 3, 1})
          .Case("tm_tensor.scatter", {&Importer::importTorchScatter, 3, 1})
          .Case("tm_tensor.sort", {&Importer::importSort, 1, 1})
          .Default({});
  if (!kind.import)
    return refuseUnknown(op);
  if (failed(checkForeignOp(op)))
    return failure();
  if (op->getNumOperands() < kind.minOperands ||
      op->getNumRegions() < kind.minRegions)
    return refuseMalformed(op);
  rewriter.setInsertionPoint(op);
  return (this->*kind.import)(op);
}

/// Folds the guards with which StableHLO surrounds arithmetic on constants, so
/// that counters and device ids can be recognised.
static void foldSingleElements(RewriterBase &rewriter, ModuleOp module) {
  module.walk([&](Operation *op) {
    auto generic = dyn_cast_or_null<linalg::GenericOp>(op->getParentOp());
    if (!generic || generic.getNumLoops() != 0 ||
        !isa<arith::CmpIOp, arith::SelectOp>(op))
      return;
    SmallVector<Value, 1> folded;
    rewriter.setInsertionPoint(op);
    if (succeeded(rewriter.tryFold(op, folded)) && !folded.empty())
      rewriter.replaceOp(op, folded);
  });
}

LogicalResult Importer::run(ModuleOp module) {
  if (failed(importAnnotations(module)))
    return failure();
  // A collective finds its mesh in the manual region around it.
  inlineCalls(module);
  for (auto function : module.getOps<FunctionOpInterface>())
    if (!function.isExternal())
      dropSignedness(function);
  foldSingleElements(rewriter, module);

  // Outer ops first. Each keeps the foreign ops in its regions, or refuses.
  SmallVector<Operation *> ops;
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isForeign(op) && !isForeignTerminator(op))
      ops.push_back(op);
  });
  for (Operation *op : ops)
    if (failed(import(op)))
      return failure();
  for (auto function : module.getOps<FunctionOpInterface>())
    eraseDeadOps(function.getFunctionBody());
  return success();
}

void mw::markImported(ModuleOp module) {
  for (auto function : module.getOps<FunctionOpInterface>())
    if (!function.isExternal() && !function->hasAttr(importedAttrName))
      function->setDiscardableAttr(importedAttrName,
                                   UnitAttr::get(module.getContext()));
}

namespace {
struct ImportPass : mw::impl::ImportBase<ImportPass> {
  void runOnOperation() override {
    // Every pipeline begins here, whoever has parsed or built the module.
    if (failed(limits::checkStructure(getOperation())) ||
        failed(limits::checkInlined(getOperation())))
      return signalPassFailure();
    if (!findFrameworkMark(getOperation()))
      return markAllAnalysesPreserved();
    markImported(getOperation());
    WalkResult search = getOperation().walk([](Operation *op) {
      return isForeign(op) ? WalkResult::interrupt() : WalkResult::advance();
    });
    if (search.wasInterrupted() &&
        failed(Importer(&getContext()).run(getOperation())))
      signalPassFailure();
  }
};
} // namespace
