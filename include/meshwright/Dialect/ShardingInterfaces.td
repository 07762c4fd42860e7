//===- ShardingInterfaces.td - How ops split ---------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_SHARDINGINTERFACES_TD
#define MESHWRIGHT_DIALECT_SHARDINGINTERFACES_TD

include "mlir/IR/OpBase.td"

def MW_ShardingRuleOpInterface : OpInterface<"ShardingRuleOpInterface"> {
  let cppNamespace = "::mlir::mw";
  let description = [{
    An op that can run on shards. It describes itself as a `ShardingRule`;
    propagation, comm actions and partitioning read nothing else. An op without
    this interface runs whole on every device.
  }];
  let methods = [
    InterfaceMethod<[{
        Describes the op on global shapes. Fails if this instance of the op
        cannot be described, in which case it runs whole.
      }],
      "::mlir::FailureOr<::mlir::mw::ShardingRule>", "getShardingRule">,
    InterfaceMethod<[{
        Turns the op into one device's part, in place or by replacing it. The
        operands are already shards, or windows where the rule has them, and
        the insertion point is before the op. Not called if nothing is split.

        The default gives the results their local types, which is enough for an
        op with no shapes in its attributes. It suits padded factors only if
        they are parallel and undefined inputs are harmless; an op that cannot
        mask padding marks its factors `evenOnly`.
      }],
      "void", "localize",
      (ins "::mlir::RewriterBase &":$rewriter,
           "const ::mlir::mw::OpPartition &":$partition),
      /*methodBody=*/"",
      /*defaultImplementation=*/"partition.retypeResults(rewriter, $_op);">,
  ];
}

def MW_ShardedControlFlowOpInterface
    : OpInterface<"ShardedControlFlowOpInterface"> {
  let cppNamespace = "::mlir::mw";
  let description = [{
    An op that only passes tensors into and out of its regions, whose contents
    are sharded like the code around it. Scalars are always replicated, so all
    devices take the same path.
  }];
  let methods = [
    InterfaceMethod<[{
        One edge for each result, in order, then one for each group of block
        arguments that no result shares. The op's `mw.sharding` attribute has an
        entry for each edge.
      }],
      "::llvm::SmallVector<::mlir::mw::DataFlowEdge>", "getDataFlowEdges">,
  ];
}

#endif // MESHWRIGHT_DIALECT_SHARDINGINTERFACES_TD
