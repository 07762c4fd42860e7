//===- Grad.td - Differentiation passes --------------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_GRAD_TD
#define MESHWRIGHT_TRANSFORMS_GRAD_TD

include "mlir/Pass/PassBase.td"

def Grad : Pass<"mw-grad", "::mlir::ModuleOp"> {
  let summary = "Differentiates a function in reverse mode";
  let description = [{
    Expects a function that returns one float, the loss. Makes it also return a
    gradient for each `mw.param` argument, in order and sharded like it.

    The function may be a global one, as users write it, or one device's program
    before `mw-legalize-comm`. There each collective becomes its transpose, each
    comm action a sum, and the padding of uneven shards is kept out of all sums.

    ```mlir
    %whole = mw.all_gather %w @mesh [{"x"} ] : tensor<2xf32> -> tensor<4xf32>
    %used = mw.identity_fwd_allreduce_bwd hook %whole @mesh {"x"} : tensor<4xf32>
    // In the backward pass:
    %dw = mw.reduce_scatter sum %dUsed @mesh [{"x"} ]
        : tensor<4xf32> -> tensor<2xf32>
    ```

    Only ops between a parameter and the loss are differentiated, and each of
    them must implement `GradientOpInterface`. The pass first inlines calls and
    turns ops that work element by element into Linalg ops.
  }];
  let options = [
    Option<"functionName", "function", "std::string", [{"main"}],
           "The function to differentiate">,
    Option<"regather", "regather", "bool", "false",
           "Gather split weights again in the backward pass, instead of "
           "keeping them">,
  ];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::index::IndexDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::math::MathDialect",
    "::mlir::mw::MWDialect", "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect"];
}

def StripGradientOps : Pass<"mw-strip-gradient-ops"> {
  let summary = "Removes the ops that only steer differentiation";
  let description = [{
    Removes `mw.stop_gradient`, and replaces `mw.custom_gradient` and
    `mw.recompute` with what they compute. It keeps `mw.barrier`, which has to
    outlast every later optimisation on tensors.
  }];
}

#endif // MESHWRIGHT_TRANSFORMS_GRAD_TD
