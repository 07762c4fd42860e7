//===- Attributes.td - Meshes, axes and shardings ----------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_ATTRIBUTES_TD
#define MESHWRIGHT_DIALECT_ATTRIBUTES_TD

include "meshwright/Dialect/Dialect.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"

class MW_Attr<string name, string attrMnemonic> : AttrDef<MW_Dialect, name> {
  let mnemonic = attrMnemonic;
}

def MW_MeshAttr : MW_Attr<"Mesh", "mesh"> {
  let summary = "a grid of devices with named axes";
  let description = [{
    Positions number the grid in row-major order. The device at each position
    has that number as its id, unless `device_ids` gives another order.

    ```mlir
    <["dp"=2, "tp"=4]>
    <["x"=2, "y"=2], device_ids=[0, 2, 1, 3]>
    <["dp"=2, "tp"=4], groups={"ep"={"tp":(2)2}, "world"={"dp", "tp"}}>
    <topology dp=2, tp=4, ep=2>
    ```

    The name of a group stands for its axes wherever axes are listed. The last
    form builds the axes and groups from the sizes `pp`, `dp`, `tp`, `ep`, `cp`,
    `ulysses` and `world`, and prints as what it has built.

    Constraints:
    - Names are distinct and not empty, and sizes are positive.
    - There are fewer than 2^31 devices.
    - `device_ids` is a permutation of the positions.
    - The axes of a group do not overlap.
  }];
  let parameters = (ins
    AttrParameter<"::meshwright::Mesh", "the axes and device order",
                  "const ::meshwright::Mesh &">:$value);
  let hasCustomAssemblyFormat = 1;
}

def MW_AxisRefAttr : MW_Attr<"AxisRef", "axis"> {
  let summary = "a mesh axis or a part of one";
  let description = [{
    `"x"` is a whole axis, or all axes of the group with that name.
    The sub-axis `"x":(m)k` is the middle dimension of
    `"x"` reshaped to `[m, k, rest]`, so an axis of 8 devices is `"x":(1)2`
    followed by `"x":(2)4`.

    Constraints:
    - `m` is at least 1, `k` is at least 2, and `m * k` divides the axis.
  }];
  let parameters = (ins
    StringRefParameter<"the name of the axis">:$name,
    AttrParameter<"int64_t", "1 for a whole axis">:$pre_size,
    AttrParameter<"std::optional<int64_t>", "absent for a whole axis">:$size);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def MW_AxisListAttr : MW_Attr<"AxisList", "axes"> {
  let summary = "axes that number a group of devices, major first";
  let description = [{
    The devices that differ only along these axes form a group. A device's
    index in its group counts in row-major order over the list, so `{"x", "y"}`
    and `{"y", "x"}` give the same groups in different orders.
  }];
  let parameters = (ins ArrayRefParameter<"AxisRefAttr">:$axes);
  let hasCustomAssemblyFormat = 1;
}

def MW_AxesPerDimAttr : MW_Attr<"AxesPerDim", "axes_per_dim"> {
  let summary = "a list of axes for each dimension of a tensor";
  let description = [{
    ```mlir
    [{"x"}, {}, {"y", "z"} ]
    ```
  }];
  let parameters = (ins ArrayRefParameter<"AxisListAttr">:$dims);
  let hasCustomAssemblyFormat = 1;
}

def MW_DimShardingAttr : MW_Attr<"DimSharding", "dim_sharding"> {
  let summary = "the axes that split one dimension";
  let description = [{
    A closed dimension, `{"x"}`, is final. Propagation may append axes to an
    open one, `{"x", ?}`. A priority, `{"x"}p1`, delays a dimension until all
    those with lower numbers have been propagated; the default is `p0`.
  }];
  let parameters = (ins
    ArrayRefParameter<"AxisRefAttr">:$axes,
    "bool":$open,
    "std::optional<int64_t>":$priority);
  let hasCustomAssemblyFormat = 1;
}

def MW_CombinerAttr : MW_Attr<"Combiner", "combiner"> {
  let summary = "how partial results are joined";
  let description = [{
    | Keyword | Types | Meaning |
    | --- | --- | --- |
    | `sum`, `product` | all | Integers wrap. |
    | `max`, `min` | integers, floats | Integers are signed; NaN wins. |
    | `maxnum`, `minnum` | floats | NaN loses. |
    | `umax`, `umin` | integers | Unsigned. |
    | `and`, `or`, `xor` | integers | Bitwise. |
  }];
  let parameters = (ins "::meshwright::Combiner":$value);
  let hasCustomAssemblyFormat = 1;
  let returnType = "::meshwright::Combiner";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall =
      "::mlir::mw::CombinerAttr::get($_builder.getContext(), $0)";
}

def MW_ShardingAttr : MW_Attr<"Sharding", "sharding"> {
  let summary = "how a tensor is split over a mesh";
  let description = [{
    Each dimension is cut into as many blocks as its axes have devices. A block
    has `ceil(extent / devices)` elements, so the last ones may be partly or
    wholly padding, whose contents are undefined.

    ```mlir
    #mw.sharding<@mesh, [{"dp", "fsdp"}, {"tp":(1)2, ?}p1, {} ]>
    #mw.sharding<@mesh, [{?}, {?} ], replicated={"dp"}>
    #mw.sharding<@mesh, [{"dp"} ], unreduced={"tp"}>
    #mw.sharding<@mesh, [{"dp"} ], unreduced=max{"tp"}>
    ```

    The tensor is replicated along axes that are not named. Propagation never
    splits it along the `replicated` ones. Along the `unreduced` ones each
    device holds a partial result, and the tensor is their sum, or whatever
    combiner is named.

    Constraints:
    - The mesh exists and has the named axes.
    - There is one entry for each dimension. Splitting a dynamic one needs size hints.
    - No axis is used twice, and no two sub-axes overlap.
    - The combiner suits the element type.
  }];
  let parameters = (ins
    "FlatSymbolRefAttr":$mesh,
    ArrayRefParameter<"DimShardingAttr">:$dims,
    ArrayRefParameter<"AxisRefAttr">:$replicated,
    ArrayRefParameter<"AxisRefAttr">:$unreduced,
    "::meshwright::Combiner":$combiner);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    /// Whether no dimension is open.
    bool isClosed() const;
  }];
}

def MW_TransitionAttr : MW_Attr<"Transition", "transition"> {
  let summary = "the change of layout that a collective makes";
  let description = [{
    The shape of the whole tensor, and its shardings before and after. A
    collective keeps this when its operand is packed or converted for NCCL, so
    it need not have the operand's rank.

    ```mlir
    <[16, 32] <@mesh, [{"dp"}, {"tp"} ]> -> <@mesh, [{"dp"}, {} ]>>
    ```
  }];
  let parameters = (ins
    ArrayRefParameter<"int64_t">:$shape,
    "ShardingAttr":$source,
    "ShardingAttr":$target);
  let hasCustomAssemblyFormat = 1;
}

def MW_ValidExtentAttr : MW_Attr<"ValidExtent", "valid_extent"> {
  let summary = "the true extent of a loop that is split unevenly";
  let description = [{
    Iteration `i` of the local op's `loop` is real if
    `index * localExtent + i < extent`, where `index` is the device's index
    along `axes`. The other iterations work on padding. A transformation that
    reduces over the loop must leave them out.

    ```mlir
    #mw.valid_extent<loop 0 extent 7 over @mesh {"dp"}>
    ```
  }];
  let parameters = (ins "unsigned":$loop, "int64_t":$extent,
                        "FlatSymbolRefAttr":$mesh, "AxisListAttr":$axes);
  let assemblyFormat = "`<` `loop` $loop `extent` $extent `over` $mesh $axes `>`";
}

def MW_Placement : I32Enum<"Placement", "when a gradient is summed", [
    I32EnumCase<"Hook", 0, "hook">,
    I32EnumCase<"Before", 1, "before">]> {
  let cppNamespace = "::mlir::mw";
}

def MW_PlacementAttr : EnumAttr<MW_Dialect, MW_Placement, "placement">;

#endif // MESHWRIGHT_DIALECT_ATTRIBUTES_TD
