//===- Passes.td - Passes that add the backward pass -------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_GRAD_PASSES_TD
#define MESHWRIGHT_TRANSFORMS_GRAD_PASSES_TD

include "meshwright/Transforms/PassBase.td"

def Grad : MW_Pass<"mw-grad"> {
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

    A module that a framework has lowered no longer shows its stopped gradients
    and custom derivatives, and is refused. `mw.imported` marks such a module,
    as does any op or attribute of JAX, StableHLO, Shardy or PyTorch.
  }];
  let options = [
    Option<"functionName", "function", "std::string", [{"main"}],
           "The function to differentiate">,
    Option<"regather", "regather", "bool", "false",
           "Gather split weights again in the backward pass, instead of "
           "keeping them">,
    Option<"differentiateImported", "differentiate-imported", "bool", "false",
           "Vouch that a framework's module had no stopped gradient and no "
           "custom derivative">,
  ];
  let dependentDialects = tensorDialects # [
    "::mlir::affine::AffineDialect", "::mlir::index::IndexDialect"];
}

def StripGradientOps : Pass<"mw-strip-gradient-ops"> {
  let summary = "Removes the ops that only steer differentiation";
  let description = [{
    Removes `mw.stop_gradient`, and replaces `mw.custom_gradient` and
    `mw.recompute` with what they compute. It keeps `mw.barrier`, which has to
    outlast every later optimisation on tensors.
  }];
}

def FuseChunks : MW_Pass<"mw-fuse-chunks"> {
  let summary = "Joins the chunks of fused arguments and results again";
  let description = [{
    `mw-prepare` turns an argument or result that has `mw.chunks` into one for
    each chunk, so that the other passes see only ordinary tensors. This pass
    gives the function its own signature back. In one device's program, the
    argument is then the device's padded block of each chunk, side by side.

    ```mlir
    func.func @main(
        %q: tensor<4xf32> {mw.chunks = {dim = 0, index = 0, sizes = [8, 2]}, ...},
        %k: tensor<1xf32> {mw.chunks = {dim = 0, index = 1, sizes = [8, 2]}, ...})
    ```

    becomes

    ```mlir
    func.func @main(%qk: tensor<5xf32> {mw.chunks = {dim = 0, sizes = [8, 2]}, ...})
      %q = tensor.extract_slice %qk[0] [4] [1]
      %k = tensor.extract_slice %qk[4] [1] [1]
    ```

    All chunks must have one sharding, which `mw-insert-reshards` sees to.
  }];
  let dependentDialects = tensorDialects;
}

#endif // MESHWRIGHT_TRANSFORMS_GRAD_PASSES_TD
