//===- Dialect.td - The mw dialect -------------------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_DIALECT_TD
#define MESHWRIGHT_DIALECT_DIALECT_TD

include "mlir/IR/OpBase.td"

def MW_Dialect : Dialect {
  let name = "mw";
  let cppNamespace = "::mlir::mw";
  let summary = "Meshes, shardings and communication between devices";
  let description = [{
    The dialect has ops for two kinds of function.

    ```
    global function      whole shapes; mw.sharding_constraint, mw.reshard
          |  mw-partition
    per-device function  shard shapes; collectives, mw.axis_index
          |  mw-lower-to-nccl
    calls to NCCL
    ```

    It also owns these attributes on other dialects' ops:

    | Attribute | On | Meaning |
    | --- | --- | --- |
    | `mw.sharding` | function arguments and results | A `#mw.sharding`. With none, every dimension is open. |
    | `mw.sharding` | ops | The sharding of the result, or an array with an entry for each result (`unit` for none). `scf.while` lists the arguments of its first region after its results. |
    | `mw.name` | function arguments and results | An argument's key in input files, and what reports call either. |
    | `mw.like` | function results | The number of the argument whose sharding the result must have, as a gradient has its parameter's. |
    | `mw.param` | function arguments | Marks a trainable parameter. |
    | `mw.partitioned` | functions | The function is one device's program on the named mesh. |
    | `mw.manual_axes` | such functions | The axes over which it had manual regions. Along them, its values are not shards or partial results of anything. |
    | `mw.machine` | modules | The machine that propagation was given, if not the default. |
    | `mw.global_type` | arguments and results of such functions | The type of the whole tensor. Without it, the split is even. |
    | `mw.valid_extents` | ops in such functions | A `#mw.valid_extent` for each loop that ends in padding. |
  }];

  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::complex::ComplexDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;

  let extraClassDeclaration = [{
    static constexpr StringLiteral shardingAttrName = "mw.sharding";
    static constexpr StringLiteral nameAttrName = "mw.name";
    static constexpr StringLiteral paramAttrName = "mw.param";
    static constexpr StringLiteral partitionedAttrName = "mw.partitioned";
    static constexpr StringLiteral manualAxesAttrName = "mw.manual_axes";
    static constexpr StringLiteral globalTypeAttrName = "mw.global_type";
    static constexpr StringLiteral validExtentsAttrName = "mw.valid_extents";

  private:
    void registerAttributes();
    void registerTypes();

  public:
  }];
}

class MW_Op<string mnemonic, list<Trait> traits = []>
    : Op<MW_Dialect, mnemonic, traits>;

#endif // MESHWRIGHT_DIALECT_DIALECT_TD
