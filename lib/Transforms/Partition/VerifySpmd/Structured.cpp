//===- Structured.cpp - Linalg ops ----------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The body is visited like any other code, once for all iterations. A result
// that it reduces over a split loop is where partial results begin.
//
//===----------------------------------------------------------------------===//

#include "Builders/StructuredOps.h"
#include "Transforms/Partition/VerifySpmd/Checker.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::mw;

Splits SpmdChecker::getLoopSplits(linalg::LinalgOp op,
                                  ArrayRef<AffineMap> maps) {
  Splits loops(maps.front().getNumDims());
  for (auto [operand, argument, map] :
       llvm::zip(op->getOperands(), op->getRegion(0).getArguments(), maps)) {
    if (argument.use_empty())
      continue;
    for (auto [split, expr] : llvm::zip(get(operand).dims, map.getResults())) {
      if (auto loop = dyn_cast<AffineDimExpr>(expr)) {
        loops[loop.getPosition()].join(split);
        continue;
      }
      for (auto [index, loop] : llvm::enumerate(loops))
        if (expr.isFunctionOfDim(index))
          loop.join(split.getWindow());
    }
  }
  return loops;
}

/// The contents of the elements that `map` reads from `tensor`.
static Contents readElements(const Facts &tensor, AffineMap map) {
  Contents contents = tensor.contents;
  for (auto [split, expr] : llvm::zip(tensor.dims, map.getResults()))
    if (isa<AffineConstantExpr>(expr))
      contents.unknown |= split.axes;
  return contents;
}

/// Whether `body` counts floats that equal something. The gradients of partial
/// maxima and products do that for their ties and zeros, and mean to count
/// those of their own device alone.
static bool countsTies(Block &body) {
  return llvm::any_of(
      body.getOps<arith::UIToFPOp>(), [](arith::UIToFPOp count) {
        auto test = count.getIn().getDefiningOp<arith::CmpFOp>();
        return test && test.getPredicate() == arith::CmpFPredicate::OEQ;
      });
}

/// Whether `op` maps one tensor to another element type.
static bool isConversion(Operation *op) {
  return op->getNumOperands() == 2 &&
         getElementTypeOrSelf(op->getOperand(0)) !=
             getElementTypeOrSelf(op->getOperand(1));
}

namespace {
/// How the iterations of an op fall on one of its results.
struct Destination {
  Destination(OpResult result, AffineMap map, ArrayRef<Split> loops);

  Splits dims;
  /// Whether every element is written.
  bool isCovered = true;
  /// Whether an element may be written more than once.
  bool accumulates = false;
  /// The axes that split the loops over which it accumulates.
  AxisSet reducedAxes = 0;
  /// Whether no other axis can split one of those loops.
  bool isCertain = true;
};
} // namespace

Destination::Destination(OpResult result, AffineMap map,
                         ArrayRef<Split> loops) {
  ArrayRef<int64_t> shape = cast<ShapedType>(result.getType()).getShape();
  bool hasUnit = false;
  llvm::SmallBitVector isParallel(loops.size());
  for (auto [expr, extent] : llvm::zip(map.getResults(), shape)) {
    if (auto loop = dyn_cast<AffineDimExpr>(expr)) {
      dims.push_back(loops[loop.getPosition()]);
      isCovered &= !isParallel.test(loop.getPosition());
      isParallel.set(loop.getPosition());
      continue;
    }
    bool isUnit = isa<AffineConstantExpr>(expr) && extent == 1;
    dims.push_back(isUnit ? Split() : Split::getUnknown());
    isCovered &= isUnit;
    hasUnit |= isUnit;
  }
  for (auto [index, loop] : llvm::enumerate(loops)) {
    if (isParallel.test(index))
      continue;
    accumulates = true;
    // A loop in a compound index scatters. One of a single iteration may as
    // well be that of a dimension which is indexed by 0. Neither need reduce.
    auto mayBeParallel = [&, index = index] {
      return map.isFunctionOfDim(index) ||
             (hasUnit && cast<linalg::LinalgOp>(result.getOwner())
                                 .getStaticLoopRanges()[index] == 1);
    };
    if (loop.isKnown() && (!loop.axes || !mayBeParallel()))
      reducedAxes |= loop.axes;
    else
      isCertain = false;
  }
}

void SpmdChecker::visitStructured(linalg::LinalgOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (maps.empty())
    return;
  Block &body = op->getRegion(0).front();
  unsigned numInputs = op->getNumOperands() - op->getNumResults();
  Splits loops = getLoopSplits(op, maps);
  SmallVector<Destination, 1> destinations;
  SmallVector<std::optional<Combiner>, 1> combiners;
  for (OpResult result : op->getResults()) {
    unsigned index = result.getResultNumber();
    destinations.emplace_back(result, maps[numInputs + index], loops);
    std::optional<Reduction> reduction;
    if (destinations.back().accumulates && body.getNumArguments() > numInputs &&
        !countsTies(body))
      reduction = matchReduction(op, index);
    combiners.push_back(reduction ? std::optional(reduction->combiner)
                                  : std::nullopt);
  }

  SmallVector<Contents, 1> yielded(op->getNumResults());
  {
    llvm::SaveAndRestore scope(structuredOp, structuredOp ? structuredOp : op);
    for (auto [operand, argument, map] :
         llvm::zip(op->getOperands(), body.getArguments(), maps)) {
      // A reduction starts from nothing, so that the body yields its term.
      unsigned index = argument.getArgNumber();
      bool isReduced = index >= numInputs && combiners[index - numInputs];
      set(argument,
          {isReduced ? Contents() : readElements(get(operand), map), {}});
    }
    repeat([&] {
      visit(body);
      bool changed = false;
      for (auto [index, value] :
           llvm::enumerate(body.getTerminator()->getOperands())) {
        Facts next = get(value);
        yielded[index] = next.contents;
        if (destinations[index].accumulates && !combiners[index] &&
            body.getNumArguments() > numInputs)
          changed |= join(body.getArgument(numInputs + index), next);
      }
      return changed;
    });
  }
  if (!structuredOp)
    bodyFacts.clear();

  for (auto [result, init, destination, combiner, contents] : llvm::zip_equal(
           op->getResults(), op->getOperands().drop_front(numInputs),
           destinations, combiners, yielded)) {
    if (!destination.isCertain)
      contents.unknown = ~AxisSet{0};
    if (combiner) {
      AxisSet reduced = destination.reducedAxes;
      contents = requireCombiner(op, contents, *combiner);
      contents.pending |= reduced;
      contents.complete &= ~reduced;
      contents.unknown &= ~(reduced & pieces.getUntangled());
      contents.unknown |= reduced & ~pieces.getUntangled();
      contents = combine(op, *combiner, contents, get(init).contents);
    } else {
      contents.unknown |= destination.reducedAxes;
      if (!destination.isCovered)
        contents.join(get(init).contents);
    }
    // Zeros that are encoded for sending come back as zeros.
    if (isConversion(op) && get(op->getOperand(0)).contents.isNeutral())
      contents.complete = 0;
    define(result, contents, destination.dims);
  }
}
