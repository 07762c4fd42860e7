//===- OpaqueOps.cpp - Other engines' ops ---------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Dialect/OpaqueOps.h"
#include "Dialect/Verification.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

#define GET_OP_CLASSES
#include "meshwright/Dialect/OpaqueOps.cpp.inc"

StringAttr mw::getDisplayName(Operation *op) {
  auto opaque = dyn_cast<OpaqueOp>(op);
  return opaque ? opaque.getTargetAttr() : op->getName().getIdentifier();
}

FactorAxes OpaqueOp::getFactorAxes() {
  if (!getSplitAttr())
    return FactorAxes(getRuleAttr().getFactors().size());
  return llvm::to_vector<4>(
      MeshOp::lookup(*this, getMeshAttr()).resolve(getSplitAttr()));
}

void OpaqueOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (!getHasEffects())
    return;
  effects.emplace_back(MemoryEffects::Read::get());
  effects.emplace_back(MemoryEffects::Write::get());
}

Speculation::Speculatability OpaqueOp::getSpeculatability() {
  return getHasEffects() ? Speculation::NotSpeculatable
                         : Speculation::Speculatable;
}

//===----------------------------------------------------------------------===//
// Verification
//===----------------------------------------------------------------------===//

LogicalResult OpaqueOp::verify() {
  if (getOutputs().empty() && !getHasEffects())
    return emitOpError("must have a result");
  if (getView() && getInputs().empty())
    return emitOpError("is a view, but has no operand");
  for (FloatAttr cost : {getFlopsAttr(), getScratchAttr()})
    if (cost && (cost.getValue().isNegative() || !cost.getValue().isFinite()))
      return emitOpError("must have a finite cost of at least zero");
  if (!getMeshAttr() != !getSplitAttr() ||
      (getSplitAttr() &&
       (!getRuleAttr() ||
        getSplitAttr().getDims().size() != getRuleAttr().getFactors().size())))
    return emitOpError(
        "must be split on a mesh, with axes for each factor of its rule");
  return success();
}

LogicalResult OpaqueOp::verifySymbolUses(SymbolTableCollection &) {
  if (!getRuleAttr())
    return success();
  if (getSplitAttr()) {
    auto emitError = [&] { return emitOpError(); };
    FailureOr<MeshOp> mesh = verifyMeshExists(*this, getMeshAttr(), emitError);
    if (failed(mesh) ||
        failed(verifyAxes(*mesh, flatten(getSplitAttr()).getAxes(), emitError)))
      return failure();
  }
  FactorAxes axes = getFactorAxes();
  if (failed(getRuleAttr().verifyShapes(
          *this, llvm::map_to_vector(axes, [](const AxisList &list) {
            return getGroupSize(list);
          }))))
    return failure();
  if (!getSplitAttr())
    return success();

  ShardingRule rule = getRuleAttr().bind(*this);
  axes.resize(rule.factors.size());
  FactorAxes legal = axes;
  rule.legalize(legal);
  if (legal != axes)
    return emitOpError("is split in a way that its rule does not allow");
  return success();
}

//===----------------------------------------------------------------------===//
// The rule
//===----------------------------------------------------------------------===//

FailureOr<ShardingRule> OpaqueOp::getShardingRule() {
  if (!getRuleAttr())
    return failure();
  ShardingRule rule = getRuleAttr().bind(*this);
  rule.isContraction = getFlopsAttr() && !getFlopsAttr().getValue().isZero();
  if (getSplitAttr())
    for (auto [factor, axes] : llvm::zip(rule.factors, getFactorAxes()))
      factor.size = meshwright::getBlockExtent(factor.size, getGroupSize(axes));
  return rule;
}

void OpaqueOp::localize(RewriterBase &rewriter, const OpPartition &partition) {
  partition.retypeResults(rewriter, *this);
  // Which sums are pending is no part of the op, and later passes change it.
  SmallVector<AxisList> axes;
  for (unsigned factor : llvm::seq(getRuleAttr().getFactors().size()))
    llvm::append_range(axes.emplace_back(), partition.getAxes(factor));
  MeshOp mesh = partition.getMesh();
  rewriter.modifyOpInPlace(*this, [&] {
    setMeshAttr(mesh.getSymbolRef());
    setSplitAttr(mesh.getAxesPerDimAttr(axes));
  });
}

//===----------------------------------------------------------------------===//
// The cost
//===----------------------------------------------------------------------===//

OpWork OpaqueOp::getWork() {
  OpWork work = getView() ? OpWork() : getStreamingWork(*this);
  // A lookup reads its indices, and of its table only what it writes.
  if (getRuleAttr() &&
      llvm::any_of(getRuleAttr().getFactors(), [](const Factor &factor) {
        return factor.kind == FactorKind::Indexed;
      }))
    work.bytesRead = std::min(work.bytesRead, 2 * work.bytesWritten);
  if (!getFlopsAttr() && !getScratchAttr())
    return work;

  double share = 1;
  if (getSplitAttr())
    for (auto [factor, axes] :
         llvm::zip_equal(getRuleAttr().getFactors(), getFactorAxes()))
      if (factor.size > 0 && factor.kind != FactorKind::Indexed)
        share *= static_cast<double>(meshwright::getBlockExtent(
                     factor.size, getGroupSize(axes))) /
                 static_cast<double>(factor.size);
  if (getScratchAttr())
    work.scratchBytes = share * getScratchAttr().getValueAsDouble();
  if (getFlopsAttr())
    work.flops = share * getFlopsAttr().getValueAsDouble();
  // A tensor's elements may be vectors.
  if (work.flops > 0 && !getInputs().empty())
    work.flopType = getElementTypeOrSelf(getElementTypeOrSelf(getOperand(0)));
  return work;
}

Movement OpaqueOp::getMovement() {
  if (getNumOperands() != 1 || getNumResults() != 1 ||
      !(getView() || getFuses()))
    return {.fuses = getView() || getFuses()};
  Type source = getOperand(0).getType(), result = getResult(0).getType();
  using Values = Movement::Values;
  return Movement::between(source, result,
                           getElementTypeOrSelf(source) !=
                                   getElementTypeOrSelf(result)
                               ? Values::Converted
                           : getView() ? Values::Unchanged
                                       : Values::Computed);
}

Value OpaqueOp::getViewed(OpResult) {
  return getView() ? getOperand(0) : Value();
}
