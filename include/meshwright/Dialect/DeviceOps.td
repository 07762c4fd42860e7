//===- DeviceOps.td - Ops of one device's program ----------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_DEVICEOPS_TD
#define MESHWRIGHT_DIALECT_DEVICEOPS_TD

include "meshwright/Dialect/Attributes.td"
include "meshwright/Dialect/CollectiveInterface.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def MW_AxisIndexOp : MW_Op<"axis_index", [
    Pure, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "The device's position along some axes";
  let description = [{
    The index of the running device in its group. On the mesh
    `["x"=2, "y"=3]`, the device at x=1, y=2 computes 5 here, as it does for
    `{"x", "y"}`; the one at x=1, y=0 computes 1, and 3 for `{"x", "y"}`.

    ```mlir
    %i = mw.axis_index @mesh {"y", "x"}
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$mesh, MW_AxisListAttr:$axes);
  let results = (outs Index:$result);
  let assemblyFormat = "$mesh $axes attr-dict";
  let builders = [OpBuilder<(ins "MeshOp":$mesh, "AxisSpan":$axes)>];
}

// Every device of a group runs the same collectives in the same order, and
// they compute nothing but their results, so they are pure.
class MW_CollectiveOp<string mnemonic, dag ownArguments, string format,
                      string types, list<Trait> traits = [],
                      Type valueType = AnyRankedTensor>
    : MW_Op<mnemonic, traits # [
        Pure, MW_CollectiveOpInterface,
        DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let arguments = !con((ins valueType:$input, FlatSymbolRefAttr:$mesh),
                       ownArguments,
                       (ins OptionalAttr<MW_TransitionAttr>:$transition));
  let results = (outs valueType:$result);
  let assemblyFormat =
      format # " (`moves` $transition^)? attr-dict `:` " # types;
}

class MW_SameTypeCollectiveOp<string mnemonic, dag ownArguments, string format,
                              Type valueType = AnyRankedTensor>
    : MW_CollectiveOp<mnemonic, !con((ins MW_AxisListAttr:$axes), ownArguments),
                      format, "type($result)",
                      [AllTypesMatch<["input", "result"]>], valueType> {
  let extraClassDeclaration = [{
    AxisListAttr getGroupAxes() { return getAxes(); }
  }];
}

class MW_ResizingCollectiveOp<string mnemonic, dag ownArguments, string format,
                              string groupAxes = "getAxes()">
    : MW_CollectiveOp<mnemonic, ownArguments, format,
                      "type($input) `->` type($result)",
                      [AllElementTypesMatch<["input", "result"]>,
                       AllRanksMatch<["input", "result"]>]> {
  let extraClassDeclaration =
      "AxisListAttr getGroupAxes() { return flatten(" # groupAxes # "); }";
}

def MW_AllReduceOp : MW_SameTypeCollectiveOp<"all_reduce",
    (ins MW_CombinerAttr:$combiner), "`` $combiner $input $mesh $axes"> {
  let summary = "Combines the group's tensors, on every device";
  let description = [{
    ```mlir
    // x=0: [3, 0]   x=1: [-2, 2]
    %1 = mw.all_reduce sum %0 @mesh {"x"} : tensor<2xf32>
    // x=0: [1, 2]   x=1: [1, 2]
    ```
  }];
  let builders = [OpBuilder<(ins "Value":$input, "MeshOp":$mesh,
                                 "AxisSpan":$axes, "Combiner":$combiner)>];
}

def MW_AllGatherOp : MW_ResizingCollectiveOp<"all_gather",
    (ins MW_AxesPerDimAttr:$axes), "$input $mesh $axes"> {
  let summary = "Concatenates the group's tensors, on every device";
  let description = [{
    Each dimension is concatenated over its own axes, in one exchange. The
    result may be shorter than the concatenation, which drops the padding of an
    uneven split.

    ```mlir
    // x=0: [1, 2]      x=1: [3, ?]
    %1 = mw.all_gather %0 @mesh [{"x"} ] : tensor<2xf32> -> tensor<3xf32>
    // x=0: [1, 2, 3]   x=1: [1, 2, 3]
    ```
  }];
  let builders = [OpBuilder<(ins "Type":$type, "Value":$input, "MeshOp":$mesh,
                                 "ArrayRef<AxisList>":$axes)>];
}

def MW_LocalSliceOp : MW_ResizingCollectiveOp<"local_slice",
    (ins MW_AxesPerDimAttr:$axes), "$input $mesh $axes"> {
  let summary = "Keeps the device's own block of a replicated tensor";
  let description = [{
    The inverse of `mw.all_gather`; nothing is sent. Each dimension is cut into
    blocks of the result's extent, which together must cover it. What lies past
    its end is padding.

    ```mlir
    // x=0: [1, 2, 3]   x=1: [1, 2, 3]
    %1 = mw.local_slice %0 @mesh [{"x"} ] : tensor<3xf32> -> tensor<2xf32>
    // x=0: [1, 2]      x=1: [3, ?]
    ```
  }];
  let builders = [OpBuilder<(ins "Type":$type, "Value":$input, "MeshOp":$mesh,
                                 "ArrayRef<AxisList>":$axes)>];
}

def MW_ReduceScatterOp : MW_ResizingCollectiveOp<"reduce_scatter",
    (ins MW_AxesPerDimAttr:$axes, MW_CombinerAttr:$combiner),
    "`` $combiner $input $mesh $axes"> {
  let summary = "Combines the group's tensors, and leaves each device a block";
  let description = [{
    Computes `mw.all_reduce` followed by `mw.local_slice`, with half the
    traffic.

    ```mlir
    // x=0: [1, 2]   x=1: [10, 20]
    %1 = mw.reduce_scatter sum %0 @mesh [{"x"} ] : tensor<2xf32> -> tensor<1xf32>
    // x=0: [11]     x=1: [22]
    ```
  }];
  let builders = [OpBuilder<(ins "Type":$type, "Value":$input, "MeshOp":$mesh,
                                 "ArrayRef<AxisList>":$axes,
                                 "Combiner":$combiner)>];
}

def MW_AllToAllOp : MW_ResizingCollectiveOp<"all_to_all",
    (ins MW_AxesPerDimAttr:$concat_axes, MW_AxesPerDimAttr:$split_axes),
    "$input $mesh `concat` $concat_axes `split` $split_axes",
    "getSplitAxes()"> {
  let summary = "Moves axes from some dimensions to others";
  let description = [{
    Computes `mw.all_gather` over the `concat` axes followed by
    `mw.local_slice` over the `split` axes, but sends each device only what it
    keeps. Both name the same axes, in any order, and no dimension is in both.

    ```mlir
    // x=0: [[1, 2]]     x=1: [[3, 4]]
    %1 = mw.all_to_all %0 @mesh concat [{"x"}, {} ] split [{}, {"x"} ]
        : tensor<1x2xf32> -> tensor<2x1xf32>
    // x=0: [[1], [3]]   x=1: [[2], [4]]
    ```
  }];
  let builders = [OpBuilder<(ins "Type":$type, "Value":$input, "MeshOp":$mesh,
                                 "ArrayRef<AxisList>":$concatAxes,
                                 "ArrayRef<AxisList>":$splitAxes)>];
}

def MW_PermuteOp : MW_SameTypeCollectiveOp<"permute",
    (ins MW_AxisListAttr:$target_axes,
         DefaultValuedOptionalAttr<SI64Attr, "0">:$shift, UnitAttr:$wrap),
    "$input $mesh $axes `to` $target_axes (`shift` $shift^)? (`wrap` $wrap^)?"> {
  let summary = "Sends each device's tensor to one other device";
  let description = [{
    The device with index `i` along the first list of axes sends to the device
    with index `i + shift` along the second, which names the same axes in any
    order. With `wrap`, indices are taken modulo the size of the group. Without
    it, a device that nobody sends to gets zeros.

    ```mlir
    // x=0: [1]   x=1: [2]   x=2: [3]
    %1 = mw.permute %0 @mesh {"x"} to {"x"} shift 1 : tensor<1xf32>
    // x=0: [0]   x=1: [1]   x=2: [2]

    // Devices (x=0, y=1) and (x=1, y=0) swap; the others keep their data.
    %3 = mw.permute %2 @square {"x", "y"} to {"y", "x"} : tensor<2x2xf32>
    ```
  }];
  let builders = [OpBuilder<(ins "Value":$input, "MeshOp":$mesh,
                                 "AxisSpan":$axes, "AxisSpan":$targetAxes,
                                 CArg<"int64_t", "0">:$shift,
                                 CArg<"bool", "false">:$wrap)>];
}

def MW_BroadcastOp : MW_SameTypeCollectiveOp<"broadcast",
    (ins DefaultValuedOptionalAttr<I64Attr, "0">:$root),
    "$input $mesh $axes (`root` $root^)?"> {
  let summary = "Copies one device's tensor to its whole group";
  let description = [{
    `root` is an index in the group, and defaults to 0.

    ```mlir
    // x=0: [1]   x=1: [2]
    %1 = mw.broadcast %0 @mesh {"x"} root 1 : tensor<1xf32>
    // x=0: [2]   x=1: [2]
    ```
  }];
  let builders = [OpBuilder<(ins "Value":$input, "MeshOp":$mesh,
                                 "AxisSpan":$axes, "int64_t":$root)>];
}

def MW_MakePendingOp : MW_SameTypeCollectiveOp<"make_pending",
    (ins MW_CombinerAttr:$combiner,
         DefaultValuedOptionalAttr<I64Attr, "0">:$root),
    "`` $combiner $input $mesh $axes (`root` $root^)?"> {
  let summary = "Turns a replicated tensor into partial results";
  let description = [{
    The inverse of `mw.all_reduce`; nothing is sent. The device at index `root`
    keeps the tensor, and the others get the combiner's neutral element.

    ```mlir
    // x=0: [7]   x=1: [7]
    %1 = mw.make_pending sum %0 @mesh {"x"} : tensor<1xf32>
    // x=0: [7]   x=1: [0]
    ```
  }];
  let builders = [OpBuilder<(ins "Value":$input, "MeshOp":$mesh,
                                 "AxisSpan":$axes, "Combiner":$combiner,
                                 CArg<"int64_t", "0">:$root)>];
}

def MW_CommActionOp : MW_SameTypeCollectiveOp<"identity_fwd_allreduce_bwd",
    (ins MW_PlacementAttr:$placement), "`` $placement $input $mesh $axes",
    AnyTypeOf<[AnyRankedTensor, AnyFloat, AnyComplex]>> {
  let summary = "Returns its input, and sums the gradient over some axes";
  let description = [{
    Marks the point where a value that is replicated along the axes enters a
    computation that is split along them. Each device finds only its own part
    of the value's gradient, so the backward pass all-reduces it here.

    ```mlir
    %b = mw.identity_fwd_allreduce_bwd hook %bias @mesh {"dp"} : tensor<32xf32>
    ```

    A `hook` action is on a parameter or a view of one: the backward pass does
    not wait for its sum, which may be deferred. A `before` action stands just
    before one use of any other value, and sums in line.

    `mw-insert-comm-actions` writes this op while shapes are still global. It
    stays until the lowering to NCCL, for whoever differentiates the program.
  }];
  let builders = [OpBuilder<(ins "Value":$input, "MeshOp":$mesh,
                                 "AxisSpan":$axes, "Placement":$placement)>];
}

#endif // MESHWRIGHT_DIALECT_DEVICEOPS_TD
