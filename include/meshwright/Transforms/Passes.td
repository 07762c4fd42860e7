//===- Passes.td - The sharding passes ---------------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_PASSES_TD
#define MESHWRIGHT_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

// The passes work on modules, as meshes and callees live outside the function.
class MW_Pass<string name> : Pass<name, "::mlir::ModuleOp"> {
  list<string> buildsWith = [];
  let dependentDialects = ["::mlir::mw::MWDialect"] # buildsWith;
}

defvar tensorDialects = [
  "::mlir::linalg::LinalgDialect", "::mlir::math::MathDialect",
  "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"];

def Prepare : MW_Pass<"mw-prepare"> {
  let summary = "Rewrites front ends' idioms into forms that split well";
  let description = [{
    Expects global functions as users write them, and keeps what they compute.

    - Inlines calls, so that each gets shardings of its own. A callee's
      annotations become constraints.
    - Spells all of a function's shardings with one mesh.
    - Folds the bodies of Linalg ops, and removes dead ops.
    - Takes `linalg.softmax` apart, and turns `tensor.generate`,
      `tensor.gather` and `tensor.extract` into `linalg.generic`, and static
      reshapes into collapses and expands.
    - Turns a generic that concatenates into `tensor.concat`.
    - Folds broadcasts and transposes into the Linalg ops that read them.
    - Gives an op a loop for each dimension that was merged only to fit it, as
      batch and heads are for `linalg.batch_matmul`.
    - Turns a reduction by compare and select into one by `max` or `min`, and an
      argmax into that and a reduction over the positions that attain it.
    - Accumulates sums and products of narrow floats in f32, except in matrix
      products.
    - Starts a reduction from the neutral element, and joins its start value
      afterwards.
    - Gives each use of an empty, filled or iota tensor a copy of its own.
  }];
  let buildsWith = tensorDialects;
}

def Propagate : MW_Pass<"mw-propagate"> {
  let summary = "Gives every tensor a sharding";
  let description = [{
    Spreads the annotations through each op's rule, in both directions and in
    order of priority. Where they conflict, it picks the split that sends the
    fewest bytes without repeating a contraction on several devices. It then
    moves axes across whole regions of ops while that saves bytes, which also
    decides how far a pending sum is carried through linear ops. A function
    with priorities skips this last step, since the user has set the order.

    ```mlir
    // %x is [{"dp"}, {"tp"} ] and %w has no annotation.
    %0 = linalg.matmul ins(%x, %w : ...) outs(%zeros : ...)
    // becomes, with %w as [{"tp"}, {} ]:
    %0 = linalg.matmul
        {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {} ], unreduced={"tp"}>} ...
    ```

    Afterwards all shardings are closed, and an op's is the one in which it
    computes its result. If that is not what the op was annotated with, a
    `mw.reshard` follows it. A `tensor.empty` that a Linalg op only overwrites
    gets no sharding, as it has that of the result.
  }];
  let options = [
    Option<"machine", "machine", "std::string", /*default=*/"\"h100\"",
           "A preset or a machine file, whose times settle ties in bytes">,
    Option<"grad", "grad", "bool", /*default=*/"false",
           "Count what the backward pass will send as well">];
}

def InsertReshards : MW_Pass<"mw-insert-reshards"> {
  let summary = "Makes every disagreement between shardings explicit";
  let description = [{
    Expects the output of `mw-propagate`; a tensor with no sharding counts as
    replicated. Inserts a `mw.reshard` wherever an op needs an operand in
    another sharding than it has, and removes constraints. Uses that need the
    same sharding share a reshard, which stands outside any loop that the value
    is outside of.

    An op with no rule needs whole operands, and gets a remark that says so.
  }];
}

def InsertCommActions : MW_Pass<"mw-insert-comm-actions"> {
  let summary = "Marks operands whose gradient must be summed across devices";
  let description = [{
    Expects the output of `mw-insert-reshards`. An operand's *removed* axes are
    those that split a factor of its op which the operand lacks. The operand
    passes through a `mw.identity_fwd_allreduce_bwd` over them, unless it holds
    integers or depends on no floating-point argument.

    ```mlir
    // %x is [{"dp"}, {"tp"} ], and the parameter %bias is [{"tp"} ].
    %b = mw.identity_fwd_allreduce_bwd hook %bias @mesh {"dp"} : tensor<8xf32>
    %0 = linalg.generic ... ins(%x, %b : tensor<4x8xf32>, tensor<8xf32>)
    ```

    A parameter, or a view of one, gets one `hook` for all uses that remove the
    same axes. Any other operand gets a `before` action at each use.
  }];
}

def Partition : MW_Pass<"mw-partition"> {
  let summary = "Turns global functions into one device's program";
  let description = [{
    Expects the output of `mw-insert-reshards` or `mw-insert-comm-actions`.
    Tensors become shards, reshards become the planner's collectives, and ops
    that read across the edge of a shard fetch what they need from neighbours.
    The signature keeps each global type and sharding.

    ```mlir
    %1 = mw.reshard %0 <@mesh, [{}, {} ]> : tensor<7x4xf32>  // from [{"x"}, {} ]
    // becomes
    %1 = mw.all_gather %0 @mesh [{"x"}, {} ] : tensor<4x4xf32> -> tensor<7x4xf32>
    ```
  }];
  let buildsWith = tensorDialects;
}

def LimitGathers : MW_Pass<"mw-limit-gathers"> {
  let summary = "Refuses gathers of large, whole tensors";
  let description = [{
    Expects partitioned functions, and leaves them unchanged. Each
    `mw.all_gather` that leaves a whole tensor of more than `bytes` on a device
    is an error, with a note that gives its cause. A gather after which the
    tensor is still split over some axis is allowed.
  }];
  let options = [
    Option<"bytes", "bytes", "uint64_t", /*default=*/"0",
           "The size of the largest tensor that may be gathered whole">];
}

def ExplainRules : MW_Pass<"mw-explain-rules"> {
  let summary = "Shows each op's sharding rule in a remark";
  let description = [{
    A rule lists the factors of each dimension of the operands and results, and
    then each factor's size and, unless it is parallel, its kind.

    ```
    ([i, k], [k, j], [i, j]) -> ([i, j]) {i=4, j=8, k=16 sum}
    ```

    `*` is a dimension that is never split, `ij` one that merges two factors,
    and `2i+0..2` a window of three elements that moves two at a time. An op
    that is `linear` can work on the terms of a pending sum.
  }];
}

#endif // MESHWRIGHT_TRANSFORMS_PASSES_TD
