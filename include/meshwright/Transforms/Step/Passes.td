//===- Passes.td - Passes that shape a training step -------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_STEP_PASSES_TD
#define MESHWRIGHT_TRANSFORMS_STEP_PASSES_TD

include "meshwright/Transforms/PassBase.td"

def DescribeStep : MW_Pass<"mw-describe-step"> {
  let summary = "Records how a training step is to be run";
  let description = [{
    Writes the options into the `mw.step` attribute of `@main`, where planning,
    `mw-fit-memory` and the report read them. Entries that no option gives stay.

    ```mlir
    func.func @main(...) attributes {
        mw.step = {optimizer_state = 2.0, master_weights = f32, recompute = "auto"}}
    ```

    If results are tied to parameters by `mw.like`, the parameters without one
    are marked `mw.frozen`, and have no optimizer state.

    The pass also records a training step's `model_flops`, for the report's MFU.
    A front end sets `eager = true` if its engine runs each op by itself, and
    may give the step's `tokens`.
  }];
  let options = memoryOptions # [
    Option<"grad", "grad", "bool", "false",
           "A later pass will add the backward pass">,
    Option<"recompute", "recompute", "std::string", "\"\"",
           "What the backward pass computes again: none, selective, full or auto">,
    Option<"regather", "regather", "std::string", "\"\"",
           "Whether it gathers split weights again: true or false">,
    Option<"zero", "zero", "int64_t", "anyZeroStage", "The stage of ZeRO">,
    Option<"masterWeights", "master-weights", "std::string", "\"\"",
           "The type in which the optimizer keeps narrower parameters">,
    Option<"gradientType", "gradient-type", "std::string", "\"\"",
           "The type in which narrower gradients add up">,
    Option<"accumulate", "accumulate", "bool", "false",
           "The caller adds up the gradients of several calls">];
}

def SplitBatch : MW_Pass<"mw-split-batch"> {
  let summary = "Works through the batch in micro-batches";
  let description = [{
    Expects the output of `mw-prepare`. Follows the first dimension of the data
    through the rules of the ops, and moves those that have it into a loop. Trip
    `m` takes every `count`th example from the `m`th on, so each device keeps its
    own. What the ops reduce over the batch is accumulated.

    ```mlir
    %total = scf.for %m = %c0 to %c4 step %c1 iter_args(%sum = %zero) -> tensor<f32> {
      %weight = mw.barrier %w : tensor<8x8xf32>
      ...
    } {mw.accumulates, mw.microbatches}
    ```

    An op by which one example affects another is an error.
  }];
  let options = [
    Option<"count", "count", "int64_t", "1", "The number of micro-batches">];
  let dependentDialects = tensorDialects;
}

def SplitLoss : MW_Pass<"mw-split-loss"> {
  let summary = "Computes the logits and the loss in pieces";
  let description = [{
    Expects the output of `mw-prepare`. Moves the last contraction with a weight
    before the loss, and what follows from it, into a loop over parts of the
    tokens. A backward pass that the function holds goes along as far as that
    contraction's gradients. The logits then never exist whole.

    Without `count`, a piece of the logits has about 256 MiB of `f32` on each
    device, and a function that does not allow the loop stays as it is.
  }];
  let options = [
    Option<"count", "count", "int64_t", "0", "The number of pieces">];
  let dependentDialects = tensorDialects;
}

#endif // MESHWRIGHT_TRANSFORMS_STEP_PASSES_TD
