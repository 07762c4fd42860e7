//===- Products.cpp - Linalg ops that BLAS can compute --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Target/Products.h"

#include "Builders/StructuredOps.h"
#include "Target/Iterations.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

static bool isLinear(AffineMap map) {
  auto checkTerm = [](AffineExpr term) {
    bool divides = isa<AffineBinaryOpExpr>(term) &&
                   term.getKind() != AffineExprKind::Add &&
                   term.getKind() != AffineExprKind::Mul;
    return divides ? WalkResult::interrupt() : WalkResult::advance();
  };
  return map.getNumSymbols() == 0 &&
         llvm::none_of(map.getResults(), [&](AffineExpr expr) {
           return expr.walk(checkTerm).wasInterrupted();
         });
}

Operation *mw::matchProduct(linalg::LinalgOp op) {
  if (!op.hasPureBufferSemantics() || !isMatrixProduct(op))
    return nullptr;
  Value init = op.getDpsInits().front();
  Type type = getElementTypeOrSelf(init);
  if ((!type.isF32() && !type.isF64()) ||
      !llvm::all_of(op->getOperandTypes(), llvm::IsaPred<MemRefType>) ||
      llvm::is_contained(op.getDpsInputs(), init) ||
      !llvm::all_of(op.getIndexingMapsArray(), isLinear) ||
      !llvm::all_of(op.getBlock()->without_terminator(),
                    [](Operation &nested) { return isPure(&nested); }))
    return nullptr;

  Reduction sum = *matchReduction(op, 0);
  if (sum.chain.size() != 1)
    return nullptr;
  if (isa<math::FmaOp>(sum.chain.front()))
    return sum.chain.front();
  if (!isa<arith::AddFOp>(sum.chain.front()))
    return nullptr;
  return sum.terms.front()->get().getDefiningOp<arith::MulFOp>();
}

bool mw::takeOverZeroFill(linalg::LinalgOp op) {
  OpOperand &init = *op.getDpsInitOperand(0);
  linalg::FillOp fill = findStartFill(init);
  if (!fill || !matchPattern(fill.value(), m_AnyZeroFloat()))
    return false;
  // A product without terms writes nothing.
  AffineMap map = op.getMatchingIndexingMap(&init);
  for (auto [loop, extent] : llvm::enumerate(op.getStaticLoopRanges()))
    if (!map.isFunctionOfDim(loop) && extent <= 0)
      return false;
  if (!map.isProjectedPermutation(/*allowZeroInResults=*/true))
    return false;
  fill.erase();
  return true;
}

BlockArgument mw::getSource(Value factor) {
  while (Operation *conversion = factor.getDefiningOp())
    factor = conversion->getOperand(0);
  return cast<BlockArgument>(factor);
}

Value mw::cloneConversions(OpBuilder &builder, Value factor, Value element) {
  Operation *conversion = factor.getDefiningOp();
  if (!conversion)
    return element;
  IRMapping mapping;
  mapping.map(conversion->getOperand(0),
              cloneConversions(builder, conversion->getOperand(0), element));
  return builder.clone(*conversion, mapping)->getResult(0);
}
