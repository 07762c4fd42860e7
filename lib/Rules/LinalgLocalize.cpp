//===- LinalgLocalize.cpp - One device's part of a structured op ----------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The maps stay as they are. The body changes if it reads a position, since
// positions are global; if a table is split, since other devices hold some of
// its rows; and if a loop ends in padding, which must neither trap nor reach a
// reduction.
//
//===----------------------------------------------------------------------===//

#include "Builders/DynamicBlocks.h"
#include "Builders/SliceBounds.h"
#include "Builders/StructuredOps.h"
#include "Builders/Tensors.h"
#include "Dialect/Combiners.h"
#include "Rules/Linalg.h"
#include "Rules/Models.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

namespace {

class Localizer {
public:
  Localizer(RewriterBase &rewriter, linalg::LinalgOp op,
            const OpPartition &partition)
      : rewriter(rewriter), op(op), loc(op.getLoc()), partition(partition),
        rule(partition.getRule()), numLoops(op.getNumLoops()),
        offsets(rule.factors.size()) {}

  void run();

private:
  void findLocalReads();
  bool mayTrap(Operation *root) const;
  bool maskContractionInputs(ArrayRef<unsigned> loops);
  void rewriteBody(ArrayRef<unsigned> paddedLoops,
                   ArrayRef<unsigned> maskedLoops);
  void makeIndicesGlobal();
  Value makeLookupLocal();
  void guard(Operation *nested, Value condition);
  void maskResults(Value keep);

  Value getOffset(unsigned factor);
  Value buildLoopExtent(unsigned loop);
  void checkDynamicReads();
  Value buildLoopsAreValid(ArrayRef<unsigned> loops);
  Value buildBoth(Value first, Value second);

  RewriterBase &rewriter;
  linalg::LinalgOp op;
  Location loc;
  const OpPartition &partition;
  const ShardingRule &rule;
  unsigned numLoops;
  SmallVector<Value> offsets;
  /// Indices of captured tensors that are split along with a loop.
  llvm::SmallPtrSet<OpOperand *, 4> localIndices;
  /// The read of a table whose indexed dimensions are split, if there is one.
  tensor::ExtractOp lookup;
  ArrayRef<DimRule> lookupDims;
};

} // namespace

Value Localizer::buildLoopExtent(unsigned loop) {
  Value operand;
  unsigned dim = 0;
  // A dynamic loop has its extent from such a dimension.
  (void)op.mapIterationSpaceDimToOperandDim(loop, operand, dim);
  return tensor::DimOp::create(rewriter, loc, operand, dim);
}

/// A captured tensor is split with a loop that was as long at the hinted sizes.
void Localizer::checkDynamicReads() {
  for (const OperandRule &operand : rule.operands) {
    if (operand.use->getOwner() == op)
      continue;
    for (auto [index, dim] : llvm::enumerate(operand.dims))
      if (partition.isSplit(dim) &&
          ShapedType::isDynamic(rule.factors[dim.factors.front()].size))
        assertExtentIs(rewriter, loc,
                       tensor::getMixedSize(rewriter, loc, operand.use->get(),
                                            static_cast<int64_t>(index)),
                       buildLoopExtent(dim.factors.front()), uncoveredMessage);
  }
}

Value Localizer::getOffset(unsigned factor) {
  if (!offsets[factor]) {
    OpBuilder::InsertionGuard insertion(rewriter);
    rewriter.setInsertionPoint(op);
    offsets[factor] =
        ShapedType::isStatic(rule.factors[factor].size)
            ? buildBlockOffset(rewriter, loc, partition, factor)
            : buildDynamicBlockOffset(rewriter, loc, partition.getMesh(),
                                      partition.getAxes(factor),
                                      buildLoopExtent(factor));
  }
  return offsets[factor];
}

Value Localizer::buildLoopsAreValid(ArrayRef<unsigned> loops) {
  if (loops.empty())
    return nullptr;
  return buildIsValid(
      rewriter, loc, llvm::map_to_vector(loops, [&](unsigned loop) {
        return PaddedDim{loop, getOffset(loop), rule.factors[loop].size};
      }));
}

/// `first && second`, where null is true. Unlike `andi`, a select does not let
/// a `second` that was computed from padding poison the result.
Value Localizer::buildBoth(Value first, Value second) {
  if (!first || !second)
    return first ? first : second;
  return arith::SelectOp::create(rewriter, loc, first, second, first);
}

void Localizer::findLocalReads() {
  for (const OperandRule &operand : rule.operands) {
    auto extract = dyn_cast<tensor::ExtractOp>(operand.use->getOwner());
    if (!extract)
      continue;
    for (auto [dim, index] :
         llvm::zip_equal(operand.dims, extract.getIndicesMutable())) {
      if (dim.factors.empty())
        continue;
      if (dim.factors.front() < numLoops)
        localIndices.insert(&index);
      else if (partition.isSplit(dim))
        std::tie(lookup, lookupDims) =
            std::pair(extract, ArrayRef(operand.dims));
    }
  }
}

bool Localizer::mayTrap(Operation *root) const {
  if (root == lookup)
    return true;
  if (isa<tensor::DimOp, tensor::ExtractOp, tensor::ExtractSliceOp,
          tensor::InsertOp, tensor::InsertSliceOp>(root))
    return llvm::any_of(root->getOpOperands(), [&](OpOperand &use) {
      Value value = use.get();
      // A guard may have made it without elements.
      if (auto type = dyn_cast<TensorType>(value.getType()))
        return !type.hasStaticShape() &&
               value.getParentBlock() == root->getBlock();
      return value.getType().isIndex() && !localIndices.contains(&use) &&
             !matchPattern(value, m_Constant());
    });
  if (isIntegerDivision(root)) {
    APInt divisor;
    return !matchPattern(root->getOperand(1), m_ConstantInt(&divisor)) ||
           !divisor.isStrictlyPositive();
  }
  // These divide by their operands.
  if (auto apply = dyn_cast<affine::AffineApplyOp>(root))
    return !apply.getAffineMap().getResult(0).isPureAffine();
  if (isa<affine::AffineDelinearizeIndexOp, affine::AffineMaxOp,
          affine::AffineMinOp>(root))
    return true;
  // A region may branch or loop on what the padding holds.
  return root->getNumRegions() > 0 || !isMemoryEffectFree(root);
}

/// Zeroes the padding of both inputs, which keeps the op a plain contraction.
/// Fails unless both carry all `loops` as whole dimensions.
bool Localizer::maskContractionInputs(ArrayRef<unsigned> loops) {
  if (!rule.isContraction)
    return false;
  std::array<SmallVector<unsigned>, 2> dims;
  for (auto [input, inputDims] : llvm::zip(rule.operands, dims)) {
    for (auto [index, dim] : llvm::enumerate(input.dims))
      if (!dim.window && !dim.factors.empty() &&
          llvm::is_contained(loops, dim.factors.front()))
        inputDims.push_back(index);
    if (inputDims.size() != loops.size())
      return false;
  }
  for (auto [input, inputDims] : llvm::zip(rule.operands, dims)) {
    auto padded =
        llvm::map_to_vector(inputDims, [&, &input = input](unsigned dim) {
          unsigned loop = input.dims[dim].factors.front();
          return PaddedDim{dim, getOffset(loop), rule.factors[loop].size};
        });
    Value tensor = input.use->get();
    Value zero = buildZero(rewriter, loc, getElementTypeOrSelf(tensor));
    input.use->set(maskPadding(rewriter, loc, tensor, padded, zero));
  }
  return true;
}

void Localizer::makeIndicesGlobal() {
  op.getBlock()->walk([&](linalg::IndexOp index) {
    if (index->getParentOfType<linalg::LinalgOp>() != op ||
        !partition.isSplit(index.getDim()))
      return;
    SmallVector<OpOperand *> uses;
    for (OpOperand &use : index->getUses())
      if (!localIndices.contains(&use))
        uses.push_back(&use);
    if (uses.empty())
      return;
    rewriter.setInsertionPointAfter(index);
    Value global =
        arith::AddIOp::create(rewriter, loc, index, getOffset(index.getDim()));
    for (OpOperand *use : uses)
      use->set(global);
  });
}

/// Points the lookup at this device's rows, and returns whether it is to read.
/// An index outside the whole table is read everywhere. It is outside the first
/// block too, so it fails there as it would on one device.
Value Localizer::makeLookupLocal() {
  Value owned;
  for (auto [dim, index] :
       llvm::zip_equal(lookupDims, lookup.getIndicesMutable())) {
    if (localIndices.contains(&index) || !partition.isSplit(dim))
      continue;
    unsigned factor = dim.factors.front();
    Value isOutside = arith::CmpIOp::create(
        rewriter, loc, arith::CmpIPredicate::uge, index.get(),
        buildIndex(rewriter, loc, rule.factors[factor].size));
    index.set(
        arith::SubIOp::create(rewriter, loc, index.get(), getOffset(factor)));
    Value isHere = buildIsInRange(rewriter, loc, index.get(), 0,
                                  partition.getBlockExtent(factor));
    owned = buildBoth(owned,
                      arith::OrIOp::create(rewriter, loc, isHere, isOutside));
  }
  return owned;
}

/// Zero, or a tensor whose elements are undefined.
static Value buildPlaceholder(OpBuilder &builder, Location loc, Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return buildZero(builder, loc, type);
  SmallVector<Value> extents;
  while (extents.size() < tensor.getNumDynamicDims())
    extents.push_back(buildIndex(builder, loc, 0));
  return tensor::EmptyOp::create(builder, loc, tensor, extents);
}

/// Runs `nested` only if `condition` holds.
void Localizer::guard(Operation *nested, Value condition) {
  rewriter.setInsertionPoint(nested);
  bool hasResults = nested->getNumResults() > 0;
  auto branch =
      scf::IfOp::create(rewriter, nested->getLoc(), nested->getResultTypes(),
                        condition, /*withElseRegion=*/hasResults);
  rewriter.replaceAllOpUsesWith(nested, branch);
  rewriter.moveOpBefore(nested, branch.thenBlock(),
                        branch.thenBlock()->begin());
  if (!hasResults)
    return;
  rewriter.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(rewriter, loc, nested->getResults());
  rewriter.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(
      rewriter, loc,
      llvm::map_to_vector(nested->getResultTypes(), [&](Type type) {
        return buildPlaceholder(rewriter, loc, type);
      }));
}

/// Makes iterations for which `keep` is false contribute nothing.
void Localizer::maskResults(Value keep) {
  auto mask = [&](OpOperand &use, Value neutral) {
    use.set(arith::SelectOp::create(rewriter, loc, keep, use.get(), neutral));
  };
  // As in the rule, all results are reductions if any lacks a loop.
  bool accumulates = llvm::any_of(rule.results, [&](const ResultRule &result) {
    return llvm::count_if(result.dims, [](const DimRule &dim) {
             return !dim.factors.empty();
           }) < numLoops;
  });
  for (OpOperand &yielded : op.getBlock()->getTerminator()->getOpOperands()) {
    if (!accumulates) {
      rewriter.setInsertionPoint(yielded.getOwner());
      mask(yielded, buildLookupMiss(rewriter, loc, yielded.get().getType()));
      continue;
    }
    Reduction reduction = *matchReduction(op, yielded.getOperandNumber());
    // `keep` may be computed after the start of the chain, which nothing but
    // the terminator depends on.
    for (Operation *link : reduction.chain) {
      rewriter.moveOpBefore(link, yielded.getOwner());
      // The neutral element may be an infinity or NaN, which flags can rule
      // out.
      if (auto flagged = dyn_cast<arith::ArithFastMathInterface>(link))
        link->setAttr(flagged.getFastMathAttrName(),
                      arith::FastMathFlagsAttr::get(
                          link->getContext(), arith::FastMathFlags::none));
    }
    for (OpOperand *term : reduction.terms) {
      rewriter.setInsertionPoint(term->getOwner());
      mask(*term, buildNeutralElement(rewriter, loc, reduction.combiner,
                                      term->get().getType()));
    }
  }
}

void Localizer::rewriteBody(ArrayRef<unsigned> paddedLoops,
                            ArrayRef<unsigned> maskedLoops) {
  SmallVector<Operation *> risky;
  for (Operation &nested : op.getBlock()->without_terminator())
    if (mayTrap(&nested))
      risky.push_back(&nested);
  makeIndicesGlobal();

  rewriter.setInsertionPointToStart(op.getBlock());
  Value keep = buildLoopsAreValid(maskedLoops);
  Value isReal = risky.empty() ? nullptr : buildLoopsAreValid(paddedLoops);
  for (Operation *nested : risky) {
    // From the lookup on, only the device that holds the row has real values.
    if (nested == lookup) {
      rewriter.setInsertionPoint(lookup);
      isReal = buildBoth(isReal, makeLookupLocal());
      keep = isReal;
    }
    if (isReal)
      guard(nested, isReal);
  }
  if (keep)
    maskResults(keep);
}

void Localizer::run() {
  findLocalReads();
  checkDynamicReads();
  SmallVector<unsigned> paddedLoops, maskedLoops;
  for (unsigned loop = 0; loop < numLoops; ++loop) {
    if (!partition.isPadded(loop))
      continue;
    paddedLoops.push_back(loop);
    if (rule.factors[loop].kind == FactorKind::Reduced)
      maskedLoops.push_back(loop);
  }
  if (!maskedLoops.empty() && maskContractionInputs(maskedLoops))
    maskedLoops.clear();

  bool needsGuards = !paddedLoops.empty() &&
                     llvm::any_of(*op.getBlock(), [&](Operation &nested) {
                       return mayTrap(&nested);
                     });
  if (lookup || needsGuards || !maskedLoops.empty() || op.hasIndexSemantics()) {
    op = generalize(rewriter, op);
    rewriter.modifyOpInPlace(op,
                             [&] { rewriteBody(paddedLoops, maskedLoops); });
  }
  partition.retypeResults(rewriter, op);
  setValidExtents(op, partition, numLoops);
}

void mw::localizeStructuredOp(RewriterBase &rewriter, linalg::LinalgOp op,
                              const OpPartition &partition) {
  Localizer(rewriter, op, partition).run();
}
