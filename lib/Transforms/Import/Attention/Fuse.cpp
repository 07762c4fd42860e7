//===- Fuse.cpp - From ops on scores to scalar code -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/StructuredOps.h"
#include "Builders/Tensors.h"
#include "Transforms/Import/Attention/Matcher.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::mw;

static bool hasScalarBody(linalg::LinalgOp op) {
  return llvm::all_of(*op.getBlock(), [](Operation &nested) {
    return nested.getNumRegions() == 0 && isMemoryEffectFree(&nested) &&
           llvm::none_of(nested.getOperandTypes(), llvm::IsaPred<ShapedType>);
  });
}

bool AttentionMatcher::isElementwise(NamedOp &named) {
  return named.getUnnamed().empty() && hasScalarBody(named.op) &&
         !readsOperand(named.op, named.op.getDpsInitOperand(0));
}

/// Whether `op` is a scalar op that is applied to whole tensors.
bool AttentionMatcher::isMapped(Operation *op) {
  return op && OpTrait::hasElementwiseMappableTraits(op) &&
         op->getNumResults() == 1 && !op->hasAttr(MWDialect::shardingAttrName);
}

/// Whether `value` is a constant that counts from zero.
static bool isCountingTable(Value value) {
  DenseIntElementsAttr table;
  return matchPattern(value, m_Constant(&table)) &&
         llvm::all_of(llvm::enumerate(table), [](const auto &entry) {
           return entry.value().isNonNegative() &&
                  entry.value() == entry.index();
         });
}

/// Whether a few ops make the integers of `value` from nothing, as for an iota.
static bool isMadeOfPositions(Value value, unsigned depth = 0) {
  constexpr unsigned maxDepth = 8;
  Operation *op = value.getDefiningOp();
  if (!op || depth > maxDepth || !getElementTypeOrSelf(value).isIntOrIndex())
    return false;
  if (getSplatValue(value) || isCountingTable(value))
    return true;
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  return (structured || isPlainReshape(op) ||
          OpTrait::hasElementwiseMappableTraits(op)) &&
         llvm::all_of(op->getOpOperands(), [&](OpOperand &use) {
           return (structured && structured.isDpsInit(&use)) ||
                  isMadeOfPositions(use.get(), depth + 1);
         });
}

Value AttentionMatcher::fuse(const View &tensor) {
  View source = tensor.skipReshapes();
  Value &known = fused[{source.tensor.getAsOpaquePointer(), source.loops}];
  if (!known)
    known = fuseProducer(source);
  return known;
}

Value AttentionMatcher::addInput(const View &tensor) {
  Value argument = code.addArgument(getElementTypeOrSelf(tensor.tensor),
                                    tensor.tensor.getLoc());
  code.inputs[argument] = tensor;
  return argument;
}

Value AttentionMatcher::fuseProducer(const View &tensor) {
  Location loc = tensor.tensor.getLoc();
  Type type = getElementTypeOrSelf(tensor.tensor);
  if (tensor.tensor == scores.tensor && tensor.loops == scores.loops)
    return attention.score;
  if (Attribute splat = getSplatValue(tensor.tensor))
    if (Value constant =
            arith::ConstantOp::materialize(builder, splat, type, loc))
      return constant;
  if (!isa<TensorType>(tensor.tensor.getType()))
    return addInput(tensor);
  if (tensor.loops.size() == 1 && isCountingTable(tensor.tensor))
    return buildElementCast(builder, loc,
                            code.getPosition(tensor.loops.front(), loc), type);

  Operation *op = tensor.tensor.getDefiningOp();
  // A mask is made again for each tile, instead of being kept whole, and a
  // single number may turn out to be a constant.
  bool isFused =
      dependents.contains(op) || tensor.loops.empty() ||
      (tensor.has(attention.queryLoop) && tensor.has(attention.keyLoop)) ||
      isMadeOfPositions(tensor.tensor);
  IRMapping mapping;
  if (isFused && isMapped(op)) {
    for (Value operand : op->getOperands())
      mapping.map(operand, fuse({operand, isa<TensorType>(operand.getType())
                                              ? tensor.loops
                                              : Loops()}));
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
  Value argument;
  if (dependents.contains(op))
    argument = fuseReduction(tensor, *named);
  else if (attention.backward && isContraction(named->op))
    argument = fuseWeightCotangent(*named);
  return argument ? argument : addInput(tensor);
}

/// Null unless `named` is a sum along the keys or of one term, or the first
/// conjunction along the keys.
Value AttentionMatcher::fuseReduction(const View &tensor, NamedOp &named) {
  std::optional<Reduction> reduction = matchReduction(named.op, 0);
  SmallVector<unsigned> reduced = named.getUnnamed();
  if (!reduction || reduction->terms.size() != 1 || !hasScalarBody(named.op))
    return nullptr;
  IRMapping mapping;
  if (reduced.empty() && isPlainSum(named.op))
    return fuseScalar(reduction->terms.front()->get(), named, mapping);
  if (reduced.size() != 1 || tensor.has(attention.keyLoop) ||
      named.getExtent(reduced.front()) != space.getExtent(attention.keyLoop))
    return nullptr;
  bool isConjunction =
      reduction->combiner == Combiner::And && !conjunction.result &&
      getSplatValue(named.op.getDpsInits()[0]) == builder.getBoolAttr(true);
  if (!isConjunction && !isPlainSum(named.op))
    return nullptr;

  named.loops[reduced.front()] = {attention.keyLoop};
  RowReduction row{
      code.addArgument(getElementTypeOrSelf(tensor.tensor), named.op.getLoc()),
      fuseScalar(reduction->terms.front()->get(), named, mapping)};
  (isConjunction ? conjunction : sums.emplace_back()) = row;
  return row.result;
}

Value AttentionMatcher::fuseScalar(Value scalar, NamedOp &named,
                                   IRMapping &mapping) {
  if (mapping.contains(scalar))
    return mapping.lookup(scalar);
  if (scalar.getParentBlock() != named.op.getBlock()) {
    mapping.map(scalar, fuse({scalar, {}}));
  } else if (auto argument = dyn_cast<BlockArgument>(scalar)) {
    mapping.map(scalar, fuse(named.getOperand(
                            named.op.getMatchingOpOperand(argument))));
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
    Operation *copy = builder.clone(*scalar.getDefiningOp(), mapping);
    // JAX makes even a zero by converting one.
    SmallVector<Value, 1> folded;
    if (llvm::all_of(copy->getOperands(),
                     [](Value operand) {
                       return matchPattern(operand, m_Constant());
                     }) &&
        succeeded(builder.tryFold(copy, folded)))
      mapping.map(scalar.getDefiningOp()->getResults(), folded);
  }
  return mapping.lookup(scalar);
}

/// Whether an argument of the code changes with the scores or their cotangents.
bool AttentionMatcher::isDependent(Value source) {
  if (Value tensor = code.inputs.lookup(source).tensor)
    return dependents.contains(tensor.getDefiningOp());
  return !code.getLoop(source);
}

/// Whether the scores reach `root` only through `limit`.
bool AttentionMatcher::isIndependent(Value root, Value limit) {
  return llvm::none_of(code.getSources(root, limit),
                       [&](Value source) { return isDependent(source); });
}

bool AttentionMatcher::variesAlongKeys(Value root) {
  return llvm::any_of(code.getSources(root), [&](Value source) {
    return source == attention.score || source == weightCotangent ||
           code.getLoop(source) == attention.keyLoop ||
           code.inputs.lookup(source).has(attention.keyLoop);
  });
}
