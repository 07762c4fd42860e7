//===- SplitReductions.cpp - Reductions over many threads -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each output gets `n` lanes, and lane `i` combines the terms `i`, `i + n` and
// so on. The lanes' results are a shorter reduction, which is split in turn.
// The order depends on the extents alone, so runs repeat exactly.
//
//===----------------------------------------------------------------------===//

#include "Builders/StructuredOps.h"
#include "Dialect/Combiners.h"
#include "Target/Cuda/KernelBuilder.h"
#include "Target/Iterations.h"
#include "meshwright/Target/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::mw {
#define GEN_PASS_DEF_SPLITREDUCTIONS
#include "meshwright/Target/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;
using Values = KernelBuilder::Values;

constexpr int64_t termsPerLane = 128;
/// Up to here, one thread takes less time than a further launch.
constexpr int64_t maxUnsplitTerms = 256;
/// Lanes come in whole warps, so that each warp reads neighbouring terms.
constexpr int64_t warpSize = 32;
/// Enough for 2^29 terms, where only the run knows their number.
constexpr int numDynamicRounds = 3;

namespace {
class ReductionSplitter {
public:
  explicit ReductionSplitter(linalg::LinalgOp op);

  void lower();

private:
  /// Takes the term with a number into the running values of one output.
  using TermFn =
      function_ref<Values(ValueRange output, Value term, ValueRange running)>;

  Values getPosition(ValueRange output, Value term = {});
  /// Combines the terms into new buffers, which have an element for each lane.
  Values buildLanes(Value numTerms, Value numLanes, TermFn addTerm);
  Values getLaneIndices(ValueRange output, Value lane) const;
  void buildOutputs(Value numTerms, TermFn addTerm);

  linalg::LinalgOp op;
  KernelBuilder builder;
  std::optional<SmallVector<Combiner>> combiners;
  /// The loops that the outputs have, the others, and the extents of both.
  SmallVector<unsigned> outputLoops, termLoops;
  Values outputExtents, termExtents;
  /// Whether neighbours in memory belong to one output.
  bool areLanesInnermost;
  /// What the first output holds before the op, if no fill writes it any more.
  Value start;
};

struct SplitReductionsPass
    : mw::impl::SplitReductionsBase<SplitReductionsPass> {
  void runOnOperation() override {
    getOperation().walk([](linalg::LinalgOp op) {
      if (op.getNumReductionLoops() > 0 && hasPlainOutputs(op) &&
          !op->getParentOfType<linalg::LinalgOp>())
        ReductionSplitter(op).lower();
    });
  }
};
} // namespace

ReductionSplitter::ReductionSplitter(linalg::LinalgOp op)
    : op(op), builder(op.getLoc(), op), combiners(getCombiners(op)) {
  if (linalg::FillOp fill = findStartFill(*op.getDpsInitOperand(0))) {
    start = fill.value();
    fill.erase();
  }
  AffineMap outputMap = op.getIndexingMapsArray().back();
  SmallVector<unsigned> order = getMemoryOrder(op);
  areLanesInnermost = !outputMap.isFunctionOfDim(order.back());
  for (unsigned loop : order)
    (outputMap.isFunctionOfDim(loop) ? outputLoops : termLoops).push_back(loop);
  if (!combiners)
    llvm::sort(termLoops);
  Values extents = buildExtents(builder, op);
  for (unsigned loop : outputLoops)
    outputExtents.push_back(extents[loop]);
  for (unsigned loop : termLoops)
    termExtents.push_back(extents[loop]);
}

Values ReductionSplitter::getPosition(ValueRange output, Value term) {
  Values position(op.getNumLoops(), builder.index(0));
  for (auto [loop, index] : llvm::zip_equal(outputLoops, output))
    position[loop] = index;
  if (term)
    for (auto [loop, index] :
         llvm::zip_equal(termLoops, builder.delinearize(term, termExtents)))
      position[loop] = index;
  return position;
}

Values ReductionSplitter::getLaneIndices(ValueRange output, Value lane) const {
  Values indices = output;
  indices.insert(areLanesInnermost ? indices.end() : indices.begin(), lane);
  return indices;
}

Values ReductionSplitter::buildLanes(Value numTerms, Value numLanes,
                                     TermFn addTerm) {
  Values extents = getLaneIndices(outputExtents, numLanes);
  Values buffers = llvm::map_to_vector(op.getDpsInits(), [&](Value init) {
    return builder.allocate(extents, getElementTypeOrSelf(init));
  });
  builder.launch(extents, [&](ValueRange thread) {
    Value lane = areLanesInnermost ? thread.back() : thread.front();
    ValueRange output =
        areLanesInnermost ? thread.drop_back() : thread.drop_front();
    Values running;
    for (auto [combiner, buffer] : llvm::zip_equal(*combiners, buffers))
      running.push_back(buildNeutralElement(builder, op.getLoc(), combiner,
                                            getElementTypeOrSelf(buffer)));
    running = builder.loop(
        lane, numTerms, numLanes, running,
        [&](Value term, ValueRange old) { return addTerm(output, term, old); });
    for (auto [element, buffer] : llvm::zip_equal(running, buffers))
      builder.store(element, buffer, thread);
  });
  return buffers;
}

void ReductionSplitter::buildOutputs(Value numTerms, TermFn addTerm) {
  builder.launch(outputExtents, [&](ValueRange output) {
    Values position = getPosition(output), running;
    for (OpOperand &init : op.getDpsInitsMutable())
      running.push_back(
          start && running.empty()
              ? start
              : builder.load(init.get(),
                             buildIndices(builder, init, position)));
    running =
        builder.loop(0, numTerms, 1, running, [&](Value term, ValueRange old) {
          return addTerm(output, term, old);
        });
    for (auto [element, init] :
         llvm::zip_equal(running, op.getDpsInitsMutable()))
      builder.store(element, init.get(), buildIndices(builder, init, position));
  });
}

void ReductionSplitter::lower() {
  // What the last round has left, or nothing before the first.
  Values lanes;
  auto addTerm = [&](ValueRange output, Value term, ValueRange old) {
    Values running = old;
    if (lanes.empty())
      return buildIteration(builder, op, getPosition(output, term), running);
    for (auto [value, combiner, buffer] :
         llvm::zip_equal(running, *combiners, lanes))
      value = buildCombine(builder, op.getLoc(), combiner, value,
                           builder.load(buffer, getLaneIndices(output, term)));
    return running;
  };
  auto replaceLanes = [&](const Values &next) {
    for (Value buffer : std::exchange(lanes, next))
      memref::DeallocOp::create(builder, buffer);
  };

  Value numTerms = builder.product(termExtents);
  for (int round = 0; combiners; ++round) {
    std::optional<int64_t> known = getConstantIntValue(numTerms);
    if (known ? *known <= maxUnsplitTerms : round == numDynamicRounds)
      break;
    Value numLanes = builder.ceilDiv(numTerms, termsPerLane);
    if (areLanesInnermost && (known || round == 0))
      numLanes = builder.mul(builder.ceilDiv(numLanes, warpSize), warpSize);
    replaceLanes(buildLanes(numTerms, numLanes, addTerm));
    numTerms = numLanes;
  }
  buildOutputs(numTerms, addTerm);
  replaceLanes({});
  op->erase();
}
