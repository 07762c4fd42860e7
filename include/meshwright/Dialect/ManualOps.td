//===- ManualOps.td - Per-device code in a function --------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_MANUALOPS_TD
#define MESHWRIGHT_DIALECT_MANUALOPS_TD

include "meshwright/Dialect/Attributes.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def MW_ManualOp : MW_Op<"manual", [
    RecursiveMemoryEffects, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Per-device code over some axes of a global function";
  let description = [{
    Each device along the axes runs the body on its own block of each input, and
    the results are the blocks that they return, joined. The body may use
    collectives and `mw.axis_index` over those axes. Along all other axes its
    tensors are still whole, and are sharded like the code around it.

    ```mlir
    %y = mw.manual @mesh {"x"} ins(%a [{}, {"x"} ], %b [{"x"}, {} ]) outs([{}, {} ])
        : (tensor<4x8xf32>, tensor<8x2xf32>) -> tensor<4x2xf32> {
    ^bb0(%columns: tensor<4x4xf32>, %rows: tensor<4x2xf32>):
      %part = linalg.matmul ins(%columns, %rows : ...) outs(%zeros : ...)
      %sum = mw.all_reduce sum %part @mesh {"x"} : tensor<4x2xf32>
      mw.return %sum : tensor<4x2xf32>
    }
    ```

    Every device sees the whole of a value from above.

    Constraints:
    - Inputs and results are split only along the op's axes, and evenly.
    - A result is the same on all devices along the axes that do not split it.
    - A nested region has other axes than those around it.

    Users and `mw-lower-experts` write this op, and
    `mw-partition` inlines it.
  }];
  let arguments = (ins FlatSymbolRefAttr:$mesh, MW_AxisListAttr:$axes,
    Variadic<AnyRankedTensor>:$inputs,
    TypedArrayAttrBase<MW_AxesPerDimAttr, "how inputs are split">:$in_axes,
    TypedArrayAttrBase<MW_AxesPerDimAttr, "how results are split">:$out_axes);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $mesh $axes `ins` `` custom<SplitInputs>($inputs, $in_axes)
    `outs` `` custom<Splits>($out_axes) attr-dict
    `:` functional-type($inputs, $outputs) $body
  }];
  let extraClassDeclaration = [{
    MeshOp getMeshOp() { return MeshOp::lookup(*this, getMeshAttr()); }
    AxesPerDimAttr getResultAxes(unsigned index) {
      return ::llvm::cast<AxesPerDimAttr>(getOutAxes()[index]);
    }
    /// Whether `mw.to_local` and `mw.to_global` do all its splitting.
    bool isPrepared();
    Operation *getTerminator() { return getBody().front().getTerminator(); }
  }];
  let hasRegionVerifier = 1;
}

def MW_ManualReturnOp : MW_Op<"return", [
    Pure, Terminator, HasParent<"ManualOp">]> {
  let summary = "Ends a mw.manual with the device's block of each result";
  let arguments = (ins Variadic<AnyRankedTensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

class MW_BoundaryOp<string mnemonic> : MW_Op<mnemonic, [
    Pure, HasParent<"ManualOp">,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let arguments = (ins AnyRankedTensor:$input, MW_AxesPerDimAttr:$axes);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat =
    "$input $axes attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
}

def MW_ToLocalOp : MW_BoundaryOp<"to_local"> {
  let summary = "The device's block of a tensor from above a mw.manual";
  let description = [{
    ```mlir
    %columns = mw.to_local %a [{}, {"x"} ] : tensor<4x8xf32> -> tensor<4x4xf32>
    ```

    `mw-prepare` replaces the inputs of a `mw.manual` with this op, which has a
    sharding rule like any other. `mw-partition` removes it.
  }];
}

def MW_ToGlobalOp : MW_BoundaryOp<"to_global"> {
  let summary = "The tensor that the devices' blocks make up";
  let description = [{
    The same for a result, which the region then returns whole.

    ```mlir
    %all = mw.to_global %rows [{"x"}, {} ] : tensor<2x8xf32> -> tensor<4x8xf32>
    ```
  }];
}

#endif // MESHWRIGHT_DIALECT_MANUALOPS_TD
