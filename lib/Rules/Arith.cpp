//===- Arith.cpp - Rules for scalar dialects applied to tensors -----------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "Rules/Models.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/BuiltinOps.h"

using namespace mlir;
using namespace mlir::mw;

namespace {
/// Front ends cast between signless integers and signed or unsigned ones.
struct CastModel : RuleModel<CastModel, UnrealizedConversionCastOp> {
  FailureOr<ShardingRule> getShardingRule(Operation *op) const {
    if (op->getNumOperands() != 1 || op->getNumResults() != 1)
      return failure();
    auto from = dyn_cast<RankedTensorType>(op->getOperand(0).getType());
    auto to = dyn_cast<RankedTensorType>(op->getResult(0).getType());
    if (!from || !to || from.getShape() != to.getShape())
      return failure();
    return ShardingRule::getElementwise(op);
  }
};
} // namespace

static bool isElementwise(OperationName name) {
  return name.hasTrait<OpTrait::Elementwise>() &&
         name.hasTrait<OpTrait::Tensorizable>();
}

void mw::registerArithRules(DialectRegistry &registry) {
  registry.addExtension(
      +[](MLIRContext *context, arith::ArithDialect *dialect) {
        ElementwiseModel::attachIf(dialect, isElementwise);
        ConstantModel::attachTo<arith::ConstantOp>(context);
      });
  registry.addExtension(+[](MLIRContext *, math::MathDialect *dialect) {
    ElementwiseModel::attachIf(dialect, isElementwise);
  });
  registry.addExtension(+[](MLIRContext *context, BuiltinDialect *) {
    UnrealizedConversionCastOp::attachInterface<CastModel>(*context);
  });
}
