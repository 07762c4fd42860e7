//===- MatchBackward.cpp - Finds an imported backward pass ----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A framework's backward pass reads the scores in three contractions, which
// give the gradients of the queries, the keys and the values. What feeds them
// is fused into the same scalar code as the forward pass.
//
// Each framework and version arranges the derivative of a softmax differently,
// and a custom one could be anything. But it is a rational function, so it is
// recognised by evaluating it on random rows. The code that follows it is kept
// as it is, with whatever gradients it stops or scales.
//
//===----------------------------------------------------------------------===//

#include "Builders/Tensors.h"
#include "Transforms/Import/Attention/Matcher.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <random>
#include <valarray>

using namespace mlir;
using namespace mlir::mw;

//===----------------------------------------------------------------------===//
// The derivative of the softmax
//===----------------------------------------------------------------------===//

/// The values of the code for one random query. NaN stands for unknown.
class AttentionMatcher::Sample {
public:
  using Row = std::valarray<double>;

  Sample(AttentionMatcher &matcher, unsigned seed)
      : matcher(matcher), generator(seed) {
    const Attention &attention = matcher.attention;
    Row cotangents = get(matcher.weightCotangent) * get(attention.weight);
    expected = cotangents - get(attention.probability) * cotangents.sum();
  }

  bool isLogitCotangent(Value value) {
    constexpr double tolerance = 1e-12;
    Row errors = std::abs(get(value) - expected);
    return llvm::all_of(errors, [](double error) { return error < tolerance; });
  }

private:
  static constexpr size_t numKeys = 16;

  static Row splat(double number) { return Row(number, numKeys); }
  Row draw(Value value);
  Row compute(Value value);
  Row get(Value value) {
    if (!rows.contains(value))
      rows.try_emplace(value, compute(value));
    return rows.at(value);
  }

  AttentionMatcher &matcher;
  std::mt19937 generator;
  DenseMap<Value, Row> rows;
  Row expected;
};

auto AttentionMatcher::Sample::draw(Value value) -> Row {
  Row row(numKeys);
  for (double &element : row) {
    element = 0.5 + static_cast<double>(generator()) / std::mt19937::max();
    if (value.getType().isInteger(1))
      element = element > 1 ? 1 : 0;
  }
  return matcher.variesAlongKeys(value) ? row : splat(row[0]);
}

auto AttentionMatcher::Sample::compute(Value value) -> Row {
  if (value == matcher.softmaxInput || value == matcher.weightCotangent)
    return draw(value);
  for (auto [result, term] : matcher.sums)
    if (value == result)
      return splat(get(term).sum());
  if (FloatAttr constant; matchPattern(value, m_Constant(&constant)))
    return splat(constant.getValueAsDouble());
  // The derivative must hold whatever is taken off a row, such as its maximum.
  auto isFree = [&](Value source) {
    return !matcher.isDependent(source) ||
           (matcher.code.inputs.contains(source) &&
            !matcher.variesAlongKeys(source));
  };
  auto drawIfFree = [&] {
    return llvm::all_of(matcher.code.getSources(value), isFree)
               ? draw(value)
               : splat(std::nan(""));
  };
  Operation *op = value.getDefiningOp();
  if (!op)
    return drawIfFree();

  auto in = [&](unsigned index) { return get(op->getOperand(index)); };
  return llvm::TypeSwitch<Operation *, Row>(op)
      .Case<arith::ExtFOp, arith::TruncFOp>([&](auto) { return in(0); })
      .Case([&](arith::NegFOp) -> Row { return -in(0); })
      .Case([&](arith::AddFOp) -> Row { return in(0) + in(1); })
      .Case([&](arith::SubFOp) -> Row { return in(0) - in(1); })
      .Case([&](arith::MulFOp) -> Row { return in(0) * in(1); })
      .Case([&](arith::DivFOp) -> Row { return in(0) / in(1); })
      .Case([&](math::ExpOp) -> Row { return std::exp(in(0)); })
      .Case([&](arith::SelectOp) {
        Row row = in(0), first = in(1), second = in(2);
        for (auto [key, element] : llvm::enumerate(row))
          if (!std::isnan(element))
            element = element != 0 ? first[key] : second[key];
        return row;
      })
      .Default([&](Operation *) { return drawIfFree(); });
}

/// The value of the code that is the logit's cotangent, and through which alone
/// the softmax reaches the score's. Null if there is none.
Value AttentionMatcher::findLogitCotangent() {
  constexpr unsigned numSamples = 16;
  if (!weightCotangent)
    return nullptr;
  std::vector<Sample> samples;
  for (unsigned seed : llvm::seq(numSamples))
    samples.emplace_back(*this, seed);
  for (Operation &op : code.getBlock()) {
    Value candidate = op.getResult(0);
    auto agrees = [&](Sample &row) { return row.isLogitCotangent(candidate); };
    auto isAtHand = [&](Value source) {
      return source == attention.score || !isDependent(source);
    };
    if (candidate.getType().isFloat() && llvm::all_of(samples, agrees) &&
        llvm::all_of(
            code.getSources(attention.backward->scoreCotangent, candidate),
            isAtHand))
      return candidate;
  }
  return nullptr;
}

//===----------------------------------------------------------------------===//
// The contractions
//===----------------------------------------------------------------------===//

/// Follows the scores up to contractions, and returns those but for `last`.
/// Fails if the scores get anywhere else. The ops on the way are the
/// dependents.
std::optional<SetVector<Operation *>> AttentionMatcher::findReaders() {
  SetVector<Operation *> reached, readers;
  reached.insert(scores.tensor.getDefiningOp());
  for (size_t next = 0; next < reached.size(); ++next) {
    for (Operation *user : reached[next]->getUsers()) {
      if (user->getBlock() != last->getBlock() || !isMemoryEffectFree(user) ||
          user->getNumResults() == 0)
        return std::nullopt;
      auto structured = dyn_cast<linalg::LinalgOp>(user);
      (structured && isContraction(structured) ? readers : reached)
          .insert(user);
    }
  }
  dependents.insert_range(reached);
  readers.remove(last);
  return readers;
}

/// The contractions that read a tensor with the loops of the scores, named by
/// that operand.
SmallVector<std::pair<NamedOp, OpOperand *>> AttentionMatcher::nameReaders() {
  SmallVector<std::pair<NamedOp, OpOperand *>> readers;
  SmallVector<View> worklist = {scores};
  DenseSet<Operation *> visited = {last};
  while (!worklist.empty()) {
    View view = worklist.pop_back_val();
    for (OpOperand &use : view.tensor.getUses()) {
      Operation *user = use.getOwner();
      if (!visited.insert(user).second)
        continue;
      if (isPlainReshape(user) || isMapped(user)) {
        worklist.push_back({user->getResult(0), view.loops});
      } else if (std::optional<NamedOp> named =
                     space.nameUser(use, view.loops)) {
        if (isContraction(named->op))
          readers.emplace_back(*named, &use);
        else if (named->op.getNumReductionLoops() == 0 &&
                 named->getUnnamed().empty())
          worklist.push_back(named->getResult());
      }
    }
  }
  return readers;
}

/// Names more loops, if `use` is of the tensor of `expected`.
bool AttentionMatcher::nameBy(NamedOp &named, OpOperand *use,
                              const View &expected) {
  return View{use->get(), {}}.skipReshapes().tensor ==
             expected.skipReshapes().tensor &&
         space.name(named, *use, expected.loops) && named.getUnnamed().empty();
}

/// Whether `cotangent` suits the result, and is the one that was seen before.
bool AttentionMatcher::setCotangent(const View &cotangent) {
  View &known = attention.backward->cotangent;
  if (!known.tensor)
    known = cotangent;
  Attribute splat = getSplatValue(known.tensor);
  bool isSame = splat ? splat == getSplatValue(cotangent.tensor)
                      : known.loops == cotangent.loops &&
                            known.skipReshapes().tensor ==
                                cotangent.skipReshapes().tensor;
  return isSame && !dependents.contains(cotangent.tensor.getDefiningOp()) &&
         llvm::all_of(cotangent.loops, [&](unsigned loop) {
           return attention.result.has(loop);
         });
}

/// The argument for `cotangent . value`, if `product` is that.
Value AttentionMatcher::fuseWeightCotangent(NamedOp product) {
  if (weightCotangent)
    return nullptr;
  for (unsigned side : {0, 1}) {
    NamedOp named = product;
    if (nameBy(named, named.op.getDpsInputOperand(side), attention.value) &&
        llvm::all_of(named.getResult().loops,
                     [&](unsigned loop) { return scores.has(loop); }) &&
        llvm::all_of(named.getInput(side).loops,
                     [&](unsigned loop) {
                       return !scores.has(loop) || named.getResult().has(loop);
                     }) &&
        setCotangent(named.getInput(1 - side)))
      return weightCotangent =
                 code.addArgument(getElementTypeOrSelf(named.op->getResult(0)),
                                  named.op.getLoc());
  }
  return nullptr;
}

bool AttentionMatcher::matchGradient(NamedOp product, OpOperand *scoresUse) {
  Attention::Backward &backward = *attention.backward;
  if (!product.op.isDpsInput(scoresUse))
    return false;
  OpOperand *other =
      product.op.getDpsInputOperand(1 - scoresUse->getOperandNumber());
  Value factor = skipCasts(fuse(product.getOperand(scoresUse)));

  unsigned index = 2;
  if (factor == skipCasts(attention.weight)) {
    SmallVector<unsigned> unnamed = product.getUnnamed();
    Loops features = attention.value.loops;
    llvm::erase_if(features, [&](unsigned loop) { return scores.has(loop); });
    if (unnamed.size() != features.size())
      return false;
    for (auto [own, feature] : llvm::zip_equal(unnamed, features)) {
      if (product.getExtent(own) != space.getExtent(feature))
        return false;
      product.loops[own] = {feature};
    }
    if (!setCotangent(product.getOperand(other)))
      return false;
  } else {
    index = product.getResult().has(attention.queryLoop) ? 0 : 1;
    if (!nameBy(product, other, index == 0 ? attention.key : attention.query) ||
        (backward.scoreCotangent && backward.scoreCotangent != factor))
      return false;
    backward.scoreCotangent = factor;
  }

  // Keys and values that were repeated may get a gradient for each copy.
  View gradient = product.getResult();
  const View &primal =
      *std::array{&attention.query, &attention.key, &attention.value}[index];
  auto suits = [&](unsigned loop) {
    return primal.has(loop) || (index > 0 && loop != attention.queryLoop &&
                                scores.has(loop) && attention.query.has(loop));
  };
  if (backward.gradients[index].tensor ||
      !llvm::all_of(gradient.loops, suits) ||
      !llvm::all_of(primal.loops,
                    [&](unsigned loop) { return gradient.has(loop); }))
    return false;
  backward.gradients[index] = gradient;
  if (!backward.first || product.op->isBeforeInBlock(backward.first))
    backward.first = product.op;
  return true;
}

bool AttentionMatcher::matchBackward() {
  std::optional<SetVector<Operation *>> readers = findReaders();
  if (!readers || readers->empty())
    return readers.has_value();
  Attention::Backward &backward = attention.backward.emplace();
  for (auto &[product, use] : nameReaders())
    if (!readers->remove(product.op) || !matchGradient(product, use))
      return false;
  if (backward.scoreCotangent)
    backward.logitCotangent = findLogitCotangent();
  if (!readers->empty() || !backward.logitCotangent != !backward.scoreCotangent)
    return false;
  // The backward op reads the result, so it cannot come first.
  Operation *maker = backward.cotangent.tensor.getDefiningOp();
  return last->isBeforeInBlock(backward.first) &&
         (!maker || maker->getBlock() != last->getBlock() ||
          maker->isBeforeInBlock(backward.first));
}
