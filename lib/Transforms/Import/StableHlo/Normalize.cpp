//===- Normalize.cpp - StableHLO that splits well -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Import/StableHlo/Normalize.h"
#include "Analysis/Limits.h"
#include "Builders/StableHlo.h"
#include "Builders/Tensors.h"
#include "Dialect/Ties.h"
#include "Transforms/Common/Rewrites.h"
#include "Transforms/Common/Signature.h"
#include "Transforms/Import/Foreign/Importer.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

#include <numeric>

using namespace mlir;
using namespace mlir::mw;

/// JAX's `custom_partitioning` asks XLA's partitioner to call back into Python.
/// That never runs, so such a call is like a composite.
static bool isCustomPartitioning(Operation *op) {
  auto target = op->getAttrOfType<StringAttr>("call_target_name");
  return target && target == "CustomSPMDPartitioning";
}

static LogicalResult callDecomposition(IRRewriter &rewriter, Operation *op,
                                       SymbolTable &symbols) {
  auto name = op->getAttrOfType<FlatSymbolRefAttr>("decomposition");
  if (auto called = op->getAttrOfType<ArrayAttr>("called_computations");
      called && called.size() == 1)
    name = dyn_cast<FlatSymbolRefAttr>(called[0]);
  auto callee = name ? symbols.lookup<func::FuncOp>(name.getAttr()) : nullptr;
  if (!callee ||
      op->getOperandTypes() != TypeRange(callee.getArgumentTypes()) ||
      op->getResultTypes() != TypeRange(callee.getResultTypes()))
    return refuseMalformed(op);
  rewriter.replaceOpWithNewOp<func::CallOp>(op, callee, op->getOperands());
  return success();
}

static LogicalResult inlineNamedComputation(IRRewriter &rewriter,
                                            Operation *op) {
  if (failed(checkForeignOp(op)))
    return failure();
  Block *body = op->getNumRegions() == 1 ? &op->getRegion(0).front() : nullptr;
  if (!body || body->getArgumentTypes() != op->getOperandTypes() ||
      body->back().getOperandTypes() != op->getResultTypes())
    return refuseMalformed(op);
  Operation *terminator = &body->back();
  rewriter.inlineBlockBefore(body, op, op->getOperands());
  rewriter.replaceOp(op, terminator->getOperands());
  rewriter.eraseOp(terminator);
  return success();
}

static void foldTupleElement(IRRewriter &rewriter, Operation *op) {
  SmallVector<int64_t> index = getIntegers(op, "index");
  Operation *tuple =
      op->getNumOperands() == 1 ? op->getOperand(0).getDefiningOp() : nullptr;
  if (!hlo::is(tuple, "tuple") || index.size() != 1 ||
      !areDimensions(index, tuple->getNumOperands()))
    return;
  Value element = tuple->getOperand(index.front());
  if (op->getResultTypes() != TypeRange(element))
    return;
  rewriter.replaceOp(op, element);
  if (tuple->use_empty())
    rewriter.eraseOp(tuple);
}

LogicalResult mw::flattenStableHlo(ModuleOp module) {
  IRRewriter rewriter(module.getContext());
  SymbolTable symbols(module);
  WalkResult result = module.walk([&](Operation *op) -> WalkResult {
    rewriter.setInsertionPoint(op);
    if (hlo::is(op, "composite") || isCustomPartitioning(op))
      return callDecomposition(rewriter, op, symbols);
    if (op->getName().getStringRef() == "sdy.named_computation")
      return inlineNamedComputation(rewriter, op);
    return success();
  });
  if (result.wasInterrupted() || failed(limits::checkInlined(module)))
    return failure();
  inlineCalls(module);
  module.walk([&](Operation *op) {
    if (hlo::is(op, "get_tuple_element"))
      foldTupleElement(rewriter, op);
  });
  return success();
}

/// Such a region may meet its start value any number of times.
static bool onlyChooses(Region &region) {
  return llvm::all_of(region.getOps(), [](Operation &op) {
    return llvm::any_of(ArrayRef{"and", "compare", "or", "return", "select"},
                        [&](StringRef name) { return hlo::is(&op, name); });
  });
}

void mw::reduceInTwoRounds(Operation *op, int64_t numDevices) {
  unsigned count = op->getNumResults();
  if (count < 2 || op->getNumOperands() != 2 * count ||
      op->getNumRegions() != 1 || !onlyChooses(op->getRegion(0)))
    return;
  auto inputs = op->getOpOperands().take_front(count);
  std::optional<unsigned> dim = getDimension(op, "dimensions", inputs[0].get());
  hlo::Ints shape(hlo::getShape(inputs[0].get()));
  if (!dim || !llvm::all_of(inputs, [&](OpOperand &input) {
        return hlo::getShape(input.get()) == ArrayRef(shape);
      }))
    return;
  int64_t numParts = std::gcd(shape[*dim], numDevices);
  if (numParts == 1 || shape[*dim] < 4 * numParts)
    return;
  hlo::Ints parted = shape;
  parted[*dim] /= numParts;
  parted.insert(parted.begin() + *dim, numParts);
  shape[*dim] = numParts;

  hlo::Builder builder(op->getLoc());
  builder.setInsertionPoint(op);
  Operation *first = builder.clone(*op);
  first->setAttr("dimensions", builder.getDenseI64ArrayAttr(*dim + 1));
  builder.setInsertionPoint(first);
  for (auto [input, winners] : llvm::zip_equal(inputs, first->getResults())) {
    first->setOperand(input.getOperandNumber(),
                      builder.reshape(input.get(), parted));
    winners.setType(getTensorType(winners).clone(shape));
    input.set(winners);
  }
}

LogicalResult mw::isolateRegions(Operation *op) {
  for (Region &region : op->getRegions()) {
    SetVector<Value> captured;
    getUsedValuesDefinedAbove(region, captured);
    auto builder = OpBuilder::atBlockBegin(&region.front());
    for (Value value : captured) {
      if (!hlo::is(value.getDefiningOp(), "constant"))
        return refuse(op) << "its region may take only constants from above";
      replaceAllUsesInRegionWith(
          value, builder.clone(*value.getDefiningOp())->getResult(0), region);
    }
  }
  return success();
}

void mw::tieDonations(FunctionOpInterface function) {
  Boundary arguments = Boundary::getArguments(function);
  Boundary results = Boundary::getResults(function);
  Builder builder(function.getContext());
  llvm::SmallBitVector isTaken(results.types.size());
  auto tie = [&](size_t argument, size_t result) {
    if (result >= isTaken.size() || isTaken[result] ||
        results.types[result] != arguments.types[argument])
      return false;
    isTaken.set(result);
    NamedAttrList attrs(results.attrs[result]);
    if (!attrs.get(MWDialect::shardingAttrName) && !attrs.get(likeAttrName))
      attrs.set(likeAttrName,
                builder.getI64IntegerAttr(static_cast<int64_t>(argument)));
    results.attrs[result] = attrs.getDictionary(builder.getContext());
    return true;
  };
  for (auto [argument, attrs] : llvm::enumerate(arguments.attrs))
    if (auto result = attrs.getAs<IntegerAttr>("tf.aliasing_output"))
      tie(argument, result.getValue().getLimitedValue());
  for (auto [argument, attrs] : llvm::enumerate(arguments.attrs))
    if (attrs.get("jax.buffer_donor") == builder.getBoolAttr(true))
      for (size_t result : llvm::seq(results.types.size()))
        if (tie(argument, result))
          break;
  if (isTaken.any())
    setSignature(function, arguments, results);
}
