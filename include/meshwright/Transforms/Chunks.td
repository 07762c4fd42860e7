//===- Chunks.td - Fused arguments and results -------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_CHUNKS_TD
#define MESHWRIGHT_TRANSFORMS_CHUNKS_TD

include "mlir/Pass/PassBase.td"

def FuseChunks : Pass<"mw-fuse-chunks", "::mlir::ModuleOp"> {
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
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::tensor::TensorDialect"];
}

#endif // MESHWRIGHT_TRANSFORMS_CHUNKS_TD
