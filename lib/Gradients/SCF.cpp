//===- SCF.cpp - Gradients of branches and loops --------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The backward pass of a region recomputes what it needs of that region. So a
// branch saves nothing, and a loop saves only the values that it carries.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "Builders/Tensors.h"
#include "Gradients/Cotangents.h"
#include "Gradients/Models.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

static CotangentTerm *findTerm(MutableArrayRef<CotangentTerm> terms,
                               const CotangentTerm &like) {
  auto *found = llvm::find_if(
      terms, [&](const CotangentTerm &term) { return term.addsTo(like); });
  return found == terms.end() ? nullptr : found;
}

/// Hands `terms` to `sweep`, with the results of `op` as their values.
static void accumulateResults(ReverseSweep &sweep,
                              MutableArrayRef<CotangentTerm> terms,
                              Operation *op) {
  for (auto [term, result] : llvm::zip_equal(terms, op->getResults())) {
    term.value = result;
    sweep.accumulate(term);
  }
}

//===----------------------------------------------------------------------===//
// scf.if
//===----------------------------------------------------------------------===//

static void addIfDependencies(scf::IfOp op, DependencyGraph &graph) {
  for (Region &branch : op->getRegions()) {
    for (Block &block : branch) {
      graph.addBlock(block);
      for (auto [yielded, result] : llvm::zip_equal(
               block.getTerminator()->getOperands(), op.getResults()))
        graph.addEdge(yielded, result);
    }
  }
}

namespace {
struct BackwardBranch {
  Region region;
  std::unique_ptr<ReverseSweep> sweep;
  SmallVector<CotangentTerm> terms;
};
} // namespace

static LogicalResult differentiateIf(scf::IfOp op, ReverseSweep &sweep) {
  auto dys = llvm::map_to_vector(op.getResults(), [&](Value result) {
    return sweep.takeCotangent(result);
  });
  // Passing the sums so far through the branches lets them grow in place.
  SmallVector<CotangentTerm> sums;
  for (Value capture : getActiveCaptures(sweep, op))
    sums.push_back({capture, sweep.takeAccumulator(capture)});

  std::array<BackwardBranch, 2> branches;
  SmallVector<CotangentTerm> results;
  for (auto [forward, branch] : llvm::zip_equal(op->getRegions(), branches)) {
    OpBuilder builder(op.getContext());
    builder.createBlock(&branch.region);
    branch.sweep = sweep.enter(forward.front(), builder);
    for (const CotangentTerm &sum : sums)
      branch.sweep->accumulate(sum);
    for (auto [yielded, dy] :
         llvm::zip_equal(forward.front().getTerminator()->getOperands(), dys))
      branch.sweep->accumulate(yielded, dy);
    if (failed(branch.sweep->run()))
      return failure();
    branch.terms = branch.sweep->takeRemainingTerms();
    for (const CotangentTerm &term : branch.terms)
      if (!findTerm(results, term))
        results.push_back(term);
  }

  auto types = llvm::map_to_vector(
      results, [](const CotangentTerm &term) { return term.value.getType(); });
  auto backward =
      scf::IfOp::create(sweep.getBuilder(), op.getLoc(), types,
                        sweep.getPrimal(op.getCondition()),
                        /*addThenBlock=*/false, /*addElseBlock=*/false);
  for (auto [region, branch] :
       llvm::zip_equal(backward->getRegions(), branches)) {
    auto yielded = llvm::map_to_vector(results, [&](const CotangentTerm &like) {
      CotangentTerm *term = findTerm(branch.terms, like);
      return term ? term->value : buildZerosLike(*branch.sweep, like.primal);
    });
    scf::YieldOp::create(branch.sweep->getBuilder(), op.getLoc(), yielded);
    region.takeBody(branch.region);
  }
  accumulateResults(sweep, results, backward);
  return success();
}

//===----------------------------------------------------------------------===//
// scf.for
//===----------------------------------------------------------------------===//

static void addForDependencies(scf::ForOp op, DependencyGraph &graph) {
  graph.addBlock(*op.getBody());
  std::optional<APInt> trips = op.getStaticTripCount();
  for (auto [init, argument, yielded, result] :
       llvm::zip_equal(op.getInitArgs(), op.getRegionIterArgs(),
                       op.getYieldedValues(), op.getResults())) {
    graph.addEdge(init, argument);
    graph.addEdge(yielded, argument);
    graph.addEdge(yielded, result);
    if (!trips || trips->isZero())
      graph.addEdge(init, result);
  }
}

namespace {
/// Builds the loop that runs the trips of a `scf.for` from last to first.
class LoopReverser {
public:
  LoopReverser(scf::ForOp op, ReverseSweep &sweep, int64_t trips)
      : op(op), loc(op.getLoc()), sweep(sweep), trips(trips) {}

  LogicalResult run();

private:
  /// The value that a carried argument had at the start of every trip.
  struct Tape {
    unsigned index;
    Value storage;
  };

  Value carry(const CotangentTerm &start);
  LogicalResult buildBody();
  Value getArgumentPrimal(OpBuilder &builder, BlockArgument argument);
  void recordTapes();

  scf::ForOp op;
  Location loc;
  ReverseSweep &sweep;
  int64_t trips;

  Region body;
  /// In `body`, the number of the forward trip that it undoes.
  Value trip;
  /// What `body` carries, with the values that it starts from.
  SmallVector<CotangentTerm> carried;
  SmallVector<Tape> tapes;
  bool hasFailed = false;
};
} // namespace

Value LoopReverser::carry(const CotangentTerm &start) {
  carried.push_back(start);
  return body.addArgument(start.value.getType(), loc);
}

Value LoopReverser::getArgumentPrimal(OpBuilder &builder,
                                      BlockArgument argument) {
  if (argument == op.getInductionVar()) {
    Value number =
        getValueOrCreateCastToIndexLike(builder, loc, argument.getType(), trip);
    Value distance = builder.createOrFold<arith::MulIOp>(
        loc, number, sweep.getPrimal(op.getStep()));
    return builder.createOrFold<arith::AddIOp>(
        loc, distance, sweep.getPrimal(op.getLowerBound()));
  }

  Value init = op.getTiedLoopInit(argument)->get();
  if (op.getTiedLoopYieldedValue(argument)->get() == argument)
    return sweep.getPrimal(init);
  auto type = dyn_cast<RankedTensorType>(argument.getType());
  if (type ? !type.hasStaticShape() : !init.getType().isIntOrIndexOrFloat()) {
    op.emitOpError("carries a value of type ")
        << init.getType()
        << ", which the backward pass needs but cannot save for every trip";
    hasFailed = true;
    return init;
  }

  SmallVector<int64_t> shape = {trips};
  if (type)
    llvm::append_range(shape, type.getShape());
  Value storage = tensor::EmptyOp::create(sweep.getBuilder(), loc, shape,
                                          getElementTypeOrSelf(argument));
  tapes.push_back({op.getTiedLoopResult(argument).getResultNumber(), storage});
  return buildRowRead(builder, loc, argument.getType(), storage, trip);
}

LogicalResult LoopReverser::buildBody() {
  OpBuilder builder(op.getContext());
  Block *block = builder.createBlock(&body, {}, builder.getIndexType(), loc);
  trip = arith::SubIOp::create(
      builder, loc, buildIndex(builder, loc, trips - 1), block->getArgument(0));
  std::unique_ptr<ReverseSweep> inner = sweep.enter(
      *op.getBody(), builder, [&](OpBuilder &at, Value value) -> Value {
        auto argument = dyn_cast<BlockArgument>(value);
        if (!argument || argument.getOwner() != op.getBody())
          return nullptr;
        return getArgumentPrimal(at, argument);
      });

  SmallVector<Value> arguments;
  for (auto [init, argument, yielded, result] :
       llvm::zip_equal(op.getInitArgs(), op.getRegionIterArgs(),
                       op.getYieldedValues(), op.getResults())) {
    if (!sweep.isActive(argument) && !sweep.isActive(result))
      continue;
    arguments.push_back(argument);
    inner->accumulate(yielded,
                      carry({init, takeCotangentOrZeros(sweep, result)}));
  }
  // A comm action's input gets only pending terms, and needs no complete one.
  for (Value capture : getActiveCaptures(sweep, op)) {
    bool isSummed = llvm::any_of(capture.getUsers(), [&](Operation *user) {
      return !isa<CommActionOp>(user) && op->isProperAncestor(user);
    });
    if (isSummed)
      inner->accumulate(
          capture, carry({capture, takeAccumulatorOrZeros(sweep, capture)}));
  }
  if (failed(inner->run()))
    return failure();

  auto yielded = llvm::map_to_vector(arguments, [&](Value argument) {
    return takeCotangentOrZeros(*inner, argument);
  });
  for (const CotangentTerm &term : llvm::drop_begin(carried, arguments.size()))
    yielded.push_back(inner->takeAccumulator(term.primal));
  // Pending sums stay so until after the loop, which saves a collective a trip.
  for (CotangentTerm &term : inner->takeRemainingTerms()) {
    Value sum =
        carry({term.primal, buildZerosLike(sweep, term.primal), term.pending});
    yielded.push_back(buildSum(inner->getBuilder(), loc, sum, term.value));
  }
  scf::YieldOp::create(inner->getBuilder(), loc, yielded);
  return failure(hasFailed);
}

/// Makes the forward loop fill the tapes, and the backward loop read them.
void LoopReverser::recordTapes() {
  auto forward = cast<scf::ForOp>(sweep.getPrimalOp(op));
  IRRewriter rewriter(forward);
  auto empties = llvm::map_to_vector(tapes, [&](const Tape &tape) -> Value {
    return rewriter.clone(*tape.storage.getDefiningOp())->getResult(0);
  });
  auto record = [&](OpBuilder &builder, Location,
                    ArrayRef<BlockArgument> storages) {
    // The start of a trip comes before anything overwrites what it carries.
    builder.setInsertionPointToStart(forward.getBody());
    Value distance = builder.createOrFold<arith::SubIOp>(
        loc, forward.getInductionVar(), forward.getLowerBound());
    Value number = getValueOrCreateCastToIndexLike(
        builder, loc, builder.getIndexType(),
        builder.createOrFold<arith::DivUIOp>(loc, distance, forward.getStep()));
    SmallVector<Value> filled;
    for (auto [tape, storage] : llvm::zip_equal(tapes, storages))
      filled.push_back(buildRowWrite(
          builder, loc, forward.getRegionIterArg(tape.index), storage, number));
    return filled;
  };
  FailureOr<LoopLikeOpInterface> recording =
      forward.replaceWithAdditionalYields(
          rewriter, empties, /*replaceInitOperandUsesInLoop=*/false, record);
  // The forward loop's shardings no longer match its results in number.
  (*recording)->removeDiscardableAttr(MWDialect::shardingAttrName);
  for (auto [tape, filled] : llvm::zip_equal(
           tapes, (*recording)->getResults().take_back(tapes.size())))
    rewriter.replaceOp(tape.storage.getDefiningOp(), filled);
}

LogicalResult LoopReverser::run() {
  if (failed(buildBody()))
    return failure();
  OpBuilder &builder = sweep.getBuilder();
  auto starts = llvm::map_to_vector(
      carried, [](const CotangentTerm &term) { return term.value; });
  Value begin = buildIndex(builder, loc, 0);
  Value end = buildIndex(builder, loc, trips);
  Value step = buildIndex(builder, loc, 1);
  auto backward = scf::ForOp::create(builder, loc, begin, end, step, starts);
  backward.getRegion().takeBody(body);
  accumulateResults(sweep, carried, backward);
  if (!tapes.empty())
    recordTapes();
  return success();
}

static LogicalResult differentiateFor(scf::ForOp op, ReverseSweep &sweep) {
  std::optional<APInt> trips = op.getStaticTripCount();
  if (!trips)
    return op.emitOpError("has no gradient, as its trip count is not constant");
  if (!trips->isZero())
    return LoopReverser(op, sweep, static_cast<int64_t>(trips->getZExtValue()))
        .run();
  for (auto [init, result] : llvm::zip_equal(op.getInitArgs(), op.getResults()))
    sweep.accumulate(init, sweep.takeCotangent(result));
  return success();
}

void mw::attachSCFGradients(MLIRContext &context) {
  attachGradient<scf::IfOp, differentiateIf, addIfDependencies>(context);
  attachGradient<scf::ForOp, differentiateFor, addForDependencies>(context);
}
