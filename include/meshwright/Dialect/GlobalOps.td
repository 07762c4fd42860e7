//===- GlobalOps.td - Ops on whole tensors -----------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_GLOBALOPS_TD
#define MESHWRIGHT_DIALECT_GLOBALOPS_TD

include "meshwright/Dialect/Attributes.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def MW_MeshOp : MW_Op<"mesh", [Symbol]> {
  let summary = "Declares a mesh of devices";
  let description = [{
    ```mlir
    mw.mesh @mesh = <["dp"=2, "tp"=4]>
    ```

    One function may use several meshes if they have the same devices in the
    same order, and `mw-prepare` spells the axes of all with those of one. If
    none will do, as for 2 x 3 and 3 x 2 devices, it declares another.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, MW_MeshAttr:$grid);
  let assemblyFormat = "$sym_name `=` $grid attr-dict";
  let extraClassDeclaration = [{
    /// The mesh that `name` refers to at `user`, or null.
    static MeshOp lookup(Operation *user, FlatSymbolRefAttr name);

    const Mesh &getMesh() { return getGrid().getValue(); }
    FlatSymbolRefAttr getSymbolRef() {
      return FlatSymbolRefAttr::get(getSymNameAttr());
    }

    /// From verified attributes to the values that the algebra works on. The
    /// name of a group gives its axes.
    AxisList resolve(ArrayRef<AxisRefAttr> axes);
    AxisList resolve(AxisListAttr axes) { return resolve(axes.getAxes()); }
    std::vector<AxisList> resolve(AxesPerDimAttr dims);
    /// Open dimensions count as closed.
    Layout resolve(ShardingAttr sharding);

    /// The other way round.
    SmallVector<AxisRefAttr> getAxisAttrs(AxisSpan axes);
    AxisListAttr getAxisListAttr(AxisSpan axes);
    AxesPerDimAttr getAxesPerDimAttr(ArrayRef<AxisList> dims);
    ShardingAttr getShardingAttr(const Layout &layout);
  }];
}

class MW_ShardingOp<string mnemonic> : MW_Op<mnemonic, [
    Pure, AllTypesMatch<["input", "result"]>,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let arguments = (ins AnyRankedTensor:$input, MW_ShardingAttr:$sharding);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$input $sharding attr-dict `:` type($result)";
}

def MW_ShardingConstraintOp : MW_ShardingOp<"sharding_constraint"> {
  let summary = "Asks for a sharding, and lets it propagate";
  let description = [{
    The result is the input, with the given sharding. The sharding spreads to
    the input's producer as well as to the result's users, and open dimensions
    may receive axes from either.

    ```mlir
    %1 = mw.sharding_constraint %0 <@mesh, [{"dp"}, {"tp", ?} ]>
        : tensor<16x128xf32>
    ```

    Users write this op. `mw-insert-reshards` replaces it with a `mw.reshard`,
    or removes it if the input agrees.
  }];
}

def MW_ReshardOp : MW_ShardingOp<"reshard"> {
  let summary = "Moves a tensor to another sharding";
  let description = [{
    The result is the input, with the given sharding. Nothing propagates
    through the op, so the input keeps a sharding of its own.

    ```mlir
    %2 = mw.reshard %1 <@mesh, [{}, {"dp", "tp"} ]> : tensor<16x128xf32>
    ```

    Users and `mw-insert-reshards` write this op. `mw-partition` replaces it
    with collectives.
  }];
}

#endif // MESHWRIGHT_DIALECT_GLOBALOPS_TD
