//===- Passes.td - Passes that choose shardings ------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_PLAN_PASSES_TD
#define MESHWRIGHT_TRANSFORMS_PLAN_PASSES_TD

include "meshwright/Transforms/PassBase.td"

def AutoShard : MW_Pass<"mw-auto-shard"> {
  let summary = "Chooses the missing shardings by search";
  let description = [{
    Expects the output of `mw-prepare`. Gives every tensor that depends on an
    argument the sharding that minimises the step's estimated time within the
    memory limit, and adds a `mw.reshard` wherever a tensor changes its layout.
    Annotations are kept, though their open dimensions may gain axes.

    ```mlir
    // %x is [{"x"}, {} ], and %w has no annotation and does not fit whole.
    %0 = linalg.matmul ins(%x, %w : ...) outs(%zeros : ...)
    // becomes, with %w as [{}, {"x"} ]:
    %whole = mw.reshard %x <@mesh, [{}, {} ]> : tensor<4x64xf32>
    %0 = linalg.matmul {mw.sharding = #mw.sharding<@mesh, [{}, {"x"} ]>} ...
    ```

    Without `memory-limit` the machine's memory is the limit. If no plan meets
    it, the pass fails with the least found. The function gets a `mw.search`
    attribute with the estimate and a lower bound, which `mw-report` shows.
  }];
  let options = memoryOptions # [
    Option<"parameterLimit", "parameter-limit", "uint64_t", "noMemoryLimit",
           "The most bytes of parameters that a device may store">,
    Option<"machine", "machine", "std::string", /*default=*/"\"h100\"",
           "A machine preset, or a machine file">,
    Option<"grad", "grad", "bool", "false",
           "Count the backward pass of @main as well">,
    Option<"regather", "regather", "bool", "false",
           "Count on the backward pass gathering split weights again">,
    Option<"devices", "devices", "int64_t", "0",
           "For a module with no mesh: compare meshes of this many devices, "
           "and add the best">,
    Option<"effort", "effort", "double", "1",
           "Scales the work that the search may do">];
  let constructor = "::mlir::mw::createAutoShard()";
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

def OpenShardings : MW_Pass<"mw-open-shardings"> {
  let summary = "Removes the annotations that a plan file replaces";
  let description = [{
    Removes each `mw.sharding_constraint`, `mw.reshard` and `mw.sharding`, so
    that a search sees the program as a plan file's user will. Meshes, chunks,
    ties and manual regions stay, and so do functions that are partitioned.
  }];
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

#endif // MESHWRIGHT_TRANSFORMS_PLAN_PASSES_TD
