//===- ControlFlow.cpp - StableHLO's loops and branches -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/StableHlo.h"
#include "Builders/Tensors.h"
#include "Transforms/Import/Foreign/Importer.h"
#include "meshwright/Dialect/Ops.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

static bool isIntegerScalar(Value tensor) {
  auto type = dyn_cast<RankedTensorType>(tensor.getType());
  return type && type.getRank() == 0 && type.getElementType().isInteger();
}

namespace {
/// A carried value that counts the trips of a loop.
struct Counter {
  unsigned index;
  int64_t begin, end;
};
} // namespace

static std::optional<Counter> matchCounter(Operation *loop) {
  Block &condition = loop->getRegion(0).front();
  Block &body = loop->getRegion(1).front();
  std::optional<ScalarStep> test =
      matchScalarStep(condition.back().getOperand(0));
  auto counter = test ? dyn_cast<BlockArgument>(test->input) : nullptr;
  if (!counter || test->kind != ScalarStep::Kind::Less ||
      counter.getOwner() != &condition ||
      !llvm::all_of(getComputingOps(condition), [](Operation &op) {
        return isPure(&op) || hlo::is(&op, "constant") ||
               hlo::is(&op, "compare");
      }))
    return std::nullopt;

  unsigned index = counter.getArgNumber();
  std::optional<int64_t> begin = getSplatInteger(loop->getOperand(index));
  std::optional<ScalarStep> step =
      matchScalarStep(body.back().getOperand(index));
  if (!begin || !step || step->kind != ScalarStep::Kind::Sum ||
      step->constant != 1 || step->input != body.getArgument(index))
    return std::nullopt;
  return Counter{index, *begin, std::max(*begin, test->constant)};
}

static SmallVector<Value> select(ValueRange values,
                                 ArrayRef<unsigned> indices) {
  return llvm::map_to_vector(indices,
                             [&](unsigned index) { return values[index]; });
}

/// Moves the ops of `region` to the end of `target`, where `carried` of its
/// arguments become `values` and the others `fixed`. Returns what it yields.
static SmallVector<Value> moveBody(RewriterBase &rewriter, Region &region,
                                   Block *target, SmallVector<Value> fixed = {},
                                   ArrayRef<unsigned> carried = {},
                                   ValueRange values = {}) {
  for (auto [index, value] : llvm::zip_equal(carried, values))
    fixed[index] = value;
  Operation *terminator = &region.front().back();
  rewriter.mergeBlocks(&region.front(), target, fixed);
  SmallVector<Value> yielded(terminator->getOperands());
  rewriter.eraseOp(terminator);
  rewriter.setInsertionPointToEnd(target);
  return yielded;
}

static ValueRange buildFor(RewriterBase &rewriter, Operation *op,
                           const Counter &counter, ArrayRef<unsigned> carried) {
  Location loc = op->getLoc();
  SmallVector<Value> fixed(op->getOperands());
  auto loop = scf::ForOp::create(
      rewriter, loc, buildIndex(rewriter, loc, counter.begin),
      buildIndex(rewriter, loc, counter.end), buildIndex(rewriter, loc, 1),
      select(fixed, carried), [](OpBuilder &, Location, Value, ValueRange) {});
  rewriter.setInsertionPointToStart(loop.getBody());
  fixed[counter.index] = buildIndexTensor(rewriter, loc, loop.getInductionVar(),
                                          fixed[counter.index].getType());
  SmallVector<Value> next = moveBody(rewriter, op->getRegion(1), loop.getBody(),
                                     fixed, carried, loop.getRegionIterArgs());
  scf::YieldOp::create(rewriter, loc, select(next, carried));
  return loop.getResults();
}

static ValueRange buildWhile(RewriterBase &rewriter, Operation *op,
                             ArrayRef<unsigned> carried) {
  Location loc = op->getLoc();
  SmallVector<Value> fixed(op->getOperands()), inits = select(fixed, carried);
  auto loop = scf::WhileOp::create(rewriter, loc, ValueRange(inits).getTypes(),
                                   inits, nullptr, nullptr);
  Value goesOn = moveBody(rewriter, op->getRegion(0), loop.getBeforeBody(),
                          fixed, carried, loop.getBeforeArguments())
                     .front();
  scf::ConditionOp::create(
      rewriter, loc,
      tensor::ExtractOp::create(rewriter, loc, goesOn, ValueRange()),
      loop.getBeforeArguments());
  SmallVector<Value> next =
      moveBody(rewriter, op->getRegion(1), loop.getAfterBody(), fixed, carried,
               loop.getAfterArguments());
  scf::YieldOp::create(rewriter, loc, select(next, carried));
  return loop.getResults();
}

LogicalResult Importer::importWhile(Operation *op) {
  Block &condition = op->getRegion(0).front(), &body = op->getRegion(1).front();
  TypeRange types = op->getOperandTypes();
  if (op->getResultTypes() != types || condition.getArgumentTypes() != types ||
      body.getArgumentTypes() != types ||
      body.back().getOperandTypes() != types ||
      condition.back().getNumOperands() != 1 ||
      !isIntegerScalar(condition.back().getOperand(0)))
    return refuseMalformed(op);

  // What a loop only passes on, such as a scan's weights, is taken from above.
  std::optional<Counter> counter = matchCounter(op);
  SmallVector<unsigned> carried;
  for (unsigned index = 0; index < types.size(); ++index)
    if (body.back().getOperand(index) != body.getArgument(index) &&
        !(counter && counter->index == index))
      carried.push_back(index);

  SmallVector<Value> results(op->getOperands());
  if (counter)
    results[counter->index] =
        buildIndexTensor(rewriter, op->getLoc(),
                         buildIndex(rewriter, op->getLoc(), counter->end),
                         types[counter->index]);
  ValueRange last = counter ? buildFor(rewriter, op, *counter, carried)
                            : buildWhile(rewriter, op, carried);
  for (auto [index, value] : llvm::zip_equal(carried, last))
    results[index] = value;
  rewriter.replaceOp(op, results);
  return success();
}

/// An index out of range takes the last branch, and `if` is the case of true.
LogicalResult Importer::importBranch(Operation *op) {
  if (!isIntegerScalar(op->getOperand(0)) ||
      !llvm::all_of(op->getRegions(),
                    [](Region &region) { return region.args_empty(); }))
    return refuseMalformed(op);
  Location loc = op->getLoc();
  Value index = arith::IndexCastUIOp::create(
      rewriter, loc, rewriter.getIndexType(),
      tensor::ExtractOp::create(rewriter, loc, op->getOperand(0),
                                ValueRange()));
  auto cases = llvm::to_vector(llvm::seq<int64_t>(op->getNumRegions() - 1));
  if (op->getName().stripDialect() == "if")
    cases.front() = 1;
  auto branch = scf::IndexSwitchOp::create(rewriter, loc, op->getResultTypes(),
                                           index, cases, cases.size());
  for (auto [number, source] : llvm::enumerate(op->getRegions())) {
    Region &target = number < cases.size() ? branch.getCaseRegions()[number]
                                           : branch.getDefaultRegion();
    scf::YieldOp::create(rewriter, loc,
                         moveBody(rewriter, source, &target.emplaceBlock()));
  }
  rewriter.replaceOp(op, branch);
  return success();
}

LogicalResult Importer::importBarrier(Operation *op) {
  if (!llvm::equal(op->getOperandTypes(), op->getResultTypes()))
    return refuseMalformed(op);
  if (op->getNumOperands() == 0)
    rewriter.eraseOp(op);
  else
    rewriter.replaceOpWithNewOp<BarrierOp>(op, op->getResultTypes(),
                                           op->getOperands());
  return success();
}
