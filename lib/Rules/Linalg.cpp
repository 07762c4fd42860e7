//===- Linalg.cpp - Rules from indexing maps and bodies -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Rules/Linalg.h"
#include "Builders/StructuredOps.h"
#include "Builders/Tensors.h"
#include "Dialect/Combiners.h"
#include "Dialect/SizeHints.h"
#include "Rules/Linearity.h"
#include "Rules/Models.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::mw;

namespace {

/// An affine expression as a sum of loops with positive coefficients.
struct LinearExpr {
  llvm::SmallMapVector<unsigned, int64_t, 2> coefficients;
  int64_t constant = 0;

  /// Adds `scale * expr`, or returns false if that is no such sum.
  bool add(AffineExpr expr, int64_t scale = 1);
};

class RuleBuilder {
public:
  /// Fills `rule` in place, since a rule is costly to move.
  RuleBuilder(linalg::LinalgOp op, ShardingRule &rule)
      : op(op), maps(op.getIndexingMapsArray()), rule(rule) {}

  void build();

private:
  void addLoopFactors();
  void mapDims(OpOperand &operand, DimRules &dims);
  DimRule mapCompoundDim(AffineExpr expr, int64_t extent, bool isInput);
  void addOperandsAndResults();
  void classifyLoops();
  void addCapturedValues();
  void addIndexedFactors();
  void forbid(unsigned loop) {
    rule.factors[loop].kind = FactorKind::Unsplittable;
  }

  linalg::LinalgOp op;
  SmallVector<AffineMap> maps;
  ShardingRule &rule;
  /// Whether the op assigns every element of every result.
  bool coversResults = true;
  /// Whether some loop revisits elements of a result.
  bool accumulates = false;
  /// Whether devices can work on parts and combine their results afterwards.
  bool hasCombiners = false;
};

} // namespace

bool LinearExpr::add(AffineExpr expr, int64_t scale) {
  if (auto loop = dyn_cast<AffineDimExpr>(expr)) {
    coefficients[loop.getPosition()] += scale;
    return scale > 0;
  }
  if (auto value = dyn_cast<AffineConstantExpr>(expr)) {
    constant += scale * value.getValue();
    return true;
  }
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (expr.getKind() == AffineExprKind::Add)
    return add(binary.getLHS(), scale) && add(binary.getRHS(), scale);
  if (expr.getKind() != AffineExprKind::Mul)
    return false;
  auto factor = dyn_cast<AffineConstantExpr>(binary.getRHS());
  return factor && add(binary.getLHS(), scale * factor.getValue());
}

void RuleBuilder::addLoopFactors() {
  // A loop counts as dynamic if any operand has it so. Unless all do, it stays
  // whole, since only a static dimension can be padded.
  SmallVector<int64_t> extents(maps.front().getNumDims(), 0);
  llvm::SmallBitVector hasStatic(extents.size());
  for (auto [operand, map] : llvm::zip_equal(op->getOpOperands(), maps)) {
    for (auto [expr, extent] :
         llvm::zip(map.getResults(), op.getShape(&operand))) {
      auto loop = dyn_cast<AffineDimExpr>(expr);
      if (!loop)
        continue;
      if (ShapedType::isStatic(extent))
        hasStatic.set(loop.getPosition());
      if (ShapedType::isStatic(extents[loop.getPosition()]))
        extents[loop.getPosition()] = extent;
    }
  }
  rule.addFactors(extents);
  for (auto [loop, factor] : llvm::enumerate(rule.factors))
    if (!hasStatic[loop])
      allowDynamicSplit(op, factor);
}

/// A dimension indexed by something like `2 * row + tap` is a window over the
/// longest of those loops; the others run whole inside it.
DimRule RuleBuilder::mapCompoundDim(AffineExpr expr, int64_t extent,
                                    bool isInput) {
  LinearExpr linear;
  bool isWindow = isInput && ShapedType::isStatic(extent) && linear.add(expr) &&
                  !linear.coefficients.empty() &&
                  llvm::all_of(linear.coefficients, [&](const auto &term) {
                    return ShapedType::isStatic(rule.factors[term.first].size);
                  });
  if (!isWindow) {
    expr.walk([&](AffineExpr part) {
      if (auto loop = dyn_cast<AffineDimExpr>(part))
        forbid(loop.getPosition());
    });
    return {};
  }

  auto [longest, stride] = *llvm::max_element(
      linear.coefficients, [&](const auto &lhs, const auto &rhs) {
        return rule.factors[lhs.first].size < rule.factors[rhs.first].size;
      });
  // The local op keeps its map, constant included, so the window starts at 0.
  Window window{stride, 0, linear.constant + 1};
  for (auto [loop, coefficient] : linear.coefficients) {
    if (loop == longest)
      continue;
    window.span +=
        coefficient * std::max<int64_t>(rule.factors[loop].size - 1, 0);
    forbid(loop);
  }
  return {longest, window};
}

void RuleBuilder::mapDims(OpOperand &operand, DimRules &dims) {
  llvm::SmallBitVector seen(rule.factors.size());
  bool isInput = !isInit(operand);
  for (auto [expr, extent] :
       llvm::zip(maps[operand.getOperandNumber()].getResults(),
                 op.getShape(&operand))) {
    auto loop = dyn_cast<AffineDimExpr>(expr);
    if (loop)
      dims.emplace_back(loop.getPosition());
    else
      dims.push_back(mapCompoundDim(expr, extent, isInput));
    if (!isInput && !loop && extent != 1)
      coversResults = false;
    // A diagonal: splitting the loop would use its axes on two dimensions.
    for (unsigned factor : dims.back().factors) {
      if (seen.test(factor)) {
        forbid(factor);
        coversResults &= isInput;
      }
      seen.set(factor);
    }
  }
}

void RuleBuilder::addOperandsAndResults() {
  for (OpOperand &operand : op->getOpOperands()) {
    OperandRule &added = rule.operands.emplace_back();
    added.use = &operand;
    mapDims(operand, added.dims);
    if (isInit(operand))
      rule.results.emplace_back().dims = added.dims;
  }
  for (OperandRule &operand : rule.operands)
    if (!readsOperand(op, operand.use) &&
        (coversResults || !isInit(*operand.use)))
      operand.role = OperandRole::Ignored;
}

void RuleBuilder::classifyLoops() {
  SmallVector<unsigned> numCarriers(rule.factors.size(), 0);
  for (const ResultRule &result : rule.results)
    for (const DimRule &dim : result.dims)
      for (unsigned factor : dim.factors)
        ++numCarriers[factor];
  accumulates = llvm::any_of(
      numCarriers, [&](unsigned count) { return count < rule.results.size(); });

  hasCombiners = coversResults;
  for (auto [index, result] : llvm::enumerate(rule.results)) {
    std::optional<Combiner> combiner;
    if (!accumulates)
      combiner = getLookupCombiner(getElementTypeOrSelf(op->getResult(index)));
    else if (std::optional<Reduction> reduction = matchReduction(op, index))
      combiner = reduction->combiner;
    hasCombiners &= combiner.has_value();
    result.combiner = combiner.value_or(Combiner::Sum);
  }

  for (auto [factor, count] : llvm::zip_equal(rule.factors, numCarriers))
    if (factor.kind == FactorKind::Parallel && count < rule.results.size())
      factor.kind = count == 0 && hasCombiners ? FactorKind::Reduced
                                               : FactorKind::Unsplittable;

  if (!accumulates || !hasCombiners)
    return;
  for (auto [init, result] : llvm::zip_equal(
           MutableArrayRef(rule.operands).take_back(rule.results.size()),
           rule.results)) {
    Attribute start = getSplatValue(init.use->get());
    bool isHarmless = start && canCombineRepeatedly(result.combiner, start);
    init.role = isHarmless ? OperandRole::Ignored : OperandRole::Accumulator;
    init.combiner = result.combiner;
  }
}

void RuleBuilder::addCapturedValues() {
  visitUsedValuesDefinedAbove(op->getRegions(), [&](OpOperand *use) {
    auto type = dyn_cast<RankedTensorType>(use->get().getType());
    if (!type) {
      if (isa<FloatType, ComplexType>(use->get().getType()))
        rule.operands.push_back({use, {}});
      return;
    }
    DimRules &dims =
        rule.operands.emplace_back(OperandRule{use, DimRules(type.getRank())})
            .dims;
    auto extract = dyn_cast<tensor::ExtractOp>(use->getOwner());
    if (!extract)
      return;
    // A dimension that is read at a loop's own index behaves like an input's.
    llvm::SmallBitVector seen(rule.factors.size());
    for (auto [position, dim, index, extent] :
         llvm::enumerate(dims, extract.getIndices(), type.getShape())) {
      auto loop = index.getDefiningOp<linalg::IndexOp>();
      if (!loop || loop->getParentOfType<linalg::LinalgOp>() != op ||
          seen.test(loop.getDim()) ||
          rule.factors[loop.getDim()].size != extent ||
          (ShapedType::isDynamic(extent) && !coversDim(extract, position)))
        continue;
      seen.set(loop.getDim());
      dim = DimRule(loop.getDim());
    }
  });
}

/// Lets the largest table stay split. With two, an iteration might need rows
/// from two devices.
void RuleBuilder::addIndexedFactors() {
  auto isIndexed = [](const DimRule &dim, int64_t extent) {
    return dim.factors.empty() && ShapedType::isStatic(extent) && extent > 1;
  };
  OperandRule *table = nullptr;
  double largest = 0;
  for (OperandRule &operand : rule.operands) {
    auto extract = dyn_cast<tensor::ExtractOp>(operand.use->getOwner());
    if (!extract || extract->getBlock() != op.getBlock())
      continue;
    double size = 1;
    bool hasIndexedDim = false;
    for (auto [dim, extent] : llvm::zip_equal(
             operand.dims, extract.getTensor().getType().getShape())) {
      size *= static_cast<double>(std::max<int64_t>(extent, 1));
      hasIndexedDim |= isIndexed(dim, extent);
    }
    if (hasIndexedDim && size > largest) {
      table = &operand;
      largest = size;
    }
  }
  if (!table)
    return;
  for (auto [dim, extent] : llvm::zip_equal(
           table->dims, getTensorType(table->use->get()).getShape()))
    if (isIndexed(dim, extent))
      dim = DimRule(rule.addFactor(extent, FactorKind::Indexed));
}

void RuleBuilder::build() {
  addLoopFactors();
  addOperandsAndResults();
  classifyLoops();
  addCapturedValues();
  if (hasCombiners)
    addIndexedFactors();
  rule.isContraction = accumulates && isSumOfProducts(op);
  bool onlySums = llvm::all_of(rule.results, [](const ResultRule &result) {
    return result.combiner == Combiner::Sum;
  });
  if (hasCombiners && onlySums && !rule.isContraction)
    addLinearFactorIfAny(rule, op);
}

/// An assertion is the one effect that may as well happen on another device.
static bool hasOnlyAssertions(Operation *op) {
  if (!op->hasTrait<OpTrait::HasRecursiveMemoryEffects>())
    return isa<cf::AssertOp>(op) || isMemoryEffectFree(op);
  return llvm::all_of(op->getRegions(), [](Region &region) {
    return llvm::all_of(llvm::make_pointer_range(region.getOps()),
                        hasOnlyAssertions);
  });
}

static FailureOr<ShardingRule> getStructuredRule(linalg::LinalgOp op) {
  FailureOr<ShardingRule> rule;
  if (op->getNumResults() != 0 && op.hasPureTensorSemantics() &&
      llvm::all_of(llvm::make_pointer_range(*op.getBlock()), hasOnlyAssertions))
    RuleBuilder(op, rule.emplace()).build();
  return rule;
}

namespace {

struct StructuredModel : SharedRuleModel<StructuredModel> {
  FailureOr<ShardingRule> getShardingRule(Operation *op) const {
    return getStructuredRule(cast<linalg::LinalgOp>(op));
  }
  void localize(Operation *op, RewriterBase &rewriter,
                const OpPartition &partition) const {
    localizeStructuredOp(rewriter, cast<linalg::LinalgOp>(op), partition);
  }
};

/// `mw-prepare` takes softmax apart, after which its dimension can be split
/// too.
struct SoftmaxModel : RuleModel<SoftmaxModel, linalg::SoftmaxOp> {
  FailureOr<ShardingRule> getShardingRule(Operation *op) const {
    if (op->getNumResults() == 0)
      return failure();
    ShardingRule rule = ShardingRule::getElementwise(op);
    rule.factors[cast<linalg::SoftmaxOp>(op).getDimension()].kind =
        FactorKind::Unsplittable;
    rule.operands.back().role = OperandRole::Ignored;
    return rule;
  }
};

} // namespace

void mw::registerLinalgRules(DialectRegistry &registry) {
  registry.addExtension(
      +[](MLIRContext *context, linalg::LinalgDialect *dialect) {
        StructuredModel::attachIf(dialect, [](OperationName name) {
          return name.hasInterface<linalg::LinalgOp>();
        });
        linalg::SoftmaxOp::attachInterface<SoftmaxModel>(*context);
      });
}
