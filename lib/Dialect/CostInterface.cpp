//===- CostInterface.cpp - What an op takes to run ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Dialect/CostInterface.h"
#include "meshwright/Dialect/ShardingInterfaces.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

#include "meshwright/Dialect/CostInterface.cpp.inc"

double mw::getVolume(ArrayRef<int64_t> extents) {
  double volume = 1;
  for (int64_t extent : extents)
    if (ShapedType::isStatic(extent))
      volume *= static_cast<double>(extent);
  return volume;
}

double mw::getElementBytes(Type type) {
  if (auto complex = dyn_cast<ComplexType>(type))
    return 2 * getElementBytes(complex.getElementType());
  if (auto vector = dyn_cast<VectorType>(type))
    return getVolume(vector.getShape()) *
           getElementBytes(vector.getElementType());
  if (!type.isIntOrFloat())
    return sizeof(int64_t);
  return static_cast<double>(
      llvm::divideCeil(type.getIntOrFloatBitWidth(), CHAR_BIT));
}

double mw::getTensorBytes(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return 0;
  return getVolume(tensor.getShape()) *
         getElementBytes(tensor.getElementType());
}

Movement Movement::between(Type source, Type result, Values values) {
  auto from = dyn_cast<RankedTensorType>(source);
  auto to = dyn_cast<RankedTensorType>(result);
  if (!from || !to || !from.hasStaticShape() || !to.hasStaticShape() ||
      from.getNumElements() < to.getNumElements())
    return {Reads::Repeatedly, values, /*fuses=*/true};
  return {from.getNumElements() == to.getNumElements() ? Reads::EachOnce
                                                       : Reads::AtMostOnce,
          values, /*fuses=*/true};
}

OpWork mw::getStreamingWork(Operation *op) {
  return {.bytesRead = llvm::sum_of(
              llvm::map_range(op->getOperandTypes(), getTensorBytes), 0.0),
          .bytesWritten = llvm::sum_of(
              llvm::map_range(op->getResultTypes(), getTensorBytes), 0.0)};
}

OpWork mw::getDefaultWork(Operation *op) {
  OpWork work = getStreamingWork(op);
  auto described = dyn_cast<ShardingRuleOpInterface>(op);
  FailureOr<ShardingRule> rule =
      described ? described.getShardingRule() : FailureOr<ShardingRule>();
  if (failed(rule) || !rule->isContraction || rule->operands.empty())
    return work;
  SmallVector<int64_t> extents;
  for (const Factor &factor : rule->factors)
    if (factor.kind != FactorKind::Linear && factor.kind != FactorKind::Indexed)
      extents.push_back(factor.size);
  work.flops = 2 * getVolume(extents);
  work.flopType = getElementTypeOrSelf(rule->operands.front().use->get());
  return work;
}

OpWork mw::getWork(Operation *op) {
  auto costed = dyn_cast<CostOpInterface>(op);
  return costed ? costed.getWork() : getDefaultWork(op);
}

Movement mw::getMovement(Operation *op) {
  auto costed = dyn_cast<CostOpInterface>(op);
  return costed ? costed.getMovement() : Movement();
}

Value mw::getViewed(OpResult result) {
  auto costed = dyn_cast<CostOpInterface>(result.getOwner());
  return costed ? costed.getViewed(result) : nullptr;
}
