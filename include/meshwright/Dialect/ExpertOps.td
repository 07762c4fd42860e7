//===- ExpertOps.td - Mixtures of experts ------------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_EXPERTOPS_TD
#define MESHWRIGHT_DIALECT_EXPERTOPS_TD

include "meshwright/Dialect/Attributes.td"
include "meshwright/Dialect/ExpertEnums.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def MW_RoutingType : TypeDef<MW_Dialect, "Routing"> {
  let mnemonic = "routing";
  let summary = "where the tokens of one dispatch are";
  let description = [{
    Passes from `mw.moe.dispatch_start` to `mw.moe.dispatch_finish`,
    `mw.moe.combine_start` and `mw.moe.combine_finish`, in that order and in one
    block. A dispatch need not be combined, but each start must be finished.
  }];
}

class MW_StaticTensor<list<Type> elements, int rank>
    : RankedTensorOf<elements, [HasStaticShapePred, HasAnyRankOfPred<[rank]>],
                     "static " # rank # "D tensor">;

def MW_FloatMatrix : MW_StaticTensor<[AnyFloat], 2>;
def MW_IdMatrix : MW_StaticTensor<[I32], 2>;
def MW_Count : ConfinedAttr<I32Attr, [IntPositive]>;

def MW_TopKOp : MW_Op<"moe.top_k", [
    Pure, AllElementTypesMatch<["scores", "weights"]>,
    AllShapesMatch<["weights", "ids"]>]> {
  let summary = "The largest scores of each token, and their experts";
  let description = [{
    Each row of the results is in falling order. Of equal scores the earlier
    comes first, and NaN comes before all numbers. The weights have a gradient.

    ```mlir
    %weights, %ids = mw.moe.top_k %scores
      : tensor<16x8xf32> -> tensor<16x2xf32>, tensor<16x2xi32>
    ```

    `mw-lower-experts` replaces all `mw.moe` ops.
  }];
  let arguments = (ins MW_FloatMatrix:$scores);
  let results = (outs MW_FloatMatrix:$weights, MW_IdMatrix:$ids);
  let assemblyFormat = [{
    $scores attr-dict `:` type($scores) `->` type($weights) `,` type($ids)
  }];
  let hasVerifier = 1;
}

def MW_DispatchStartOp : MW_Op<"moe.dispatch_start", [
    AllShapesMatch<["ids", "weights"]>,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Begins to send each token to the experts that it has chosen";
  let description = [{
    The experts are divided among the devices along `over`, in order, and every
    group along `replicas` has a copy of them. Tokens are dealt out in blocks
    along `replicas` and then `over`, and stay within their copy. A *slot* is
    one choice of one token.

    ```mlir
    %0 = mw.moe.dispatch_start %x, %ids, %weights experts 8
      over @mesh {"ep"} replicas {"expert_dp"}
      : tensor<16x32xf32>, tensor<16x2xi32>, tensor<16x2xf32>
    ```

    A token travels once to each device that needs it. Devices swap counts
    first, and then just those rows. With a `capacity`, each expert has that
    many rows, and devices always swap blocks of `per_peer` tokens, by default
    all that they have, so no size depends on the data.

    The id -1 drops its slot. Any other id that names no expert ends the run,
    and so does a slot for which there is no room.
  }];
  let arguments = (ins MW_FloatMatrix:$tokens, MW_IdMatrix:$ids,
    MW_FloatMatrix:$weights, MW_Count:$experts, FlatSymbolRefAttr:$mesh,
    MW_AxisListAttr:$axes, OptionalAttr<MW_AxisListAttr>:$replicas,
    OptionalAttr<MW_Count>:$capacity, OptionalAttr<MW_Count>:$per_peer);
  let results = (outs MW_RoutingType:$routing);
  let assemblyFormat = [{
    $tokens `,` $ids `,` $weights `experts` $experts `over` $mesh $axes
    (`replicas` $replicas^)? (`capacity` $capacity^)? (`per_peer` $per_peer^)?
    attr-dict `:` type($tokens) `,` type($ids) `,` type($weights)
  }];
  let extraClassDeclaration = [{
    MeshOp getMeshOp() { return MeshOp::lookup(*this, getMeshAttr()); }
    /// The axes along which tokens and rows are dealt out.
    AxisList getDeviceAxes();
    DispatchSizes getSizes();
    DispatchFinishOp getFinish();
  }];
  let hasVerifier = 1;
}

def MW_DispatchFinishOp : MW_Op<"moe.dispatch_finish"> {
  let summary = "The experts' inputs: a row for each slot";
  let description = [{
    Each device has an equal part of the rows. In it, the slots are sorted by
    expert, then by token and choice, and rows with no slot are zero. An
    expert's rows follow those of the one before, or start at a multiple of the
    `capacity`.

    ```mlir
    %rows, %1 = mw.moe.dispatch_finish %0 : tensor<128x32xf32>
    ```

    Without a `capacity` the type says how many rows there are. No routing
    needs more than tokens x choices x the devices along `over`, once the tokens
    are rounded up to a multiple of all devices.
  }];
  let arguments = (ins MW_RoutingType:$started);
  let results = (outs MW_FloatMatrix:$rows, MW_RoutingType:$routing);
  let assemblyFormat = "$started attr-dict `:` type($rows)";
  let extraClassDeclaration = [{
    DispatchStartOp getStart();
  }];
  let hasVerifier = 1;
}

def MW_GroupedMatmulOp : MW_Op<"moe.grouped_matmul", [
    Pure, AllElementTypesMatch<["rows", "matrices", "result"]>]> {
  let summary = "Multiplies each row by the matrix of its expert";
  let description = [{
    Rows with no slot give zeros. The other axes of the mesh may split the
    matrices too.

    ```mlir
    %hidden = mw.moe.grouped_matmul %rows, %up by %1
      : tensor<128x32xf32>, tensor<8x32x64xf32> -> tensor<128x64xf32>
    ```
  }];
  let arguments = (ins MW_FloatMatrix:$rows,
    MW_StaticTensor<[AnyFloat], 3>:$matrices, MW_RoutingType:$routing);
  let results = (outs MW_FloatMatrix:$result);
  let assemblyFormat = [{
    $rows `,` $matrices `by` $routing attr-dict
    `:` type($rows) `,` type($matrices) `->` type($result)
  }];
  let hasVerifier = 1;
}

def MW_CombineStartOp : MW_Op<"moe.combine_start"> {
  let summary = "Weights the experts' outputs, and begins to send them back";
  let description = [{
    A device adds up the slots of each token, in f32 at least, and sends one row.

    ```mlir
    %2 = mw.moe.combine_start %outputs by %1 : tensor<128x32xf32>
    ```
  }];
  let arguments = (ins MW_FloatMatrix:$rows, MW_RoutingType:$routing);
  let results = (outs MW_RoutingType:$started);
  let assemblyFormat = "$rows `by` $routing attr-dict `:` type($rows)";
  let hasVerifier = 1;
}

def MW_CombineFinishOp : MW_Op<"moe.combine_finish"> {
  let summary = "For each token, the weighted sum of its experts' outputs";
  let description = [{
    ```mlir
    %y = mw.moe.combine_finish %2 : tensor<16x32xf32>
    ```
  }];
  let arguments = (ins MW_RoutingType:$started);
  let results = (outs MW_FloatMatrix:$result);
  let assemblyFormat = "$started attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def MW_RoutingTableOp : MW_Op<"moe.table", [Pure,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "One table of a dispatch, with a row for each device";
  let description = [{
    ```mlir
    %counts = mw.moe.table tokens_per_expert of %1 : tensor<4x2xi32>
    %sorted = mw.moe.table sorted_slots block 16 of %1 : tensor<4x48xi32>
    ```

    A device numbers the slots that it receives by sender, token and choice. It
    has room for peers x `per_peer` x choices of them. Unused entries are -1, or
    0 among the weights.

    | Table | An entry for each | Entry |
    | --- | --- | --- |
    | `send_splits`, `recv_splits` | peer | The slots that go to it, or come from it |
    | `send_tokens`, `recv_tokens` | peer | The same in distinct tokens, which is what travels |
    | `token_indices` | slot | Its token's index on the sender |
    | `local_experts` | slot | Its expert, counting from the device's first |
    | `weights` | slot | Its weight |
    | `src2dst` | slot | Its row |
    | `dst2src` | row | Its slot |
    | `tokens_per_expert` | local expert | The number of its slots |
    | `seg_indptr` | local expert, and one more | Its first row; then the end of the last one's |
    | `sorted_slots` | row of a block | The slots by expert, each expert's padded to whole blocks |
    | `block_experts` | block | Its local expert |
    | `padded_count` | device | The rows in the blocks that are used |

    The last three need the `block` size of a grouped kernel. There is room for
    (rows + local experts x (`block` - 1)) / `block` blocks.
  }];
  let arguments = (ins MW_RoutingTable:$table, OptionalAttr<MW_Count>:$block,
                       MW_RoutingType:$routing);
  let results = (outs MW_StaticTensor<[I32, AnyFloat], 2>:$result);
  let assemblyFormat =
    "$table (`block` $block^)? `of` $routing attr-dict `:` type($result)";
  let hasVerifier = 1;
}

#endif // MESHWRIGHT_DIALECT_EXPERTOPS_TD
