//===- ScatterOps.td - Writing at computed positions -------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_SCATTEROPS_TD
#define MESHWRIGHT_DIALECT_SCATTEROPS_TD

include "meshwright/Dialect/Attributes.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def MW_ScatterOp : MW_Op<"scatter", [
    Pure, AllTypesMatch<["dest", "result"]>,
    AllElementTypesMatch<["updates", "dest"]>]> {
  let summary = "Combines elements into a tensor, at computed positions";
  let description = [{
    Each element of `updates` is combined into one element of `dest`, or without
    a combiner replaces it, in row-major order. `dest_dims` gives that position.
    An entry of `k` repeats the element's own position along dimension `k`. An
    entry of -1 reads the next index tensor, whose dimensions are the
    `index_dims` of `updates`. An element whose position is out of range is
    dropped.

    ```mlir
    // table[ids[b, s], d] += rows[b, s, d]
    %sum = mw.scatter sum %rows into %table at(%ids : tensor<2x8xi32>)
        dest_dims [-1, 2] index_dims [0, 1] : tensor<2x8x4xf32> into tensor<50x4xf32>
    ```

    Unlike in `tensor.scatter`, positions may repeat, and `dest` may share
    dimensions with the indices. Every dimension of `dest` can be split. So can
    the others of `updates` if there is a combiner, which leaves the result
    unreduced.

    `mw-import` writes this op, and it stays until bufferization.
  }];
  let arguments = (ins AnyStaticShapeTensor:$updates, AnyStaticShapeTensor:$dest,
    Variadic<StaticShapeTensorOf<[I32, I64]>>:$indices,
    DenseI64ArrayAttr:$dest_dims, DenseI64ArrayAttr:$index_dims,
    OptionalAttr<MW_CombinerAttr>:$combiner);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = [{
    custom<OptionalCombiner>($combiner) $updates `into` $dest
    (`at` `(` $indices^ `:` type($indices) `)`)?
    `dest_dims` $dest_dims `index_dims` $index_dims attr-dict
    `:` type($updates) `into` type($dest)
  }];
  let extraClassDeclaration = [{
    /// The entry of `dest_dims` for a dimension that an index tensor addresses.
    static constexpr int64_t indexed = -1;
  }];
  let hasVerifier = 1;
}

#endif // MESHWRIGHT_DIALECT_SCATTEROPS_TD
