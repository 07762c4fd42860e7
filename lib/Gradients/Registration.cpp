//===- Registration.cpp - Attaches the gradient rules ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Gradients/Models.h"
#include "meshwright/Gradients/Gradients.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::mw;

template <typename DialectT, void (*Attach)(MLIRContext &)>
static void attachOnLoad(DialectRegistry &registry) {
  registry.addExtension(
      +[](MLIRContext *context, DialectT *) { Attach(*context); });
}

void mw::registerGradientRules(DialectRegistry &registry) {
  attachOnLoad<arith::ArithDialect, attachArithGradients>(registry);
  attachOnLoad<linalg::LinalgDialect, attachLinalgGradients>(registry);
  attachOnLoad<math::MathDialect, attachMathGradients>(registry);
  attachOnLoad<MWDialect, attachAttentionGradients>(registry);
  attachOnLoad<MWDialect, attachCollectiveGradients>(registry);
  attachOnLoad<MWDialect, attachGradientOpGradients>(registry);
  attachOnLoad<scf::SCFDialect, attachSCFGradients>(registry);
  attachOnLoad<tensor::TensorDialect, attachTensorGradients>(registry);
}
