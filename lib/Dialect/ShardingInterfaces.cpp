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

int64_t OpPartition::getBlockExtent(unsigned factor) const {
  return meshwright::getBlockExtent(rule.factors[factor].size,
                                    getNumBlocks(factor));
}

bool OpPartition::isPadded(unsigned factor) const {
  return isSplit(factor) &&
         rule.factors[factor].size % getNumBlocks(factor) != 0;
}

void OpPartition::retypeResults(RewriterBase &rewriter, Operation *op) const {
  rewriter.modifyOpInPlace(op, [&] {
    for (auto [result, type] : llvm::zip_equal(op->getResults(), localTypes))
      result.setType(type);
  });
}
