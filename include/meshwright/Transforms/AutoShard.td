//===- AutoShard.td - Choosing shardings by search ---------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_AUTOSHARD_TD
#define MESHWRIGHT_TRANSFORMS_AUTOSHARD_TD

include "meshwright/Transforms/MemoryOptions.td"

def AutoShard : Pass<"mw-auto-shard", "::mlir::ModuleOp"> {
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

    Without `memory-limit` the machine's memory is the limit, and missing that
    is only a warning. The function gets a `mw.search` attribute with the
    estimate and a lower bound, which `mw-report` shows.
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
}

def LimitMemory : Pass<"mw-limit-memory", "::mlir::ModuleOp"> {
  let summary = "Refuses programs that need too much memory";
  let description = [{
    Expects partitioned functions, and leaves them unchanged. One whose peak, as
    `mw-report` gives it, exceeds the limit is an error at the op where the peak
    is reached.
  }];
  let options = memoryOptions;
}

#endif // MESHWRIGHT_TRANSFORMS_AUTOSHARD_TD
