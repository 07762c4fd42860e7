//===- NcclOps.td - Collectives on buffers -----------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Bufferization turns each collective into one of these, and mw-lower-to-nccl
// turns that into calls. In between, their memory effects tell upstream's
// passes how long each buffer is in use, which raw pointers would hide.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_NCCLOPS_TD
#define MESHWRIGHT_DIALECT_NCCLOPS_TD

include "meshwright/Dialect/Attributes.td"
include "meshwright/Dialect/CollectiveInterface.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class MW_NcclOp<string mnemonic, string calls, dag ownArguments = (ins),
                string prefix = "", string suffix = "">
    : MW_Op<"nccl." # mnemonic, [
        MW_NcclOpInterface, AllElementTypesMatch<["send", "recv"]>,
        DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "`mw." # mnemonic # "` on buffers";
  let description = "Bufferization creates this op from a legalized `mw."
      # mnemonic # "`. `mw-lower-to-nccl` replaces it with " # calls # ".";
  let arguments = !con((ins Arg<AnyMemRef, "what is sent", [MemRead]>:$send,
                            Arg<AnyMemRef, "what arrives", [MemWrite]>:$recv,
                            FlatSymbolRefAttr:$mesh, MW_AxisListAttr:$axes),
                       ownArguments);
  let assemblyFormat = prefix # " $send `into` $recv $mesh $axes " # suffix
      # " attr-dict `:` type($send) `,` type($recv)";
}

def MW_NcclAllReduceOp : MW_NcclOp<"all_reduce", "`ncclAllReduce`",
    (ins MW_CombinerAttr:$combiner), "`` $combiner">;

def MW_NcclAllGatherOp : MW_NcclOp<"all_gather", "`ncclAllGather`">;

def MW_NcclReduceScatterOp : MW_NcclOp<"reduce_scatter", "`ncclReduceScatter`",
    (ins MW_CombinerAttr:$combiner), "`` $combiner">;

def MW_NcclAllToAllOp : MW_NcclOp<"all_to_all", "`ncclAlltoAll`">;

def MW_NcclBroadcastOp : MW_NcclOp<"broadcast", "`ncclBroadcast`",
    (ins I64Attr:$root), "", "`root` $root">;

def MW_NcclPermuteOp : MW_NcclOp<"permute", "`ncclSend` and `ncclRecv`",
    (ins MW_AxisListAttr:$target_axes, SI64Attr:$shift, UnitAttr:$wrap), "",
    "`to` $target_axes `shift` $shift (`wrap` $wrap^)?">;

#endif // MESHWRIGHT_DIALECT_NCCLOPS_TD
