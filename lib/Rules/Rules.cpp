//===- Rules.cpp - What the rules of several dialects share ---------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Rules/Rules.h"
#include "Builders/DynamicBlocks.h"
#include "Builders/Tensors.h"
#include "Dialect/SizeHints.h"
#include "Rules/Linearity.h"
#include "Rules/Models.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Index/IR/IndexOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::mw;

void mw::registerShardingRules(DialectRegistry &registry) {
  registerArithRules(registry);
  registerCosts(registry);
  registerGradientOpRules(registry);
  registerLinalgRules(registry);
  registerManualRules(registry);
  registerScatterRules(registry);
  registerSCFRules(registry);
  registerTensorRules(registry);
  registerTensorSliceRules(registry);
  registerTosaRules(registry);
}

//===----------------------------------------------------------------------===//
// Shared models
//===----------------------------------------------------------------------===//

void mw::allowDynamicSplit(Operation *op, Factor &factor) {
  if (ShapedType::isDynamic(factor.size) && hasSizeHints(op))
    factor.kind = FactorKind::Parallel;
}

/// Whether each operand is known to have the result's extents. Under implicit
/// broadcasts, a dynamic one may turn out to be one.
static bool hasResultShape(Operation *op, ArrayRef<int64_t> shape) {
  return (op->hasTrait<OpTrait::Elementwise>() ||
          llvm::count_if(op->getOperandTypes(), llvm::IsaPred<TensorType>) <=
              1) &&
         llvm::all_of(op->getOperandTypes(), [&](Type type) {
           auto tensor = dyn_cast<RankedTensorType>(type);
           return !tensor || tensor.getShape() == shape;
         });
}

FailureOr<ShardingRule> ElementwiseModel::getShardingRule(Operation *op) const {
  auto type = op->getNumResults() == 0
                  ? nullptr
                  : dyn_cast<RankedTensorType>(op->getResult(0).getType());
  // One element broadcasts to any rank, as the shift of a scalar tosa.mul does.
  auto fits = [&](Type other) {
    auto tensor = dyn_cast<RankedTensorType>(other);
    return tensor
               ? tensor.getRank() <= type.getRank() ||
                     (tensor.hasStaticShape() && tensor.getNumElements() == 1)
               : !isa<ShapedType>(other);
  };
  if (!type || !llvm::all_of(op->getOperandTypes(), fits) ||
      !llvm::all_of(op->getResultTypes(), [&](Type result) {
        auto tensor = dyn_cast<RankedTensorType>(result);
        return tensor && tensor.getShape() == type.getShape();
      }))
    return failure();
  ShardingRule rule = ShardingRule::getElementwise(op);
  for (auto [dim, factor] : llvm::enumerate(rule.factors))
    if (ShapedType::isDynamic(factor.size) &&
        (hasResultShape(op, type.getShape()) || coversDim(op, dim)))
      allowDynamicSplit(op, factor);
  addLinearFactorIfAny(rule, op);
  return rule;
}

void ElementwiseModel::localize(Operation *op, RewriterBase &rewriter,
                                const OpPartition &partition) const {
  partition.retypeResults(rewriter, op);
  llvm::TypeSwitch<Operation *>(op).Case<tensor::EmptyOp, tensor::SplatOp>(
      [&](auto maker) {
        divideDynamicSizes(rewriter, maker.getDynamicSizesMutable(),
                           maker.getType().getShape(),
                           getResultLayout(partition));
      });
  if (!isa<tensor::EmptyOp>(op))
    setValidExtents(op, partition, partition.getRule().factors.size());
  if (!isIntegerDivision(op))
    return;
  Location loc = op->getLoc();
  auto maskWithOnes = [&](const OperandRule &operand) {
    SmallVector<PaddedDim> padded =
        buildPaddedDims(rewriter, loc, partition, operand.dims);
    if (padded.empty())
      return;
    Value tensor = operand.use->get();
    Value one = arith::ConstantOp::create(
        rewriter, loc, rewriter.getOneAttr(getElementTypeOrSelf(tensor)));
    Value masked = maskPadding(rewriter, loc, tensor, padded, one);
    rewriter.modifyOpInPlace(op, [&] { operand.use->set(masked); });
  };
  ArrayRef<OperandRule> operands = partition.getRule().operands;
  maskWithOnes(operands[1]);
  // A divisor of -1 that is broadcast meets the dividend's padding.
  if (op->getOperand(0).getType() != op->getOperand(1).getType())
    maskWithOnes(operands[0]);
}

FailureOr<ShardingRule> ConstantModel::getShardingRule(Operation *op) const {
  SplatElementsAttr splat;
  if (isa<RankedTensorType>(op->getResult(0).getType()) &&
      matchPattern(op, m_Constant(&splat)))
    return ShardingRule::getElementwise(op);
  return ShardingRule::getWhole(op);
}

void ConstantModel::localize(Operation *op, RewriterBase &rewriter,
                             const OpPartition &partition) const {
  SplatElementsAttr splat;
  matchPattern(op, m_Constant(&splat));
  auto type = cast<ShapedType>(partition.getLocalType(0));
  Operation *local = op->getDialect()->materializeConstant(
      rewriter, splat.resizeSplat(type), type, op->getLoc());
  rewriter.replaceOp(op, local);
}

//===----------------------------------------------------------------------===//
// Padding and lookups
//===----------------------------------------------------------------------===//

bool mw::isIntegerDivision(Operation *op) {
  return isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
             arith::CeilDivSIOp, arith::CeilDivUIOp, arith::FloorDivSIOp,
             index::DivSOp, index::DivUOp, index::RemSOp, index::RemUOp,
             index::CeilDivSOp, index::CeilDivUOp, index::FloorDivSOp,
             math::IPowIOp>(op) ||
         op->getName().getStringRef() == "tosa.intdiv";
}

std::optional<Combiner> mw::getLookupCombiner(Type elementType) {
  if (elementType.isSignlessInteger(1))
    return Combiner::Or;
  if (elementType.isSignlessIntOrIndexOrFloat() ||
      isa<ComplexType>(elementType))
    return Combiner::Sum;
  return std::nullopt;
}

Value mw::buildLookupMiss(OpBuilder &builder, Location loc, Type elementType) {
  // Adding -0 changes no float, whereas adding 0 changes -0.
  if (elementType.isFloat())
    return arith::ConstantOp::create(builder, loc,
                                     builder.getFloatAttr(elementType, -0.0));
  return buildZero(builder, loc, elementType);
}

Layout mw::getResultLayout(const OpPartition &partition) {
  const ShardingRule &rule = partition.getRule();
  FactorAxes axes;
  for (unsigned factor = 0; factor < rule.factors.size(); ++factor)
    llvm::append_range(axes.emplace_back(), partition.getAxes(factor));
  return rule.getLayout(rule.results.front(), axes);
}

Value mw::buildBlockOffset(OpBuilder &builder, Location loc,
                           const OpPartition &partition, unsigned factor) {
  return buildRangeStart(builder, loc, partition, factor,
                         partition.getRange(factor));
}

Value mw::buildRangeStart(OpBuilder &builder, Location loc,
                          const OpPartition &partition, unsigned factor,
                          const DeviceRange &range) {
  Value offset = buildBlockOffset(builder, loc, partition.getMesh(),
                                  partition.getAxes(factor), range.advance);
  if (range.start == 0)
    return offset;
  return arith::AddIOp::create(builder, loc, offset,
                               buildIndex(builder, loc, range.start));
}

SmallVector<PaddedDim> mw::buildPaddedDims(OpBuilder &builder, Location loc,
                                           const OpPartition &partition,
                                           ArrayRef<DimRule> dims) {
  SmallVector<PaddedDim> padded;
  for (auto [index, dim] : llvm::enumerate(dims)) {
    if (dim.factors.size() != 1 || !partition.isPadded(dim.factors.front()))
      continue;
    unsigned factor = dim.factors.front();
    padded.push_back({static_cast<unsigned>(index),
                      buildBlockOffset(builder, loc, partition, factor),
                      partition.getRule().factors[factor].size});
  }
  return padded;
}

void mw::setValidExtents(Operation *op, const OpPartition &partition,
                         unsigned numLoops) {
  MeshOp mesh = partition.getMesh();
  SmallVector<Attribute> extents;
  for (unsigned loop = 0; loop < numLoops; ++loop)
    if (partition.isPadded(loop))
      extents.push_back(ValidExtentAttr::get(
          op->getContext(), loop, partition.getRule().factors[loop].size,
          mesh.getSymbolRef(), mesh.getAxisListAttr(partition.getAxes(loop))));
  if (!extents.empty())
    op->setDiscardableAttr(MWDialect::validExtentsAttrName,
                           ArrayAttr::get(op->getContext(), extents));
}
