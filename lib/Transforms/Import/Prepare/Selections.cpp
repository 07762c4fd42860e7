//===- Selections.cpp - Max and argmax, however spelled -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Front ends write these with many arrangements of compares and selects. Such a
// body sees only how its inputs are ordered, so evaluating it on a few values
// shows what it computes for all.
//
//===----------------------------------------------------------------------===//

#include "Builders/StructuredOps.h"
#include "Builders/Tensors.h"
#include "Dialect/Combiners.h"
#include "Transforms/Import/Prepare/Prepare.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::mw;

namespace {

/// Which index survives when two values are equal.
enum class Tie : uint8_t { Lowest, Highest, First, Last };

/// One thing that the body selects.
struct Track {
  /// The current iteration's, and the one selected so far.
  Value next;
  BlockArgument running;
  unsigned result;
};

struct Selection {
  /// The ops of the body that depend on a running value.
  llvm::SetVector<Operation *> ops;
  Track value;
  std::optional<Track> index;
  Combiner combiner = Combiner::Max;
  Tie tie = Tie::Lowest;
  /// Whether a NaN, though it becomes the value, leaves the index at the best
  /// number before it. PyTorch's exporters write such a loop.
  bool stopsAtNaN = false;
};

} // namespace

//===----------------------------------------------------------------------===//
// Recognition
//===----------------------------------------------------------------------===//

static bool onlyComparesOrSelects(Operation *op) {
  if (isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op))
    return op->getResult(0).getType().isInteger(1);
  std::optional<Combiner> combiner = matchCombiner(op);
  return isa<arith::CmpFOp, arith::CmpIOp, arith::SelectOp>(op) ||
         (combiner && combiner != Combiner::Sum &&
          combiner != Combiner::Product);
}

static Attribute getNumber(Type type, double number) {
  if (type.isFloat())
    return FloatAttr::get(type, number);
  return IntegerAttr::get(type, static_cast<int64_t>(number));
}

/// Folds the selection's ops on `known`, and returns what the body yields.
static SmallVector<Attribute> evaluate(const Selection &selection,
                                       DenseMap<Value, Attribute> known) {
  auto lookUp = [&](Value value) {
    Attribute constant = known.lookup(value);
    if (!constant)
      matchPattern(value, m_Constant(&constant));
    return constant;
  };
  for (Operation *op : selection.ops) {
    SmallVector<Attribute> operands =
        llvm::map_to_vector(op->getOperands(), lookUp);
    SmallVector<OpFoldResult> folded;
    if (llvm::is_contained(operands, nullptr) ||
        failed(op->fold(operands, folded)) || folded.empty())
      continue;
    auto forwarded = dyn_cast<Value>(folded.front());
    known[op->getResult(0)] =
        forwarded ? lookUp(forwarded) : cast<Attribute>(folded.front());
  }
  return llvm::map_to_vector(
      selection.value.running.getOwner()->getTerminator()->getOperands(),
      lookUp);
}

/// Whether `combiner` picks `lhs` over a different `rhs`.
static bool beats(Combiner combiner, double lhs, double rhs) {
  bool nanWins = combiner == Combiner::Max || combiner == Combiner::Min;
  if (std::isnan(lhs) || std::isnan(rhs))
    return std::isnan(lhs) == nanWins;
  // As an unsigned integer, a negative one is the larger.
  bool isUnsigned =
      combiner == Combiner::UnsignedMax || combiner == Combiner::UnsignedMin;
  bool isLarger = (lhs > rhs) != (isUnsigned && (lhs < 0) != (rhs < 0));
  return isLarger == llvm::is_contained({Combiner::Max, Combiner::MaxNum,
                                         Combiner::UnsignedMax},
                                        combiner);
}

/// Whether the body does what `selection` says, in every order of its inputs.
static bool holds(const Selection &selection, bool indexIsPosition,
                  bool startsWithNumber) {
  const Track &value = selection.value;
  Type type = value.next.getType();
  SmallVector<double> numbers = {-1, 1, 2};
  if (type.isFloat())
    numbers.push_back(NAN);
  // A position is above all that came before it; other indices come in any
  // order.
  SmallVector<std::pair<double, double>> indexPairs = {{2, 1}, {1, 2}};
  if (!indexIsPosition)
    indexPairs.push_back({-1, 1});
  bool nanLoses = selection.combiner == Combiner::MaxNum ||
                  selection.combiner == Combiner::MinNum;

  for (double next : numbers) {
    for (double running : numbers) {
      if (nanLoses && startsWithNumber && std::isnan(running))
        continue;
      for (auto [nextIndex, runningIndex] : indexPairs) {
        // Only the start's index can be above a position.
        if (indexIsPosition && startsWithNumber && std::isnan(running) &&
            nextIndex < runningIndex)
          continue;
        DenseMap<Value, Attribute> known = {
            {value.next, getNumber(type, next)},
            {value.running, getNumber(type, running)}};
        if (const std::optional<Track> &index = selection.index) {
          known[index->next] = getNumber(index->next.getType(), nextIndex);
          known[index->running] =
              getNumber(index->next.getType(), runningIndex);
        }
        bool winsTie =
            selection.tie == Tie::Last ||
            (selection.tie != Tie::First &&
             (nextIndex < runningIndex) == (selection.tie == Tie::Lowest));
        bool isTie =
            next == running || (std::isnan(next) && std::isnan(running));
        bool wins = isTie ? winsTie : beats(selection.combiner, next, running);
        bool stops = selection.stopsAtNaN && std::isnan(next + running);
        SmallVector<Attribute> yielded = evaluate(selection, known);
        auto takes = [&](const Track &track, bool takesNext) {
          return yielded[track.result] ==
                 known[takesNext ? track.next : track.running];
        };
        if (!takes(value, wins) ||
            (selection.index && !takes(*selection.index, wins && !stops)))
          return false;
      }
    }
  }
  return true;
}

/// The loop of `op` whose position the scalar `value` of its body is.
static std::optional<unsigned> findCountedLoop(linalg::LinalgOp op,
                                               Value value) {
  unsigned narrowest = 64;
  while (
      isa_and_nonnull<arith::IndexCastOp, arith::IndexCastUIOp, arith::ExtSIOp,
                      arith::ExtUIOp>(value.getDefiningOp())) {
    if (value.getType().isInteger())
      narrowest = std::min(narrowest, value.getType().getIntOrFloatBitWidth());
    value = value.getDefiningOp()->getOperand(0);
  }
  if (auto index = value.getDefiningOp<linalg::IndexOp>()) {
    // Positions that wrap round are no longer in order.
    int64_t extent = op.getStaticLoopRanges()[index.getDim()];
    bool fits = ShapedType::isDynamic(extent) ? narrowest >= 32
                                              : llvm::isIntN(narrowest, extent);
    return fits ? std::optional<unsigned>(index.getDim()) : std::nullopt;
  }

  // An input counts too if it is an iota.
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument || argument.getOwner() != op.getBlock())
    return std::nullopt;
  OpOperand *input = op.getMatchingOpOperand(argument);
  auto iota = input->get().getDefiningOp<linalg::LinalgOp>();
  if (!iota || iota->getNumResults() != 1 ||
      !iota.getIndexingMapsArray().back().isIdentity())
    return std::nullopt;
  std::optional<unsigned> dim =
      findCountedLoop(iota, iota.getBlock()->getTerminator()->getOperand(0));
  auto loop = dim ? dyn_cast<AffineDimExpr>(
                        op.getMatchingIndexingMap(input).getResult(*dim))
                  : nullptr;
  return loop ? std::optional(loop.getPosition()) : std::nullopt;
}

/// Fills in the combiner and the tie rule, if any fit the tracks.
static bool findMeaning(linalg::LinalgOp op, Selection &selection) {
  auto isUsable = [](const Track &track) {
    Type type = track.next.getType();
    return type == track.running.getType() &&
           (type.isIndex() ||
            (type.isSignlessIntOrFloat() && type.getIntOrFloatBitWidth() >= 8));
  };
  if (!isUsable(selection.value) ||
      (selection.index && (!isUsable(*selection.index) ||
                           selection.index->next.getType().isFloat())))
    return false;

  SmallVector<unsigned> reduced;
  op.getReductionDims(reduced);
  bool indexIsPosition =
      selection.index && reduced.size() == 1 &&
      findCountedLoop(op, selection.index->next) == reduced.front();
  auto start = dyn_cast_or_null<FloatAttr>(
      getSplatValue(op.getDpsInits()[selection.value.result]));
  bool startsWithNumber = start && !start.getValue().isNaN();
  bool isFloat = selection.value.next.getType().isFloat();
  for (Combiner combiner :
       {Combiner::Max, Combiner::Min,
        isFloat ? Combiner::MaxNum : Combiner::UnsignedMax,
        isFloat ? Combiner::MinNum : Combiner::UnsignedMin}) {
    for (Tie tie : {Tie::Lowest, Tie::Highest, Tie::First, Tie::Last}) {
      selection.combiner = combiner;
      selection.tie = tie;
      bool goesByOrder = tie == Tie::First || tie == Tie::Last;
      if (goesByOrder && !indexIsPosition)
        continue;
      selection.stopsAtNaN = false;
      if (holds(selection, indexIsPosition, startsWithNumber))
        return true;
      selection.stopsAtNaN =
          isFloat && indexIsPosition &&
          (combiner == Combiner::Max || combiner == Combiner::Min);
      if (selection.stopsAtNaN &&
          holds(selection, indexIsPosition, startsWithNumber))
        return true;
    }
  }
  return false;
}

static std::optional<Selection> matchSelection(linalg::LinalgOp op) {
  unsigned numResults = op->getNumResults();
  if (numResults == 0 || numResults > 2 || op.getNumReductionLoops() == 0 ||
      llvm::all_of(llvm::seq(numResults),
                   [&](unsigned i) { return matchReduction(op, i); }) ||
      !llvm::all_equal(
          ArrayRef(op.getIndexingMapsArray()).take_back(numResults)) ||
      !isMemoryEffectFree(op))
    return std::nullopt;

  Selection selection;
  ArrayRef<BlockArgument> running = op.getRegionOutputArgs();
  auto dependsOnRunning = [&](Value value) {
    return llvm::is_contained(running, value) ||
           selection.ops.contains(value.getDefiningOp());
  };
  llvm::SetVector<Value> inputs;
  for (Operation &nested : op.getBlock()->without_terminator()) {
    if (nested.getNumRegions() > 0)
      return std::nullopt;
    if (llvm::none_of(nested.getOperands(), dependsOnRunning))
      continue;
    if (!onlyComparesOrSelects(&nested))
      return std::nullopt;
    selection.ops.insert(&nested);
  }
  // A test of an input against itself, for NaN, is part of the selection too.
  SmallVector<Operation *> ordered;
  for (Operation &nested : llvm::reverse(op.getBlock()->without_terminator())) {
    bool feedsSelection = llvm::any_of(nested.getUsers(), [&](Operation *user) {
      return selection.ops.contains(user);
    });
    if (feedsSelection && onlyComparesOrSelects(&nested) &&
        nested.getResult(0).getType().isInteger(1))
      selection.ops.insert(&nested);
    if (selection.ops.contains(&nested))
      ordered.push_back(&nested);
  }
  selection.ops = {ordered.rbegin(), ordered.rend()};
  for (Operation *nested : selection.ops)
    for (Value operand : nested->getOperands())
      if (!dependsOnRunning(operand) && !(operand.getType().isInteger(1) &&
                                          matchPattern(operand, m_Constant())))
        inputs.insert(operand);
  if (inputs.size() != numResults)
    return std::nullopt;

  for (unsigned result = 0; result < numResults; ++result) {
    for (unsigned input = 0; input < numResults; ++input) {
      selection.value = {inputs[input], running[result], result};
      if (numResults == 2)
        selection.index = {inputs[1 - input], running[1 - result], 1 - result};
      if (findMeaning(op, selection))
        return selection;
    }
  }
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Rewriting
//===----------------------------------------------------------------------===//

using TermFn = function_ref<Value(OpBuilder &, const IRMapping &, ValueRange)>;

/// A reduction with the loops and inputs of `op`. `getTerm` sees the ops that
/// feed the selection, and the elements of `extras`, which are shaped like the
/// result.
static Value buildReduction(OpBuilder &builder, linalg::LinalgOp op,
                            const Selection &selection, ValueRange extras,
                            Value init, Combiner combiner, TermFn getTerm) {
  SmallVector<Value> inputs = op.getDpsInputs();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  llvm::append_range(inputs, extras);
  maps.resize(inputs.size() + 1, AffineMap(maps.back()));
  linalg::GenericOp generic = buildEmptyGeneric(
      builder, op.getLoc(), inputs, init, maps, op.getIteratorTypesArray());

  OpBuilder body = OpBuilder::atBlockEnd(generic.getBody());
  IRMapping mapping;
  mapping.map(op.getRegionInputArgs(), generic.getRegionInputArgs());
  for (Operation &nested : op.getBlock()->without_terminator())
    if (!selection.ops.contains(&nested))
      body.clone(nested, mapping);
  Value term = getTerm(body, mapping,
                       generic.getRegionInputArgs().take_back(extras.size()));
  linalg::YieldOp::create(body, op.getLoc(),
                          buildCombine(body, op.getLoc(), combiner,
                                       generic.getRegionOutputArgs().front(),
                                       term));
  return generic.getResult(0);
}

/// Whether `value` is `best`, taking one NaN for another.
static Value buildAttains(OpBuilder &builder, Location loc, Value value,
                          Value best) {
  if (!value.getType().isFloat())
    return arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::eq, value,
                                 best);
  auto compare = [&](arith::CmpFPredicate predicate, Value other) -> Value {
    return arith::CmpFOp::create(builder, loc, predicate, value, other);
  };
  Value bestIsNaN = arith::CmpFOp::create(
      builder, loc, arith::CmpFPredicate::UNO, best, best);
  Value isNaN = compare(arith::CmpFPredicate::UNO, value);
  Value isEqual = compare(arith::CmpFPredicate::OEQ, best);
  return arith::SelectOp::create(builder, loc, bestIsNaN, isNaN, isEqual);
}

/// The position of the first NaN, or the largest index if there is none.
static Value buildFirstNaN(OpBuilder &builder, linalg::LinalgOp op,
                           const Selection &selection) {
  Location loc = op.getLoc();
  const Track &value = selection.value, &index = *selection.index;
  Value none =
      buildNeutralElement(builder, loc, Combiner::Min, index.next.getType());
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(builder, loc, op.getDpsInits()[index.result]);
  return buildReduction(
      builder, op, selection, {}, buildFilled(builder, loc, sizes, none),
      Combiner::Min,
      [&](OpBuilder &body, const IRMapping &mapping, ValueRange) {
        Value next = mapping.lookupOrDefault(value.next);
        Value isNaN = arith::CmpFOp::create(
            body, loc, arith::CmpFPredicate::UNO, next, next);
        return arith::SelectOp::create(
            body, loc, isNaN, mapping.lookupOrDefault(index.next), none);
      });
}

static Value buildIndexResult(OpBuilder &builder, linalg::LinalgOp op,
                              const Selection &selection, Value best) {
  Location loc = op.getLoc();
  const Track &value = selection.value, &index = *selection.index;
  Type type = index.next.getType();
  Value startValue = op.getDpsInits()[value.result],
        startIndex = op.getDpsInits()[index.result];
  bool wantsLow = selection.tie == Tie::Lowest || selection.tie == Tie::First;
  Combiner combiner = wantsLow ? Combiner::Min : Combiner::Max;
  Value none = buildNeutralElement(builder, loc, combiner, type);

  // If the index stops at a NaN, only the positions before `end` compete.
  SmallVector<Value, 2> extras;
  auto ifBefore = [&](OpBuilder &body, const IRMapping &mapping, Value end,
                      Value term, Value otherwise) -> Value {
    Value isBefore =
        arith::CmpIOp::create(body, loc, arith::CmpIPredicate::slt,
                              mapping.lookupOrDefault(index.next), end);
    return arith::SelectOp::create(body, loc, isBefore, term, otherwise);
  };
  if (selection.stopsAtNaN) {
    extras.push_back(buildFirstNaN(builder, op, selection));
    best = buildReduction(
        builder, op, selection, extras, startValue, selection.combiner,
        [&](OpBuilder &body, const IRMapping &mapping, ValueRange in) {
          Value worst = buildNeutralElement(body, loc, selection.combiner,
                                            value.next.getType());
          return ifBefore(body, mapping, in.front(),
                          mapping.lookupOrDefault(value.next), worst);
        });
  }
  extras.push_back(best);

  Value found = buildReduction(
      builder, op, selection, extras,
      buildFilled(builder, loc, tensor::getMixedSizes(builder, loc, best),
                  none),
      combiner, [&](OpBuilder &body, const IRMapping &mapping, ValueRange in) {
        Value attains = buildAttains(
            body, loc, mapping.lookupOrDefault(value.next), in.back());
        Value term = arith::SelectOp::create(
            body, loc, attains, mapping.lookupOrDefault(index.next), none);
        return selection.stopsAtNaN
                   ? ifBefore(body, mapping, in.front(), term, none)
                   : term;
      });

  // The start value competes too, and came before all others.
  return buildMap(
      builder, loc, type, {found, startIndex, startValue, best},
      [&](OpBuilder &body, ValueRange in) {
        Value onTie = selection.tie == Tie::First
                          ? in[1]
                          : buildCombine(body, loc, combiner, in[0], in[1]);
        if (selection.tie == Tie::Last) {
          Value isAlone = buildAttains(body, loc, in[0], none);
          onTie = arith::SelectOp::create(body, loc, isAlone, in[1], in[0]);
        }
        Value startAttains = buildAttains(body, loc, in[2], in[3]);
        return arith::SelectOp::create(body, loc, startAttains, onTie, in[0]);
      });
}

void mw::decomposeSelection(RewriterBase &rewriter, linalg::LinalgOp op) {
  std::optional<Selection> selection = matchSelection(op);
  if (!selection)
    return;
  detachAnnotations(rewriter, op);
  rewriter.setInsertionPoint(op);
  const Track &value = selection->value;
  SmallVector<Value> results(op->getNumResults());
  results[value.result] =
      buildReduction(rewriter, op, *selection, {},
                     op.getDpsInits()[value.result], selection->combiner,
                     [&](OpBuilder &, const IRMapping &mapping, ValueRange) {
                       return mapping.lookupOrDefault(value.next);
                     });
  if (selection->index)
    results[selection->index->result] =
        buildIndexResult(rewriter, op, *selection, results[value.result]);
  rewriter.replaceOp(op, results);
}
