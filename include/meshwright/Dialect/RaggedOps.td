//===- RaggedOps.td - Exchanges of run-time size -----------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_RAGGEDOPS_TD
#define MESHWRIGHT_DIALECT_RAGGEDOPS_TD

include "meshwright/Dialect/Attributes.td"
include "meshwright/Dialect/CollectiveInterface.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def MW_RaggedAllToAllOp : MW_Op<"ragged_all_to_all", [
    Pure, MW_CollectiveOpInterface, AllTypesMatch<["input", "result"]>,
    AllTypesMatch<["send_counts", "recv_counts"]>,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Sends each device of the group a run-time number of rows";
  let description = [{
    The input has a block of rows for each device of the group. The first
    `send_counts[j]` rows of block `j` go to device `j`. The first
    `recv_counts[i]` rows of the result's block `i` are those from device `i`,
    and the others are zero. What one device sends, the other must expect.

    ```mlir
    // x=0: [[1, 2], [3, 4]], sends [1, 2], receives [1, 0]
    // x=1: [[5, 6], [7, 8]], sends [0, 1], receives [2, 1]
    %1 = mw.ragged_all_to_all %0 sends %s receives %r @mesh {"x"}
      : tensor<2x2xf32>, tensor<2xi32>
    // x=0: [[1, 0], [0, 0]]   x=1: [[3, 4], [7, 0]]
    ```

    NCCL takes counts from the host, which therefore waits for them. A count
    that is negative or larger than a block ends the run.
  }];
  let arguments = (ins AnyStaticShapeTensor:$input,
    1DTensorOf<[I32]>:$send_counts, 1DTensorOf<[I32]>:$recv_counts,
    FlatSymbolRefAttr:$mesh, MW_AxisListAttr:$axes);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = [{
    $input `sends` $send_counts `receives` $recv_counts $mesh $axes attr-dict
    `:` type($input) `,` type($send_counts)
  }];
  let extraClassDeclaration = [{
    AxisListAttr getGroupAxes() { return getAxes(); }
    TransitionAttr getTransitionAttr() { return nullptr; }
  }];
}

def MW_RaggedWaitOp : MW_Op<"ragged_wait", [
    AllTypesMatch<["pending", "sent", "result"]>]> {
  let summary = "The wait for a ragged exchange in IR that version 0.1 wrote";
  let description = [{
    No pass creates this op. `mw-legalize-comm` turns it and its exchange into a
    `mw.wait` and a `mw.start`.
  }];
  let arguments = (ins AnyStaticShapeTensor:$pending,
                       AnyStaticShapeTensor:$sent);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "$pending `releases` $sent attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def MW_NcclRaggedAllToAllOp : MW_Op<"nccl.ragged_all_to_all", [
    MW_NcclOpInterface, AllElementTypesMatch<["send", "recv"]>,
    AllShapesMatch<["send", "recv"]>,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "`mw.ragged_all_to_all` on buffers";
  let description = [{
    Leaves the rows that do not arrive as they are. Bufferization creates this
    op, and `mw-lower-to-nccl` replaces it with a loop of `ncclSend` and
    `ncclRecv` in one group, which skips counts of zero.
  }];
  let arguments = (ins
    Arg<AnyStaticShapeMemRef, "what is sent", [MemRead]>:$send,
    Arg<AnyStaticShapeMemRef, "what arrives", [MemWrite]>:$recv,
    Arg<MemRefRankOf<[I32], [1]>, "rows for each peer", [MemRead]>:$send_counts,
    Arg<MemRefRankOf<[I32], [1]>, "rows of each peer", [MemRead]>:$recv_counts,
    FlatSymbolRefAttr:$mesh, MW_AxisListAttr:$axes);
  let assemblyFormat = [{
    $send `into` $recv `sends` $send_counts `receives` $recv_counts $mesh $axes
    attr-dict `:` type(operands)
  }];
}

#endif // MESHWRIGHT_DIALECT_RAGGEDOPS_TD
