//===- Passes.td - Passes that read a program as it comes --*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_IMPORT_PASSES_TD
#define MESHWRIGHT_TRANSFORMS_IMPORT_PASSES_TD

include "meshwright/Transforms/PassBase.td"

def Import : MW_Pass<"mw-import"> {
  let summary = "Replaces what JAX and PyTorch leave beside Linalg";
  let description = [{
    Takes the output of StableHLO's `stablehlo-legalize-to-linalg` or of
    torch-mlir's `linalg-on-tensors`, printed in generic form. A module with
    nothing of theirs stays as it is.

    | From | To |
    | --- | --- |
    | `sdy` meshes, shardings, constraints and reshards | Those of `mw`. One on a mesh without axes is dropped. |
    | `sdy.manual_computation`, with StableHLO's collectives | `mw.manual`, with those of `mw` |
    | `stablehlo.while`, `case`, `if` | `scf.for` if the trips can be counted, else `scf.while`; `scf.index_switch` |
    | `stablehlo.optimization_barrier` | `mw.barrier` |
    | `stablehlo.scatter`, `select_and_scatter`, `tm_tensor.scatter` | `mw.scatter` |
    | `stablehlo.sort`, `tm_tensor.sort` | A sorting network of lookups |
    | `stablehlo.dot_general`, `tm_tensor.attention`, `tm_tensor.scan` | Linalg |
    | Unsigned tensors | Signless ones, except in a public signature |

    Any other op of those dialects is an error. Calls are inlined. If the module
    has any op or attribute of a framework, its functions are marked
    `mw.imported`.
  }];
  let dependentDialects = tensorDialects;
}

def ImportStableHlo : MW_Pass<"mw-import-stablehlo"> {
  let summary = "Gives StableHLO's ops their rules and costs";
  let description = [{
    Takes StableHLO in generic form, on tensors of static shape. Each op that
    computes becomes a `mw.opaque`, whose payload holds its attributes, and its
    regions as text. `mw-export-stablehlo` restores it from that.

    ```mlir
    %1 = "stablehlo.transpose"(%0) <{permutation = array<i64: 1, 0>}>
        : (tensor<4x8xf32>) -> tensor<8x4xf32>
    // becomes
    %1 = mw.opaque "stablehlo.transpose"(%0)
        rule <([j, i]) -> ([i, j]) {i = 8, j = 4} linear [0]>
        {payload = {permutation = array<i64: 1, 0>}, view}
        : (tensor<4x8xf32>) -> tensor<8x4xf32>
    ```

    Annotations, manual computations and control flow are replaced as by
    `mw-import`. Calls and composites are inlined, and constants become those of
    `arith`. A result that may take a donated argument's place is tied to it.
  }];
  let dependentDialects = tensorDialects # ["::mlir::func::FuncDialect"];
}

def LowerExperts : MW_Pass<"mw-lower-experts"> {
  let summary = "Replaces the mw.moe ops with Linalg ops and exchanges";
  let description = [{
    Each step of a dispatch becomes a `mw.manual` over its devices. Tokens travel
    by `mw.ragged_all_to_all`, or by `mw.all_to_all` if there is a capacity.

    With `one-device`, rows are looked up in whole tensors instead. Only a
    `mw.moe.table` then still needs manual regions.
  }];
  let options = [
    Option<"oneDevice", "one-device", "bool", "false",
           "Lower for the unsharded program">];
  let dependentDialects = tensorDialects # ["::mlir::cf::ControlFlowDialect"];
}

def RaiseAttention : MW_Pass<"mw-raise-attention"> {
  let summary = "Replaces written-out attention with mw.attention";
  let description = [{
    Expects the output of `mw-prepare`, and finds each contraction, softmax and
    contraction that has only elementwise ops in between. Those ops become the
    region `scores`, and masks that are computed from positions also give the
    band. Heads of keys and values that are copies of each other become one.

    If the program holds the attention's backward pass, that becomes a
    `mw.attention_backward`. An attention stays as it is if its scores have any
    other use.
  }];
  let options = [
    Option<"minLength", "min-length", "int64_t", "512",
           "Leave attention whose queries or keys are fewer, since its scores "
           "are small and it splits in more ways as it is">];
  let dependentDialects = tensorDialects;
}

def SequenceParallel : MW_Pass<"mw-sequence-parallel"> {
  let summary = "Splits attention along the sequence, as Ulysses and as a ring";
  let description = [{
    Runs `mw-prepare` and raises every attention, however short. It then puts
    constraints around each `mw.attention` and `mw.attention_backward`. Outside,
    the sequence is split along `ring` and then `ulysses`. Inside, `ulysses`
    splits the heads instead, and the op is marked as a `ring`.

    The options name axes or groups. A default that the mesh lacks is left out.
  }];
  let options = [
    Option<"ulysses", "ulysses", "std::string", "\"ulysses\"",
           "The devices that swap the sequence for heads">,
    Option<"ring", "ring", "std::string", "\"cp\"",
           "The devices round which keys and values travel">,
    Option<"heads", "heads", "std::string", "\"tp\"",
           "The devices that split the heads outside attention too">,
    Option<"mesh", "mesh", "std::string", "",
           "The mesh with these names; by default each function's own">];
  let dependentDialects = tensorDialects # ["::mlir::cf::ControlFlowDialect"];
}

def UnrollLayers : MW_Pass<"mw-unroll-layers"> {
  let summary = "Writes out loops over layers, so that a pipeline can be cut in them";
  let description = [{
    Unrolls each `scf.for` of `@main` that multiplies, and takes a row of a stacked
    weight on each trip, as `lax.scan` does. Rows that one such loop stores for
    another, like its backward pass, are then read where they are made.

    Each stack gets `mw.chunks` of one row, so that `mw-prepare` makes every layer's
    weight an argument of its own.
  }];
  let dependentDialects = tensorDialects;
}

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
  let dependentDialects = tensorDialects;
}

def EmulateManual : MW_Pass<"mw-emulate-manual"> {
  let summary = "Runs the devices of each manual region in turn, on one device";
  let description = [{
    Gives `mw.manual` its meaning in the unsharded program. A value that differs
    between devices becomes a tensor with a row for each, an op becomes a loop
    over them, and a collective reads other rows. No comm action is needed for
    the result's gradient, so it is an independent check of them.

    Values that differ must have a static shape with elements, and all devices
    must take the same path to a collective.
  }];
  let dependentDialects = tensorDialects # ["::mlir::cf::ControlFlowDialect"];
}

#endif // MESHWRIGHT_TRANSFORMS_IMPORT_PASSES_TD
