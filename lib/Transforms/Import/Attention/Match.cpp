//===- Match.cpp - Finds attention ----------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Front ends spell attention in many ways. So the ops between its two
// contractions are first fused into scalar code, in which transposes,
// broadcasts and the boundaries of ops are gone, and the softmax is found
// there.
//
//===----------------------------------------------------------------------===//

#include "Builders/StructuredOps.h"
#include "Builders/Tensors.h"
#include "Transforms/Import/Attention/Matcher.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::mw;

bool AttentionMatcher::isContraction(linalg::LinalgOp op) {
  return op->getNumResults() == 1 && isSumOfProducts(op) && isPlainSum(op) &&
         llvm::all_of(op->getOperandTypes(), [](Type type) {
           return isa<TensorType>(type) && getElementTypeOrSelf(type).isFloat();
         });
}

/// The contraction from whose result `tensor` is made element by element.
std::optional<NamedOp> AttentionMatcher::findScores(View tensor,
                                                    size_t numLoops,
                                                    DenseSet<Value> &visited) {
  if (tensor.loops.size() != numLoops ||
      !isa<TensorType>(tensor.tensor.getType()) ||
      !visited.insert(tensor.tensor).second)
    return std::nullopt;
  tensor = tensor.skipReshapes();
  if (Operation *op = tensor.tensor.getDefiningOp(); isMapped(op))
    for (Value operand : op->getOperands())
      if (auto found = findScores({operand, tensor.loops}, numLoops, visited))
        return found;
  std::optional<NamedOp> named = space.nameProducer(tensor);
  if (!named || isContraction(named->op))
    return named;
  if (isElementwise(*named))
    for (OpOperand *input : named->op.getDpsInputOperands())
      if (auto found = findScores(named->getOperand(input), numLoops, visited))
        return found;
  return std::nullopt;
}

/// Whether a contraction does not just repeat `result` along some loop.
static bool coverLoops(const View &lhs, const View &rhs, const View &result) {
  return llvm::all_of(result.loops, [&](unsigned loop) {
    return lhs.has(loop) || rhs.has(loop);
  });
}

bool AttentionMatcher::classifyLoops(NamedOp product) {
  View &query = attention.query, &key = attention.key;
  scores = product.getResult();
  for (unsigned own : product.getUnnamed())
    product.loops[own] = {space.addLoop(product.getExtent(own))};
  query = product.getInput(0);
  key = product.getInput(1);
  if (query.has(attention.keyLoop))
    std::swap(query, key);
  if (query.has(attention.keyLoop) || !coverLoops(query, key, scores) ||
      product.op->getBlock() != last->getBlock())
    return false;

  // Grouped heads are the queries' own too, but the sequence is as long as the
  // keys', or else the longest.
  int64_t length = space.getExtent(attention.keyLoop);
  std::pair<bool, int64_t> best(false, 0);
  bool hasBatch = false;
  attention.rowLoops = scores.loops;
  llvm::erase(attention.rowLoops, attention.keyLoop);
  for (unsigned loop : attention.rowLoops) {
    hasBatch |= key.has(loop);
    if (key.has(loop) || attention.value.has(loop))
      continue;
    std::pair fit(space.getExtent(loop) == length, space.getExtent(loop));
    if (fit >= best)
      std::tie(best, attention.queryLoop) = std::pair(fit, loop);
  }
  // Otherwise the keys are the classes of a classifier.
  return best.second > 0 && (best.first || hasBatch);
}

void AttentionMatcher::findDependents() {
  SmallVector<Operation *> worklist = {scores.tensor.getDefiningOp()};
  while (!worklist.empty()) {
    Operation *op = worklist.pop_back_val();
    if (!dependents.insert(op).second)
      continue;
    for (Operation *user : op->getUsers()) {
      user = last->getBlock()->findAncestorOpInBlock(*user);
      if (user && user->isBeforeInBlock(last))
        worklist.push_back(user);
      else
        hasOtherUses |= user != last;
    }
  }
}

/// Whether `op` divides `numerator` by `denominator`.
static bool isQuotient(Operation &op, Value numerator, Value denominator) {
  if (isa<arith::DivFOp>(op))
    return skipCasts(op.getOperand(0)) == numerator &&
           skipCasts(op.getOperand(1)) == denominator;
  auto isReciprocal = [&](Value value) {
    auto quotient = skipCasts(value).getDefiningOp<arith::DivFOp>();
    return quotient && matchPattern(quotient.getLhs(), m_OneFloat()) &&
           skipCasts(quotient.getRhs()) == denominator;
  };
  return isa<arith::MulFOp>(op) && llvm::any_of(llvm::seq(2), [&](int side) {
           return skipCasts(op.getOperand(side)) == numerator &&
                  isReciprocal(op.getOperand(1 - side));
         });
}

/// Takes out `all(logit == -inf) ? 0 : probability`, which PyTorch adds.
void AttentionMatcher::matchEmptyRows() {
  auto isHidden = conjunction.term
                      ? conjunction.term.getDefiningOp<arith::CmpFOp>()
                      : nullptr;
  if (!isHidden || isHidden.getPredicate() != arith::CmpFPredicate::OEQ ||
      skipCasts(isHidden.getLhs()) != skipCasts(attention.logit) ||
      !matchPattern(skipCasts(isHidden.getRhs()), m_NegInfFloat()))
    return;
  for (auto select : code.getBlock().getOps<arith::SelectOp>()) {
    if (select.getCondition() != conjunction.result ||
        !matchPattern(select.getTrueValue(), m_AnyZeroFloat()) ||
        skipCasts(select.getFalseValue()) != attention.probability)
      continue;
    attention.zeroesEmptyRows = true;
    if (attention.weight == select)
      attention.weight = select.getFalseValue();
    select.replaceAllUsesWith(select.getFalseValue());
  }
}

/// What divides `numerator` by the row's sum, or null.
Value AttentionMatcher::findQuotient(Value numerator) {
  for (Operation &op : code.getBlock())
    if (isQuotient(op, numerator, sums.front().result))
      return op.getResult(0);
  return nullptr;
}

/// `value`, if it is `condition ? x : 0`.
static arith::SelectOp getMasking(Value value) {
  auto select = value.getDefiningOp<arith::SelectOp>();
  return select && matchPattern(skipCasts(select.getFalseValue()),
                                m_AnyZeroFloat())
             ? select
             : nullptr;
}

/// Whether two scalars are computed alike, as the clones of one mask are.
static bool areEqual(Value lhs, Value rhs) {
  if (lhs == rhs)
    return true;
  Operation *first = lhs.getDefiningOp(), *second = rhs.getDefiningOp();
  return first && second && first->getNumResults() == 1 &&
         first->getNumRegions() == 0 && isMemoryEffectFree(first) &&
         OperationEquivalence::isEquivalentTo(
             first, second,
             [](Value a, Value b) { return success(areEqual(a, b)); },
             /*markEquivalent=*/nullptr, OperationEquivalence::IgnoreLocations);
}

/// `isVisible ? numerator / sum : 0`, or null.
Value AttentionMatcher::findMaskedQuotient(Value numerator, Value isVisible) {
  Value quotient = findQuotient(numerator);
  for (auto select : code.getBlock().getOps<arith::SelectOp>())
    if (getMasking(select) && skipCasts(select.getTrueValue()) == quotient &&
        areEqual(select.getCondition(), isVisible))
      return select;
  return nullptr;
}

bool AttentionMatcher::isMultipleOfProbability(Value weight) {
  weight = skipCasts(weight);
  Operation *op = weight.getDefiningOp();
  if (weight == attention.probability || matchPattern(weight, m_AnyZeroFloat()))
    return true;
  auto scales = [&](unsigned multiple, unsigned other) {
    return isIndependent(op->getOperand(other)) &&
           isMultipleOfProbability(op->getOperand(multiple));
  };
  if (isa_and_nonnull<arith::SelectOp>(op))
    return scales(1, 0) && scales(2, 0);
  if (isa_and_nonnull<arith::MulFOp>(op))
    return scales(0, 1) || scales(1, 0);
  return isa_and_nonnull<arith::DivFOp>(op) && scales(0, 1);
}

bool AttentionMatcher::matchSoftmax() {
  if (sums.size() != 1)
    return false;
  Value term = skipCasts(sums.front().term);
  arith::SelectOp masking = getMasking(term);
  auto exponential = skipCasts(masking ? masking.getTrueValue() : term)
                         .getDefiningOp<math::ExpOp>();
  if (!exponential)
    return false;

  // Whatever is taken off a whole row cancels, be it the maximum or not. Some
  // models take theirs off before the softmax does. But a large constant there
  // is a mask, which works by rounding.
  Value &logit = attention.logit = exponential.getOperand();
  while (auto shift = skipCasts(logit).getDefiningOp<arith::SubFOp>()) {
    if (variesAlongKeys(shift.getRhs()) ||
        (logit != exponential.getOperand() && isIndependent(shift.getRhs())))
      break;
    logit = shift.getLhs();
  }

  softmaxInput = skipCasts(logit);
  attention.probability = findQuotient(term);
  // JAX's softmax with `where` masks after it divides, so no row is NaN.
  if (masking && !attention.probability) {
    attention.probability =
        findMaskedQuotient(exponential, masking.getCondition());
    attention.zeroesEmptyRows = true;
  }
  if (!attention.probability)
    return false;
  matchEmptyRows();
  if (masking) {
    Value hidden = arith::ConstantOp::create(
        builder, masking.getLoc(),
        builder.getFloatAttr(logit.getType(),
                             -std::numeric_limits<double>::infinity()));
    logit = arith::SelectOp::create(builder, masking.getLoc(),
                                    masking.getCondition(), logit, hidden);
  }
  return isIndependent(logit, attention.score) &&
         isMultipleOfProbability(attention.weight) &&
         !dependents.contains(attention.value.tensor.getDefiningOp());
}

bool AttentionMatcher::match(unsigned weightsIndex) {
  attention.result = {last->getResult(0),
                      llvm::to_vector<6>(llvm::seq(space.size()))};
  std::optional<NamedOp> named = space.nameProducer(attention.result);
  if (!named || named->getUnnamed().size() != 1)
    return false;
  unsigned summed = named->getUnnamed().front();
  attention.keyLoop = space.addLoop(named->getExtent(summed));
  named->loops[summed] = {attention.keyLoop};
  attention.value = named->getInput(1 - weightsIndex);
  View weights = named->getInput(weightsIndex);
  if (named->getExtent(summed) < options.minLength ||
      !weights.has(attention.keyLoop) ||
      !attention.value.has(attention.keyLoop) ||
      !coverLoops(weights, attention.value, attention.result))
    return false;

  DenseSet<Value> visited;
  std::optional<NamedOp> product =
      findScores(weights, weights.loops.size(), visited);
  if (!product || !classifyLoops(*product) ||
      space.getExtent(attention.queryLoop) < options.minLength)
    return false;
  findDependents();
  attention.score =
      code.addArgument(getElementTypeOrSelf(scores.tensor), last.getLoc());
  attention.weight = fuse(weights);
  hasSoftmax = matchSoftmax();
  return hasSoftmax && (!hasOtherUses || matchBackward());
}

/// Starts again with finer loops whenever an op parts what `last` has merged.
static std::unique_ptr<Attention>
matchWithWeights(linalg::LinalgOp last, unsigned weightsIndex,
                 const RaisingOptions &options) {
  SmallVector<int64_t> extents(getTensorType(last->getResult(0)).getShape());
  llvm::erase(extents, 1);
  while (true) {
    auto attention = std::make_unique<Attention>(extents);
    AttentionMatcher matcher(*attention, last, options);
    if (matcher.match(weightsIndex))
      return attention;
    std::optional<LoopSpace::Cut> cut = attention->space.getMissingCut();
    if (!cut || cut->loop >= extents.size()) {
      if (options.warns && matcher.isBlocked())
        emitWarning(last.getLoc(),
                    "this attention is left as it is, since its scores or "
                    "weights have other uses than the gradients of its "
                    "queries, keys and values");
      return nullptr;
    }
    extents[cut->loop] /= cut->major;
    extents.insert(extents.begin() + cut->loop, cut->major);
  }
}

std::unique_ptr<Attention> mw::matchAttention(linalg::LinalgOp op,
                                              const RaisingOptions &options) {
  if (!AttentionMatcher::isContraction(op) || op.hasDynamicShape())
    return nullptr;
  std::unique_ptr<Attention> attention = matchWithWeights(op, 0, options);
  return attention ? std::move(attention) : matchWithWeights(op, 1, options);
}
