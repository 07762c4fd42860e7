//===- Reductions.cpp - From a result to its iterations -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Gradients/Reductions.h"
#include "Builders/Tensors.h"
#include "Dialect/Combiners.h"
#include "Gradients/Cotangents.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

Formula mw::toCount(Formula condition) {
  Value value = condition;
  return condition.convert<arith::UIToFPOp>(
      Float32Type::get(value.getContext()));
}

Formula mw::skipZero(Formula factor) {
  return factor.equals(0).select(factor.constant(1), factor);
}

Formula mw::multiplyOthers(Formula factor, Formula nonzeroProduct,
                           Formula numZeros) {
  Formula isOnlyZero = numZeros.equals(toCount(factor.equals(0)));
  return isOnlyZero.select(nonzeroProduct / skipZero(factor));
}

Value mw::mapFormula(OpBuilder &builder, Location loc, Type type,
                     ValueRange tensors,
                     function_ref<Formula(ArrayRef<Formula>)> formula) {
  return buildMap(builder, loc, type, tensors,
                  [&](OpBuilder &body, ValueRange elements) -> Value {
                    return formula(
                        llvm::map_to_vector(elements, [&](Value element) {
                          return Formula(body, loc, element);
                        }));
                  });
}

static linalg::LinalgOp getOp(OpResult result) {
  return cast<linalg::LinalgOp>(result.getOwner());
}

static AffineMap getMap(OpResult result) {
  return getOp(result).getIndexingMapMatchingResult(result);
}

static Value getStart(OpResult result) {
  return getOp(result).getDpsInits()[result.getResultNumber()];
}

std::optional<Reduction> mw::matchReducedResult(OpResult result) {
  linalg::LinalgOp op = getOp(result);
  if (getUnusedDimsBitVector(getMap(result)).none() &&
      getRevisitingLoops(op, getMap(result)).empty())
    return std::nullopt;
  return matchReduction(op, result.getResultNumber());
}

/// Whether `result` is the extremum of a sliding window, as in pooling.
static bool isPooled(OpResult result, const Reduction &reduction) {
  linalg::LinalgOp op = getOp(result);
  auto hasWindow = [](AffineMap map) {
    return llvm::any_of(map.getResults(), [&](AffineExpr expr) {
      return llvm::count_if(llvm::seq(map.getNumDims()), [&](unsigned loop) {
               return expr.isFunctionOfDim(loop);
             }) > 1;
    });
  };
  SmallVector<int64_t> extents = op.getStaticLoopRanges();
  return reduction.terms.size() == 1 && getSplatValue(getStart(result)) &&
         llvm::any_of(op.getIndexingMapsArray(), hasWindow) &&
         llvm::all_of(getRevisitingLoops(op, getMap(result)),
                      [&](unsigned loop) {
                        return ShapedType::isStatic(extents[loop]);
                      });
}

/// Where the iteration comes among those that reach its element of `result`.
static Formula getPosition(Iteration &iteration, OpResult result) {
  OpBuilder &builder = iteration.getSweep().getBuilder();
  linalg::LinalgOp op = getOp(result);
  Formula position = iteration.toFormula(buildIndex(builder, op.getLoc(), 0));
  for (unsigned loop : getRevisitingLoops(op, getMap(result))) {
    Value extent =
        buildIndex(builder, op.getLoc(), op.getStaticLoopRanges()[loop]);
    position = position.apply<arith::MulIOp>(extent);
    position = position.apply<arith::AddIOp>(iteration.getIndex(loop));
  }
  return position;
}

static Formula getTerm(Iteration &iteration, OpOperand *term, OpResult result) {
  return iteration.toFormula(iteration.getSweep().getPrimal(term->get()))
      .castTo(getElementTypeOrSelf(result));
}

/// Reduces what `measure` makes of each term of `result` into `start`.
static Value reduceTerms(ReverseSweep &sweep, OpResult result, Value start,
                         Combiner combiner,
                         function_ref<Formula(Iteration &, Formula)> measure) {
  GenericIteration iteration(sweep, getOp(result));
  Reduction reduction = *matchReducedResult(result);
  Value all;
  for (OpOperand *term : reduction.terms) {
    Value one = measure(iteration, getTerm(iteration, term, result));
    all = all ? buildCombine(iteration.getSweep().getBuilder(), result.getLoc(),
                             combiner, all, one)
              : one;
  }
  return iteration.reduce(all, start, getMap(result), combiner);
}

/// The same for a measure of the term alone, which the start value gets too.
static Value reduceFactors(ReverseSweep &sweep, OpResult result, Type type,
                           Combiner combiner, Formula (*measure)(Formula)) {
  Value start = mapFormula(
      sweep.getBuilder(), result.getLoc(), type,
      sweep.getPrimal(getStart(result)),
      [&](ArrayRef<Formula> elements) { return measure(elements[0]); });
  return reduceTerms(sweep, result, start, combiner,
                     [&](Iteration &, Formula term) { return measure(term); });
}

static Value buildNeutralLike(ReverseSweep &sweep, OpResult result, Type type,
                              Combiner combiner) {
  OpBuilder &builder = sweep.getBuilder();
  Value neutral = buildNeutralElement(builder, result.getLoc(), combiner, type);
  return buildFilled(builder, result.getLoc(), getPrimalSizes(sweep, result),
                     neutral);
}

Value mw::countTies(ReverseSweep &sweep, Value value, Combiner combiner) {
  if (!value.getDefiningOp<linalg::LinalgOp>())
    return nullptr;
  auto result = cast<OpResult>(value);
  std::optional<Reduction> reduction = matchReducedResult(result);
  if (!reduction || reduction->combiner != combiner ||
      isPooled(result, *reduction))
    return nullptr;

  Type f32 = sweep.getBuilder().getF32Type();
  Value best = sweep.getPrimal(result);
  // Every device starts from a constant, so it would count once for each.
  Value start = getSplatValue(getStart(result))
                    ? buildNeutralLike(sweep, result, f32, Combiner::Sum)
                    : mapFormula(sweep.getBuilder(), result.getLoc(), f32,
                                 {sweep.getPrimal(getStart(result)), best},
                                 [](ArrayRef<Formula> in) {
                                   return toCount(in[0].equals(in[1]));
                                 });
  return reduceTerms(sweep, result, start, Combiner::Sum,
                     [&](Iteration &iteration, Formula term) {
                       return toCount(
                           term.equals(iteration.read(best, getMap(result))));
                     });
}

/// The position of the first term that attains each element of `result`.
static Value findFirstTies(ReverseSweep &sweep, OpResult result) {
  Type index = sweep.getBuilder().getIndexType();
  Value best = sweep.getPrimal(result);
  return reduceTerms(
      sweep, result, buildNeutralLike(sweep, result, index, Combiner::Min),
      Combiner::Min, [&](Iteration &iteration, Formula term) {
        Formula none = iteration.toFormula(
            buildNeutralElement(iteration.getSweep().getBuilder(),
                                result.getLoc(), Combiner::Min, index));
        Formula attains = term.equals(iteration.read(best, getMap(result)));
        return attains.select(getPosition(iteration, result), none);
      });
}

ResultCotangent::ResultCotangent(ReverseSweep &sweep, OpResult result, Value dy)
    : sweep(sweep), result(result), dy(dy),
      reduction(matchReducedResult(result)) {
  if (!reduction || reduction->combiner == Combiner::Sum)
    return;
  if (reduction->combiner == Combiner::Product) {
    kind = Kind::Product;
    summaries.push_back(reduceFactors(sweep, result, getElementTypeOrSelf(dy),
                                      Combiner::Product, skipZero));
    summaries.push_back(reduceFactors(
        sweep, result, sweep.getBuilder().getF32Type(), Combiner::Sum,
        [](Formula factor) { return toCount(factor.equals(0)); }));
  } else if (Value ties = countTies(sweep, result, reduction->combiner)) {
    kind = Kind::Ties;
    summaries = {sweep.getPrimal(result), ties};
  } else {
    kind = Kind::FirstTie;
    summaries = {findFirstTies(sweep, result)};
  }
}

Formula ResultCotangent::getShare(Formula term, Formula cotangent,
                                  ArrayRef<Formula> summary) const {
  if (kind == Kind::Product)
    return cotangent * multiplyOthers(term, summary[0], summary[1]);
  Formula count = summary[1].castTo(getElementTypeOrSelf(result));
  return term.equals(summary[0]).select(cotangent / count);
}

void ResultCotangent::seed(Iteration &iteration) {
  ReverseSweep &body = iteration.getSweep();
  Value yielded = getOp(result).getBlock()->getTerminator()->getOperand(
      result.getResultNumber());
  if (!body.isActive(yielded))
    return;
  Formula cotangent = iteration.read(dy, getMap(result));
  if (kind == Kind::Linear)
    return body.accumulate(yielded, cotangent);

  auto summary = llvm::map_to_vector(summaries, [&](Value tensor) {
    return iteration.read(tensor, getMap(result));
  });
  auto getTermShare = [&](OpOperand *term) {
    if (kind != Kind::FirstTie)
      return getShare(getTerm(iteration, term, result), cotangent, summary);
    Value isFirst = arith::CmpIOp::create(
        body.getBuilder(), result.getLoc(), arith::CmpIPredicate::eq,
        getPosition(iteration, result), summary[0]);
    return iteration.toFormula(isFirst).select(cotangent);
  };
  for (OpOperand *term : reduction->terms)
    if (body.isActive(term->get()))
      body.accumulate(term->get(),
                      getTermShare(term).castTo(term->get().getType()));
}

Value ResultCotangent::buildStartCotangent() {
  if (kind == Kind::Linear)
    return dy;
  SmallVector<Value> tensors = {sweep.getPrimal(getStart(result)), dy};
  llvm::append_range(tensors, summaries);
  return mapFormula(sweep.getBuilder(), result.getLoc(),
                    getElementTypeOrSelf(dy), tensors,
                    [&](ArrayRef<Formula> in) {
                      return getShare(in[0], in[1], in.drop_front(2));
                    });
}
