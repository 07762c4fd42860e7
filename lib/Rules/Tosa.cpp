//===- Tosa.cpp - Rules for TOSA's elementwise ops ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Rules/Models.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"

using namespace mlir;
using namespace mlir::mw;

void mw::registerTosaRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, tosa::TosaDialect *dialect) {
    ElementwiseModel::attachIf(dialect, [](OperationName name) {
      return name.hasTrait<OpTrait::tosa::TosaElementwiseOperator>();
    });
    // These lack the trait. A product's shift has size one, so it broadcasts.
    ElementwiseModel::attachTo<tosa::CastOp, tosa::IdentityOp, tosa::MulOp>(
        context);
    ConstantModel::attachTo<tosa::ConstOp>(context);
  });
}
