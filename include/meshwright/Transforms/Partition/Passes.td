//===- Passes.td - Passes that make one device's program ---*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_PARTITION_PASSES_TD
#define MESHWRIGHT_TRANSFORMS_PARTITION_PASSES_TD

include "meshwright/Transforms/PassBase.td"

def InsertReshards : MW_Pass<"mw-insert-reshards"> {
  let summary = "Makes every disagreement between shardings explicit";
  let description = [{
    Expects the output of `mw-propagate`; a tensor with no sharding counts as
    replicated. Inserts a `mw.reshard` wherever an op needs an operand in
    another sharding than it has, and removes constraints. Uses that need the
    same sharding share a reshard, which stands outside any loop that the value
    is outside of.

    An op with no rule needs whole operands, and gets a remark that says so.
  }];
}

def InsertCommActions : MW_Pass<"mw-insert-comm-actions"> {
  let summary = "Marks operands whose gradient must be summed across devices";
  let description = [{
    Expects the output of `mw-insert-reshards`. An operand's *removed* axes are
    those that split a factor of its op which the operand lacks. The operand
    passes through a `mw.identity_fwd_allreduce_bwd` over them, unless it holds
    integers or depends on no floating-point argument.

    ```mlir
    // %x is [{"dp"}, {"tp"} ], and the parameter %bias is [{"tp"} ].
    %b = mw.identity_fwd_allreduce_bwd hook %bias @mesh {"dp"} : tensor<8xf32>
    %0 = linalg.generic ... ins(%x, %b : tensor<4x8xf32>, tensor<8xf32>)
    ```

    A parameter, or a view of one, gets one `hook` for all uses that remove the
    same axes. Any other operand gets a `before` action at each use.
  }];
}

def Partition : MW_Pass<"mw-partition"> {
  let summary = "Turns global functions into one device's program";
  let description = [{
    Expects the output of `mw-insert-reshards` or `mw-insert-comm-actions`.
    Tensors become shards, reshards become the planner's collectives, and ops
    that read across the edge of a shard fetch what they need from neighbours.
    The signature keeps each global type and sharding.

    ```mlir
    %1 = mw.reshard %0 <@mesh, [{}, {} ]> : tensor<7x4xf32>  // from [{"x"}, {} ]
    // becomes
    %1 = mw.all_gather %0 @mesh [{"x"}, {} ] : tensor<4x4xf32> -> tensor<7x4xf32>
    ```
  }];
  let dependentDialects = tensorDialects;
}

def VerifySpmdPass : MW_Pass<"mw-verify-spmd"> {
  let summary = "Checks that the devices of a mesh agree where they must";
  let description = [{
    Checks each function marked `mw.partitioned`, with the functions that it
    calls, and changes nothing. It follows the axes along which each value may
    differ between devices, and those over which it is a partial result. These
    are errors:

    - A result may differ along an axis that its sharding does not name.
    - A partial result is used as if it were complete. Linear ops may use a
      partial sum, and give one.
    - A collective runs under a condition that may differ within its group.
    - With `grad`, a value that depends on a parameter passes from replicated
      to per-device work without a comm action, or with two.

    ```mlir
    // %x is [{}, {"tp"} ] and %w is [{"tp"}, {} ].
    %0 = linalg.matmul ins(%x, %w : ...) outs(%zeros : ...)
    // error: 'math.exp' op uses a partial sum over {"tp"} as if it were complete
    %1 = math.exp %0 : tensor<4x8xf32>
    ```
  }];
  let options = [
    Option<"grad", "grad", "bool", /*default=*/"false",
           "Also check the comm actions that differentiation relies on">];
}

#endif // MESHWRIGHT_TRANSFORMS_PARTITION_PASSES_TD
