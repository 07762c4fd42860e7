//===- Refusal.h - A pipeline with wrong options ----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_COMMON_REFUSAL_H
#define MESHWRIGHT_LIB_TRANSFORMS_COMMON_REFUSAL_H

#include "mlir/Pass/Pass.h"

namespace mlir::mw {

/// Building a pipeline cannot fail, so one with wrong options is this pass.
struct RefuseOptionsPass : PassWrapper<RefuseOptionsPass, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(RefuseOptionsPass)

  explicit RefuseOptionsPass(StringRef fault) : fault(fault) {}

  void runOnOperation() override {
    emitError(UnknownLoc::get(&getContext()), fault);
    signalPassFailure();
  }

  std::string fault;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_COMMON_REFUSAL_H
