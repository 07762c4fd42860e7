//===- Copies.cpp - Reading through broadcasts and transposes -------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An op that reads the small source of a broadcast is split, resharded and
// differentiated at that size. It also cannot matter any more whether a front
// end wrote the broadcast out or left it implicit.
//
//===----------------------------------------------------------------------===//

#include "Builders/StructuredOps.h"
#include "Builders/Tensors.h"
#include "Transforms/Import/Prepare/Prepare.h"
#include "meshwright/Dialect/Dialect.h"

using namespace mlir;
using namespace mlir::mw;

/// The op that makes `value` by copying a tensor's elements, each to any number
/// of places, or null.
static linalg::LinalgOp getCopy(Value value) {
  auto copy = value.getDefiningOp<linalg::LinalgOp>();
  if (!copy || copy->getNumOperands() != 2 || copy.getNumDpsInputs() != 1 ||
      !llvm::hasSingleElement(*copy.getBlock()) ||
      copy.getBlock()->front().getOperand(0) !=
          copy.getBlock()->getArgument(0) ||
      !isa<RankedTensorType>(copy->getOperand(0).getType()) ||
      !getTensorType(value).hasStaticShape() ||
      copy->hasAttr(MWDialect::shardingAttrName))
    return nullptr;
  SmallVector<AffineMap> maps = copy.getIndexingMapsArray();
  bool isPlain = maps[0].isProjectedPermutation(/*allowZeroInResults=*/true) &&
                 maps[1].isPermutation();
  return isPlain ? copy : nullptr;
}

linalg::LinalgOp mw::readThroughCopies(RewriterBase &rewriter,
                                       linalg::LinalgOp op) {
  if (!op.hasPureTensorSemantics())
    return op;
  for (int64_t index = 0; index < op.getNumDpsInputs(); ++index) {
    linalg::LinalgOp copy = getCopy(op->getOperand(index));
    if (!copy)
      continue;
    SmallVector<AffineMap> maps = op.getIndexingMapsArray(),
                           copyMaps = copy.getIndexingMapsArray();
    AffineMap map = copyMaps[0]
                        .compose(inversePermutation(copyMaps[1]))
                        .compose(maps[index]);
    if (map != maps[index]) {
      maps[index] = map;
      // Some operand must still give each loop its extent.
      if (op.getNumLoops() > 0 &&
          !inversePermutation(concatAffineMaps(maps, op.getContext())))
        continue;
      linalg::GenericOp generic = generalize(rewriter, op);
      generic.setIndexingMapsAttr(rewriter.getAffineMapArrayAttr(maps));
      op = generic;
    }
    rewriter.modifyOpInPlace(
        op, [&] { op->setOperand(index, copy->getOperand(0)); });
  }
  return op;
}
