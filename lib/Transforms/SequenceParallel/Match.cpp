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

#include "Transforms/SequenceParallel/Attention.h"
#include "Utils/StructuredOps.h"
#include "Utils/Tensors.h"
#include "meshwright/Dialect/Ops.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

#include <map>

using namespace mlir;
using namespace mlir::mw;

static constexpr unsigned noLoop = Indexed::noLoop;

//===----------------------------------------------------------------------===//
// Following loops through ops
//===----------------------------------------------------------------------===//

namespace {
/// A Linalg op, with the attention's name for each of its loops.
struct NamedOp {
  linalg::LinalgOp op;
  Loops loops;
  /// Those that no result has, and that have no names yet.
  SmallVector<unsigned> reduced;

  Indexed getOperand(OpOperand *operand) {
    Indexed tensor{operand->get(), {}};
    for (AffineExpr expr : op.getMatchingIndexingMap(operand).getResults()) {
      auto loop = dyn_cast<AffineDimExpr>(expr);
      tensor.loops.push_back(loop ? loops[loop.getPosition()] : noLoop);
    }
    return tensor;
  }
  Indexed getInput(unsigned index) {
    return getOperand(op.getDpsInputOperand(index));
  }
};
} // namespace

/// Whether each dimension of the operands is one loop, or has extent one.
static bool hasPlainOperands(linalg::LinalgOp op) {
  if (op->getNumResults() != 1 || op.hasDynamicShape() ||
      op->hasAttr(MWDialect::shardingAttrName))
    return false;
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (!map.isProjectedPermutation(/*allowZeroInResults=*/true))
      return false;
    for (auto [expr, extent] :
         llvm::zip(map.getResults(), op.getShape(&operand)))
      if (extent == 0 || (extent != 1 && !isa<AffineDimExpr>(expr)))
        return false;
  }
  return true;
}

static std::optional<NamedOp> nameProducer(const Indexed &result) {
  auto op = result.tensor.getDefiningOp<linalg::LinalgOp>();
  if (!op || !hasPlainOperands(op))
    return std::nullopt;
  NamedOp named{op, Loops(op.getNumLoops(), noLoop), {}};
  for (auto [expr, name] : llvm::zip_equal(
           op.getIndexingMapsArray().back().getResults(), result.loops))
    if (auto loop = dyn_cast<AffineDimExpr>(expr))
      named.loops[loop.getPosition()] = name;
  for (auto [loop, extent] : llvm::enumerate(op.getStaticLoopRanges()))
    if (extent != 1 && named.loops[loop] == noLoop)
      named.reduced.push_back(loop);
  return named;
}

static Loops dropUnitLoops(Loops loops) {
  llvm::erase(loops, noLoop);
  return loops;
}

static SmallVector<int64_t> dropUnitExtents(Value tensor) {
  SmallVector<int64_t> shape(getTensorType(tensor).getShape());
  llvm::erase(shape, 1);
  return shape;
}

/// `tensor` before any reshapes that only add or drop extents of one.
static Indexed skipUnitReshapes(Indexed tensor) {
  while (
      isa_and_nonnull<tensor::CastOp, tensor::CollapseShapeOp,
                      tensor::ExpandShapeOp>(tensor.tensor.getDefiningOp())) {
    Indexed source{tensor.tensor.getDefiningOp()->getOperand(0), {}};
    if (dropUnitExtents(source.tensor) != dropUnitExtents(tensor.tensor))
      break;
    Loops names = dropUnitLoops(tensor.loops);
    const unsigned *next = names.begin();
    for (int64_t extent : source.getShape())
      source.loops.push_back(extent == 1 ? noLoop : *next++);
    tensor = std::move(source);
  }
  return tensor;
}

static bool startsFromZero(linalg::LinalgOp op) {
  auto start = dyn_cast_or_null<FloatAttr>(getSplatValue(op.getDpsInits()[0]));
  return start && start.getValue().isZero();
}

static bool isContraction(linalg::LinalgOp op) {
  return isSumOfProducts(op) && startsFromZero(op) &&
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
static Operation *getMappedOp(const Indexed &tensor) {
  Operation *op = tensor.tensor.getDefiningOp();
  return op && OpTrait::hasElementwiseMappableTraits(op) &&
                 op->getNumResults() == 1 &&
                 !op->hasAttr(MWDialect::shardingAttrName)
             ? op
             : nullptr;
}

/// The contraction from whose result `tensor` is made element by element.
static std::optional<NamedOp> findScores(Indexed tensor, size_t numLoops,
                                         DenseSet<Value> &visited) {
  if (dropUnitLoops(tensor.loops).size() != numLoops ||
      !visited.insert(tensor.tensor).second)
    return std::nullopt;
  tensor = skipUnitReshapes(tensor);
  if (Operation *op = getMappedOp(tensor))
    for (Value operand : op->getOperands())
      if (auto scores = findScores({operand, tensor.loops}, numLoops, visited))
        return scores;
  std::optional<NamedOp> named = nameProducer(tensor);
  if (!named || isContraction(named->op))
    return named;
  if (isElementwise(*named))
    for (OpOperand *input : named->op.getDpsInputOperands())
      if (auto scores = findScores(named->getOperand(input), numLoops, visited))
        return scores;
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Matcher
//===----------------------------------------------------------------------===//

namespace {
class Matcher {
public:
  Matcher(Attention &attention, linalg::LinalgOp last)
      : attention(attention), code(attention.code), last(last),
        builder(last.getContext()) {
    builder.setInsertionPointToEnd(&code.getBlock());
  }

  bool match(unsigned weightsIndex);

private:
  bool classifyLoops(NamedOp product);
  void findDependents();
  Value fuse(const Indexed &tensor);
  Value fuseProducer(const Indexed &tensor);
  Value fuseScalar(Value value, NamedOp &named, IRMapping &mapping);
  Value fuseReduction(const Indexed &tensor, NamedOp &named);
  bool matchSoftmax();
  void matchEmptyRows();
  bool isIndependent(Value root, Value limit);
  bool variesAlongKeys(Value root);
  void dropUnitDims();

  Attention &attention;
  ScoreCode &code;
  linalg::LinalgOp last;
  OpBuilder builder;
  Indexed scores;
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

bool Matcher::classifyLoops(NamedOp product) {
  scores = product.getOperand(product.op.getDpsInitOperand(0));
  scores.tensor = product.op->getResult(0);
  for (unsigned loop : product.reduced)
    product.loops[loop] = attention.nextLoop++;
  Indexed &query = attention.query = product.getInput(0);
  Indexed &key = attention.key = product.getInput(1);
  if (query.has(attention.keyLoop))
    std::swap(query, key);
  if (query.has(attention.keyLoop) ||
      product.op->getBlock() != last->getBlock())
    return false;

  // Grouped heads are the queries' own too, but the sequence is as long as the
  // keys', or else the longest.
  int64_t length = key.getExtent(attention.keyLoop);
  std::pair<bool, int64_t> best(false, 0);
  bool hasBatch = false;
  attention.rowLoops = dropUnitLoops(scores.loops);
  llvm::erase(attention.rowLoops, attention.keyLoop);
  for (unsigned loop : attention.rowLoops) {
    hasBatch |= key.has(loop);
    if (key.has(loop) || attention.value.has(loop))
      continue;
    std::pair fit(query.getExtent(loop) == length, query.getExtent(loop));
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

Value Matcher::fuse(const Indexed &tensor) {
  Indexed source = skipUnitReshapes(tensor);
  Value &known = fused[{source.tensor.getAsOpaquePointer(), source.loops}];
  if (!known)
    known = fuseProducer(source);
  return known;
}

Value Matcher::fuseProducer(const Indexed &tensor) {
  Location loc = tensor.tensor.getLoc();
  if (tensor.tensor == scores.tensor && tensor.loops == scores.loops)
    return attention.score;
  if (Attribute splat = getSplatValue(tensor.tensor))
    if (Value constant = arith::ConstantOp::materialize(
            builder, splat, tensor.getElementType(), loc))
      return constant;

  bool isDependent = dependents.contains(tensor.tensor.getDefiningOp());
  // A mask is made again for each block, instead of being kept whole.
  bool isSquare =
      tensor.has(attention.queryLoop) && tensor.has(attention.keyLoop);
  IRMapping mapping;
  if (Operation *op = getMappedOp(tensor); op && (isDependent || isSquare)) {
    for (Value operand : op->getOperands())
      if (isa<TensorType>(operand.getType()))
        mapping.map(operand, fuse({operand, tensor.loops}));
    Value scalar = builder.clone(*op, mapping)->getResult(0);
    scalar.setType(tensor.getElementType());
    return scalar;
  }

  std::optional<NamedOp> named = nameProducer(tensor);
  if (!named)
    return code.addInput(tensor);
  if ((isDependent || isSquare) && isElementwise(*named))
    return fuseScalar(named->op.getBlock()->getTerminator()->getOperand(0),
                      *named, mapping);

  Value reduced = isDependent ? fuseReduction(tensor, *named) : nullptr;
  return reduced ? reduced : code.addInput(tensor);
}

/// Null unless `named` is the first sum or conjunction along the keys.
Value Matcher::fuseReduction(const Indexed &tensor, NamedOp &named) {
  std::optional<Reduction> reduction = matchReduction(named.op, 0);
  if (!reduction || reduction->terms.size() != 1 ||
      !llvm::is_contained({Combiner::Sum, Combiner::And},
                          reduction->combiner) ||
      !(reduction->combiner == Combiner::Sum
            ? startsFromZero(named.op)
            : getSplatValue(named.op.getDpsInits()[0]) ==
                  builder.getBoolAttr(true)))
    return nullptr;
  RowReduction &row = reduction->combiner == Combiner::Sum ? sum : conjunction;
  if (row.result || named.reduced.size() != 1 ||
      tensor.has(attention.keyLoop) ||
      named.op.getStaticLoopRanges()[named.reduced.front()] !=
          scores.getExtent(attention.keyLoop))
    return nullptr;
  named.loops[named.reduced.front()] = attention.keyLoop;
  IRMapping mapping;
  row.result = code.addArgument(tensor.getElementType(), named.op.getLoc());
  row.term = fuseScalar(reduction->terms.front()->get(), named, mapping);
  return row.result;
}

Value Matcher::fuseScalar(Value value, NamedOp &named, IRMapping &mapping) {
  if (mapping.contains(value) || value.getParentBlock() != named.op.getBlock())
    return mapping.lookupOrDefault(value);
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    OpOperand *operand = named.op.getMatchingOpOperand(argument);
    mapping.map(value, named.op.isScalar(operand)
                           ? operand->get()
                           : fuse(named.getOperand(operand)));
  } else if (auto index = value.getDefiningOp<linalg::IndexOp>()) {
    unsigned loop = named.loops[index.getDim()];
    mapping.map(value, loop == noLoop ? buildIndex(builder, value.getLoc(), 0)
                                      : code.getPosition(loop, value.getLoc()));
  } else {
    for (Value operand : value.getDefiningOp()->getOperands())
      fuseScalar(operand, named, mapping);
    builder.clone(*value.getDefiningOp(), mapping);
  }
  return mapping.lookup(value);
}

static Value skipCasts(Value value) {
  while (isa_and_nonnull<arith::ExtFOp, arith::TruncFOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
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
    Value tensor = code.inputs.lookup(source).tensor;
    return source == attention.score || source == sum.result ||
           source == conjunction.result ||
           dependents.contains((tensor ? tensor : source).getDefiningOp());
  });
}

bool Matcher::variesAlongKeys(Value root) {
  return llvm::any_of(code.getSources(root), [&](Value source) {
    return source == attention.score ||
           code.getLoop(source) == attention.keyLoop ||
           code.inputs.lookup(source).has(attention.keyLoop);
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

bool Matcher::matchSoftmax() {
  auto exponential =
      sum.term ? skipCasts(sum.term).getDefiningOp<math::ExpOp>() : nullptr;
  if (!exponential)
    return false;
  // Whatever is taken off a whole row cancels, be it the maximum or not.
  attention.logit = exponential.getOperand();
  if (auto shift = skipCasts(attention.logit).getDefiningOp<arith::SubFOp>();
      shift && !variesAlongKeys(shift.getRhs()))
    attention.logit = shift.getLhs();
  for (Operation &op : code.getBlock())
    if (isQuotient(op, exponential, sum.result))
      attention.probability = op.getResult(0);
  if (!attention.probability)
    return false;
  matchEmptyRows();
  return isIndependent(attention.logit, attention.score) &&
         isIndependent(attention.weight, attention.probability) &&
         !dependents.contains(attention.value.tensor.getDefiningOp());
}

void Matcher::dropUnitDims() {
  OpBuilder before(last);
  auto squeeze = [&](Indexed &tensor) {
    tensor = {buildReshape(before, last.getLoc(), tensor.tensor,
                           dropUnitExtents(tensor.tensor)),
              dropUnitLoops(tensor.loops)};
  };
  SetVector<Value> used = code.getSources(attention.logit);
  used.insert_range(code.getSources(attention.weight, attention.probability));
  code.inputs.remove_if(
      [&](const auto &input) { return !used.contains(input.first); });
  for (Indexed &input : code.inputs.values())
    squeeze(input);
  for (Indexed *tensor : {&attention.query, &attention.key, &attention.value})
    squeeze(*tensor);
}

bool Matcher::match(unsigned weightsIndex) {
  Indexed result{last->getResult(0), {}};
  for (auto [dim, extent] : llvm::enumerate(result.getShape()))
    result.loops.push_back(extent == 1 ? noLoop : dim);
  std::optional<NamedOp> named = nameProducer(result);
  if (!named || named->reduced.size() != 1)
    return false;
  attention.resultLoops = dropUnitLoops(result.loops);
  attention.nextLoop = result.loops.size();
  attention.keyLoop = named->loops[named->reduced.front()] =
      attention.nextLoop++;
  attention.value = named->getInput(1 - weightsIndex);
  Indexed weights = named->getInput(weightsIndex);
  if (!weights.has(attention.keyLoop) ||
      !attention.value.has(attention.keyLoop))
    return false;

  DenseSet<Value> visited;
  std::optional<NamedOp> product =
      findScores(weights, dropUnitLoops(weights.loops).size(), visited);
  if (!product || !classifyLoops(*product))
    return false;
  findDependents();
  attention.score = code.addArgument(scores.getElementType(), last.getLoc());
  attention.weight = fuse(weights);
  if (!matchSoftmax())
    return false;
  if (hasOtherUses) {
    emitWarning(last.getLoc(), "this attention is left as it is, since its "
                               "scores or weights have other uses");
    return false;
  }
  dropUnitDims();
  return true;
}

std::unique_ptr<Attention> mw::matchAttention(linalg::LinalgOp op) {
  if (op->getNumResults() != 1 || !isContraction(op))
    return nullptr;
  for (unsigned weightsIndex : {0, 1}) {
    auto attention = std::make_unique<Attention>();
    if (Matcher(*attention, op).match(weightsIndex))
      return attention;
  }
  return nullptr;
}
