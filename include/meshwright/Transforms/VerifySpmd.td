//===- VerifySpmd.td - Checks across devices ---------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_VERIFYSPMD_TD
#define MESHWRIGHT_TRANSFORMS_VERIFYSPMD_TD

include "mlir/Pass/PassBase.td"

def VerifySpmdPass : Pass<"mw-verify-spmd", "::mlir::ModuleOp"> {
  let summary = "Checks that the devices of a mesh agree where they must";
  let description = [{
    Checks each function marked `mw.partitioned`, with the functions that it
    calls, and changes nothing. It follows the axes along which each value may
    differ between devices, and those over which it is a partial result. These
    are errors:

    - A result may differ along an axis that its sharding does not name.
    - A partial result is used as if it were complete. Linear ops may use a
      partial sum, and give one.
    - A collective runs under a condition that may differ within its group.
    - With `grad`, a value that depends on a parameter passes from replicated
      to per-device work without a comm action, or with two.

    ```mlir
    // %x is [{}, {"tp"} ] and %w is [{"tp"}, {} ].
    %0 = linalg.matmul ins(%x, %w : ...) outs(%zeros : ...)
    // error: 'math.exp' op uses a partial sum over {"tp"} as if it were complete
    %1 = math.exp %0 : tensor<4x8xf32>
    ```
  }];
  let options = [
    Option<"grad", "grad", "bool", /*default=*/"false",
           "Also check the comm actions that differentiation relies on">];
}

#endif // MESHWRIGHT_TRANSFORMS_VERIFYSPMD_TD
