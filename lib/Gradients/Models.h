//===- Models.h - What the gradient rules share -----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_GRADIENTS_MODELS_H
#define MESHWRIGHT_LIB_GRADIENTS_MODELS_H

#include "meshwright/Dialect/GradientInterface.h"

namespace mlir::mw {

void attachArithGradients(MLIRContext &context);
void attachAttentionGradients(MLIRContext &context);
void attachCollectiveGradients(MLIRContext &context);
void attachGradientOpGradients(MLIRContext &context);
void attachLinalgGradients(MLIRContext &context);
void attachMathGradients(MLIRContext &context);
void attachSCFGradients(MLIRContext &context);
void attachTensorGradients(MLIRContext &context);

namespace detail {
template <typename OpT, auto Rule, auto Dependencies>
struct GradientModel
    : GradientOpInterface::ExternalModel<GradientModel<OpT, Rule, Dependencies>,
                                         OpT> {
  void addDependencies(Operation *op, DependencyGraph &graph) const {
    Dependencies(cast<OpT>(op), graph);
  }
  LogicalResult buildGradient(Operation *op, ReverseSweep &sweep) const {
    if constexpr (std::is_void_v<decltype(Rule(cast<OpT>(op), sweep))>) {
      Rule(cast<OpT>(op), sweep);
      return success();
    } else {
      return Rule(cast<OpT>(op), sweep);
    }
  }
};

inline void addAll(Operation *op, DependencyGraph &graph) {
  graph.addOpaque(op);
}
inline void addNone(Operation *, DependencyGraph &) {}
inline LogicalResult buildNothing(Operation *, ReverseSweep &) {
  llvm_unreachable("the results of this op are never active");
}
} // namespace detail

/// Implements the interface's two methods for `OpT` by two functions. A `Rule`
/// that cannot fail returns nothing.
template <typename OpT, auto Rule, auto Dependencies = detail::addAll>
void attachGradient(MLIRContext &context) {
  OpT::template attachInterface<detail::GradientModel<OpT, Rule, Dependencies>>(
      context);
}

/// For ops whose derivative is zero wherever it exists.
template <typename... OpTs>
void attachZeroGradient(MLIRContext &context) {
  (attachGradient<OpTs, detail::buildNothing, detail::addNone>(context), ...);
}

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_GRADIENTS_MODELS_H
