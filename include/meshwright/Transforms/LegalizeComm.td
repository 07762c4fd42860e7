//===- LegalizeComm.td - Collectives for NCCL --------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_LEGALIZECOMM_TD
#define MESHWRIGHT_TRANSFORMS_LEGALIZECOMM_TD

include "mlir/Pass/PassBase.td"

def LegalizeComm : Pass<"mw-legalize-comm"> {
  let summary = "Leaves only the types, reductions and layouts that NCCL has";
  let description = [{
    Rewrites each collective that sends data so that it is one NCCL call on its
    operand and result, whose sizes then give the bytes that a run sends.

    - The devices' blocks become consecutive in memory. Other layouts are packed
      and unpacked, and uneven extents are padded and trimmed.
    - Elements that NCCL cannot move or reduce are converted.
    - Reductions that NCCL lacks become an exchange and a local reduction.
    - A collective on one device, or on no elements, vanishes.

    ```mlir
    %1 = mw.all_gather %0 @mesh [{}, {"x"} ] : tensor<4x3xf32> -> tensor<4x5xf32>
    ```

    gathers a `tensor<1x4x3xf32>` along its first dimension, transposes the
    result, and drops the last column. Running the pass again changes nothing.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::tensor::TensorDialect"];
}

#endif // MESHWRIGHT_TRANSFORMS_LEGALIZECOMM_TD
