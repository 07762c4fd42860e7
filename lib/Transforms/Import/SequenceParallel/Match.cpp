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
#include "Transforms/Import/SequenceParallel/Attention.h"
#include "Transforms/Import/SequenceParallel/Views.h"
#include "meshwright/Dialect/Ops.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

#include <map>

using namespace mlir;
using namespace mlir::mw;

/// Whether the sum that `op` accumulates starts from zero, and only adds.
static bool isPlainSum(linalg::LinalgOp op, const Reduction &sum) {
  auto start = dyn_cast_or_null<FloatAttr>(getSplatValue(op.getDpsInits()[0]));
  return start && start.getValue().isZero() &&
         llvm::none_of(sum.chain, llvm::IsaPred<arith::SubFOp>);
}

static bool isContraction(linalg::LinalgOp op) {
  return isSumOfProducts(op) && isPlainSum(op, *matchReduction(op, 0)) &&
         llvm::all_of(op->getOperandTypes(), [](Type type) {
           return isa<TensorType>(type) && getElementTypeOrSelf(type).isFloat();
         });
}

static bool isElementwise(NamedOp &named) {
  return named.reduced.empty() &&
         !readsOperand(named.op, named.op.getDpsInitOperand(0)) &&
         llvm::all_of(*named.op.getBlock(), [](Operation &op) {
           return op.getNumRegions() == 0 && isMemoryEffectFree(&op);
         });
}

/// The op that makes `tensor`, if it is a scalar op applied to whole tensors.
static Operation *getMappedOp(const View &tensor) {
  Operation *op = tensor.tensor.getDefiningOp();
  return op && OpTrait::hasElementwiseMappableTraits(op) &&
                 op->getNumResults() == 1 &&
                 !op->hasAttr(MWDialect::shardingAttrName)
             ? op
             : nullptr;
}

namespace {
class Matcher {
public:
  /// `space` has the loops of the result of `last`, and no others yet.
  Matcher(Attention &attention, linalg::LinalgOp last, LoopSpace &space)
      : attention(attention), code(attention.code), last(last), space(space),
        builder(last.getContext()) {
    builder.setInsertionPointToEnd(&code.getBlock());
  }

  bool match(unsigned weightsIndex);

private:
  std::optional<NamedOp> findScores(View tensor, size_t numLoops,
                                    DenseSet<Value> &visited);
  bool classifyLoops(NamedOp product);
  void findDependents();
  Value fuse(const View &tensor);
  Value fuseProducer(const View &tensor);
  Value fuseScalar(Value scalar, NamedOp &named, IRMapping &mapping);
  Value fuseReduction(const View &tensor, NamedOp &named);
  Value addInput(const View &tensor);
  bool matchSoftmax();
  Value findQuotient(Value numerator);
  Value findMaskedQuotient(Value numerator, Value isVisible);
  void matchEmptyRows();
  bool isIndependent(Value root, Value limit);
  bool variesAlongKeys(Value root);
  void materializeViews();

  Attention &attention;
  ScoreCode &code;
  linalg::LinalgOp last;
  LoopSpace &space;
  OpBuilder builder;
  View query, key, value, scores;
  /// The tensor whose element each of some arguments of the code is.
  llvm::MapVector<Value, View> inputs;
  /// The ops before `last` that use the scores, and whether any others do.
  DenseSet<Operation *> dependents;
  bool hasOtherUses = false;
  std::map<std::pair<const void *, Loops>, Value> fused;
  /// An argument of the code for a reduction along the keys, and its term.
  struct RowReduction {
    Value result, term;
  };
  RowReduction sum, conjunction;
};
} // namespace

/// The contraction from whose result `tensor` is made element by element.
std::optional<NamedOp> Matcher::findScores(View tensor, size_t numLoops,
                                           DenseSet<Value> &visited) {
  if (tensor.loops.size() != numLoops ||
      !isa<TensorType>(tensor.tensor.getType()) ||
      !visited.insert(tensor.tensor).second)
    return std::nullopt;
  tensor = tensor.skipReshapes();
  if (Operation *op = getMappedOp(tensor))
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

bool Matcher::classifyLoops(NamedOp product) {
  scores = product.getOperand(product.op.getDpsInitOperand(0));
  scores.tensor = product.op->getResult(0);
  for (unsigned own : product.reduced)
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
    if (key.has(loop) || value.has(loop))
      continue;
    std::pair fit(space.getExtent(loop) == length, space.getExtent(loop));
    if (fit >= best)
      std::tie(best, attention.queryLoop) = std::pair(fit, loop);
  }
  // Otherwise the keys are the classes of a classifier.
  return best.second > 0 && (best.first || hasBatch);
}

void Matcher::findDependents() {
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

Value Matcher::fuse(const View &tensor) {
  View source = tensor.skipReshapes();
  Value &known = fused[{source.tensor.getAsOpaquePointer(), source.loops}];
  if (!known)
    known = fuseProducer(source);
  return known;
}

Value Matcher::addInput(const View &tensor) {
  Value argument = code.addArgument(getElementTypeOrSelf(tensor.tensor),
                                    tensor.tensor.getLoc());
  inputs[argument] = tensor;
  return argument;
}

Value Matcher::fuseProducer(const View &tensor) {
  Location loc = tensor.tensor.getLoc();
  Type type = getElementTypeOrSelf(tensor.tensor);
  if (tensor.tensor == scores.tensor && tensor.loops == scores.loops)
    return attention.score;
  if (Attribute splat = getSplatValue(tensor.tensor))
    if (Value constant =
            arith::ConstantOp::materialize(builder, splat, type, loc))
      return constant;

  bool isDependent = dependents.contains(tensor.tensor.getDefiningOp());
  // A mask is made again for each block, instead of being kept whole, and a
  // single number may turn out to be a constant.
  bool isFused =
      isDependent || tensor.loops.empty() ||
      (tensor.has(attention.queryLoop) && tensor.has(attention.keyLoop));
  IRMapping mapping;
  if (Operation *op = getMappedOp(tensor); op && isFused) {
    for (Value operand : op->getOperands())
      if (isa<TensorType>(operand.getType()))
        mapping.map(operand, fuse({operand, tensor.loops}));
    Value scalar = builder.clone(*op, mapping)->getResult(0);
    scalar.setType(type);
    return scalar;
  }

  std::optional<NamedOp> named = space.nameProducer(tensor);
  if (!named)
    return addInput(tensor);
  if (isFused && isElementwise(*named))
    return fuseScalar(named->op.getBlock()->getTerminator()->getOperand(0),
                      *named, mapping);

  Value reduced = isDependent ? fuseReduction(tensor, *named) : nullptr;
  return reduced ? reduced : addInput(tensor);
}

/// Null unless `named` is the first sum or conjunction along the keys.
Value Matcher::fuseReduction(const View &tensor, NamedOp &named) {
  std::optional<Reduction> reduction = matchReduction(named.op, 0);
  if (!reduction || reduction->terms.size() != 1 ||
      !llvm::is_contained({Combiner::Sum, Combiner::And},
                          reduction->combiner) ||
      !(reduction->combiner == Combiner::Sum
            ? isPlainSum(named.op, *reduction)
            : getSplatValue(named.op.getDpsInits()[0]) ==
                  builder.getBoolAttr(true)))
    return nullptr;
  RowReduction &row = reduction->combiner == Combiner::Sum ? sum : conjunction;
  if (row.result || named.reduced.size() != 1 ||
      tensor.has(attention.keyLoop) ||
      named.getExtent(named.reduced.front()) !=
          space.getExtent(attention.keyLoop))
    return nullptr;
  named.loops[named.reduced.front()] = {attention.keyLoop};
  IRMapping mapping;
  row.result =
      code.addArgument(getElementTypeOrSelf(tensor.tensor), named.op.getLoc());
  row.term = fuseScalar(reduction->terms.front()->get(), named, mapping);
  return row.result;
}

Value Matcher::fuseScalar(Value scalar, NamedOp &named, IRMapping &mapping) {
  if (mapping.contains(scalar) ||
      scalar.getParentBlock() != named.op.getBlock())
    return mapping.lookupOrDefault(scalar);
  if (auto argument = dyn_cast<BlockArgument>(scalar)) {
    OpOperand *operand = named.op.getMatchingOpOperand(argument);
    mapping.map(scalar, named.op.isScalar(operand)
                            ? operand->get()
                            : fuse(named.getOperand(operand)));
  } else if (auto index = scalar.getDefiningOp<linalg::IndexOp>()) {
    Location loc = scalar.getLoc();
    Value position;
    for (unsigned loop : named.loops[index.getDim()]) {
      Value minor = code.getPosition(loop, loc);
      if (position) {
        Value extent = buildIndex(builder, loc, space.getExtent(loop));
        Value major = arith::MulIOp::create(builder, loc, position, extent);
        minor = arith::AddIOp::create(builder, loc, major, minor);
      }
      position = minor;
    }
    mapping.map(scalar, position ? position : buildIndex(builder, loc, 0));
  } else {
    for (Value operand : scalar.getDefiningOp()->getOperands())
      fuseScalar(operand, named, mapping);
    builder.clone(*scalar.getDefiningOp(), mapping);
  }
  return mapping.lookup(scalar);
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

/// Whether the scores reach `root` only through `limit`.
bool Matcher::isIndependent(Value root, Value limit) {
  return llvm::none_of(code.getSources(root, limit), [&](Value source) {
    Value tensor = inputs.lookup(source).tensor;
    return source == attention.score || source == sum.result ||
           source == conjunction.result ||
           dependents.contains((tensor ? tensor : source).getDefiningOp());
  });
}

bool Matcher::variesAlongKeys(Value root) {
  return llvm::any_of(code.getSources(root), [&](Value source) {
    return source == attention.score ||
           code.getLoop(source) == attention.keyLoop ||
           inputs.lookup(source).has(attention.keyLoop);
  });
}

/// Takes out `all(logit == -inf) ? 0 : probability`, which PyTorch adds.
void Matcher::matchEmptyRows() {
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
Value Matcher::findQuotient(Value numerator) {
  for (Operation &op : code.getBlock())
    if (isQuotient(op, numerator, sum.result))
      return op.getResult(0);
  return nullptr;
}

/// `value`, if it is `condition ? x : 0`.
static arith::SelectOp getMasking(Value value) {
  auto select = value.getDefiningOp<arith::SelectOp>();
  if (!select)
    return nullptr;
  Value other = skipCasts(select.getFalseValue());
  bool isZero = matchPattern(other, m_AnyZeroFloat()) ||
                matchPattern(other, m_Op<arith::SIToFPOp>(m_Zero()));
  return isZero ? select : nullptr;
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
Value Matcher::findMaskedQuotient(Value numerator, Value isVisible) {
  Value quotient = findQuotient(numerator);
  for (auto select : code.getBlock().getOps<arith::SelectOp>())
    if (getMasking(select) && skipCasts(select.getTrueValue()) == quotient &&
        areEqual(select.getCondition(), isVisible))
      return select;
  return nullptr;
}

bool Matcher::matchSoftmax() {
  if (!sum.term)
    return false;
  Value term = skipCasts(sum.term);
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
        (logit != exponential.getOperand() &&
         isIndependent(shift.getRhs(), nullptr)))
      break;
    logit = shift.getLhs();
  }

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
         isIndependent(attention.weight, attention.probability) &&
         !dependents.contains(value.tensor.getDefiningOp());
}

void Matcher::materializeViews() {
  OpBuilder before(last);
  auto materialize = [&](const View &view) {
    return space.materialize(before, last.getLoc(), view);
  };
  SetVector<Value> used = code.getSources(attention.logit);
  used.insert_range(code.getSources(attention.weight, attention.probability));
  for (const auto &[argument, input] : inputs)
    if (used.contains(argument))
      code.inputs[argument] = materialize(input);
  attention.query = materialize(query);
  attention.key = materialize(key);
  attention.value = materialize(value);
  attention.hasBatchOfOne = getTensorType(query.tensor).getDimSize(0) == 1;
  attention.nextLoop = space.size();
}

bool Matcher::match(unsigned weightsIndex) {
  attention.resultLoops = llvm::to_vector<6>(llvm::seq(space.size()));
  View result{last->getResult(0), attention.resultLoops};
  std::optional<NamedOp> named = space.nameProducer(result);
  if (!named || named->reduced.size() != 1)
    return false;
  attention.keyLoop = space.addLoop(named->getExtent(named->reduced.front()));
  named->loops[named->reduced.front()] = {attention.keyLoop};
  value = named->getInput(1 - weightsIndex);
  View weights = named->getInput(weightsIndex);
  if (!weights.has(attention.keyLoop) || !value.has(attention.keyLoop) ||
      !coverLoops(weights, value, result))
    return false;

  DenseSet<Value> visited;
  std::optional<NamedOp> product =
      findScores(weights, weights.loops.size(), visited);
  if (!product || !classifyLoops(*product))
    return false;
  findDependents();
  attention.score =
      code.addArgument(getElementTypeOrSelf(scores.tensor), last.getLoc());
  attention.weight = fuse(weights);
  if (!matchSoftmax())
    return false;
  if (hasOtherUses) {
    emitWarning(last.getLoc(), "this attention is left as it is, since its "
                               "scores or weights have other uses");
    return false;
  }
  materializeViews();
  return true;
}

/// Starts again with finer loops whenever an op parts what `last` has merged.
static std::unique_ptr<Attention> matchWithWeights(linalg::LinalgOp last,
                                                   unsigned weightsIndex) {
  SmallVector<int64_t> extents(getTensorType(last->getResult(0)).getShape());
  llvm::erase(extents, 1);
  while (true) {
    auto attention = std::make_unique<Attention>();
    LoopSpace space(extents);
    if (Matcher(*attention, last, space).match(weightsIndex))
      return attention;
    std::optional<LoopSpace::Cut> cut = space.getMissingCut();
    if (!cut || cut->loop >= extents.size())
      return nullptr;
    extents[cut->loop] /= cut->major;
    extents.insert(extents.begin() + cut->loop, cut->major);
  }
}

std::unique_ptr<Attention> mw::matchAttention(linalg::LinalgOp op) {
  if (op->getNumResults() != 1 || op.hasDynamicShape() || !isContraction(op))
    return nullptr;
  std::unique_ptr<Attention> attention = matchWithWeights(op, 0);
  return attention ? std::move(attention) : matchWithWeights(op, 1);
}
