//===- ShardingInterfaces.cpp - How ops split -----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Dialect/ShardingInterfaces.h"
#include "meshwright/Dialect/Annotations.h"

using namespace mlir;
using namespace mlir::mw;

#include "meshwright/Dialect/ShardingInterfaces.cpp.inc"

OpPartition::OpPartition(Operation *op, MeshOp mesh, ShardingRule opRule,
                         FactorAxes factorAxes)
    : mesh(mesh), rule(std::move(opRule)), axes(std::move(factorAxes)) {
  for (auto [index, factor] : llvm::enumerate(rule.factors)) {
    int64_t block =
        meshwright::getBlockExtent(factor.size, getNumBlocks(index));
    ranges.push_back({0, block, block});
  }
  for (auto [type, result] :
       llvm::zip_equal(op->getResultTypes(), rule.results))
    localTypes.push_back(mw::getLocalType(type, rule.getLayout(result, axes)));
}

bool OpPartition::isSplit(const DimRule &dim) const {
  return llvm::any_of(dim.factors,
                      [&](unsigned factor) { return isSplit(factor); });
}

bool OpPartition::isAnySplit() const {
  return llvm::any_of(llvm::seq<unsigned>(axes.size()),
                      [&](unsigned factor) { return isSplit(factor); });
}

void OpPartition::setRange(unsigned factor, DeviceRange range) {
  assert(rule.makesAnyRange && "the op makes only its own block");
  ranges[factor] = range;
  auto type = cast<RankedTensorType>(localTypes.front());
  SmallVector<int64_t> shape(type.getShape());
  for (auto [extent, dim] : llvm::zip_equal(shape, rule.results.front().dims))
    if (llvm::is_contained(dim.factors, factor))
      extent = range.extent;
  localTypes.front() = type.clone(shape);
}

bool OpPartition::isPadded(unsigned factor) const {
  return isSplit(factor) && ShapedType::isStatic(rule.factors[factor].size) &&
         rule.factors[factor].size % getNumBlocks(factor) != 0;
}

void OpPartition::retypeResults(RewriterBase &rewriter, Operation *op) const {
  rewriter.modifyOpInPlace(op, [&] {
    for (auto [result, type] : llvm::zip_equal(op->getResults(), localTypes))
      result.setType(type);
  });
}
