//===- Passes.td - One device's program for others ---------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_EXPORT_PASSES_TD
#define MESHWRIGHT_EXPORT_PASSES_TD

include "meshwright/Transforms/PassBase.td"

def ExportStableHlo : MW_Pass<"mw-export-stablehlo"> {
  let summary = "Writes one device's program as StableHLO";
  let description = [{
    Takes what `mw-pipeline{legalize=false schedule=false}` makes of the output of
    `mw-import-stablehlo`, and leaves only StableHLO and functions. Each op gets
    the attributes of its local shapes, and masks the padding of uneven splits.
    Collectives list partition ids, and a device finds its position from
    `stablehlo.partition_id`.

    ```mlir
    %1 = mw.all_gather %0 @mesh [{"x"} ] : tensor<2xf32> -> tensor<4xf32>
    // becomes
    %1 = "stablehlo.all_gather"(%0) {all_gather_dim = 0 : i64,
        replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>, ...}
        : (tensor<2xf32>) -> tensor<4xf32>
    ```

    A `mw-report` that follows at once describes the program before the export.
  }];
}

#endif // MESHWRIGHT_EXPORT_PASSES_TD
