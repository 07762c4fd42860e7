//===- Passes.td - Passes that work on collectives ---------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_COMM_PASSES_TD
#define MESHWRIGHT_TRANSFORMS_COMM_PASSES_TD

include "meshwright/Transforms/PassBase.td"

def FormRings : MW_Pass<"mw-form-rings"> {
  let summary = "Passes the keys and values of attention round their devices";
  let description = [{
    Works on one device's program, after `mw-grad`. Each `mw.attention` or
    `mw.attention_backward` that is a `ring` becomes steps of itself, between which
    `mw.permute` passes keys, values and their gradients on. All steps but the
    first and the last are one loop. Those beyond a window are left out.

    Under a causal mask the last device has nearly twice the mean work. If the
    op is `balanced`, or if it pays on the module's machine, all-to-alls first deal
    out the positions to the devices in turn.
  }];
  let dependentDialects = tensorDialects;
}

def OptimizeComm : Pass<"mw-optimize-comm"> {
  let summary = "Rewrites collectives so that they send less";
  let description = [{
    Works on one device's program, before `mw-legalize-comm`.

    - Identical collectives are shared.
    - All-reduces in a row become one, over all their axes. So do all-gathers
      that use the same link.
    - An all-reduce that is only sliced becomes a reduce-scatter.
    - A slice moves before a collective on other axes.
    - Terms of a sum that go through the same collective are added first.
    - An all-reduce sinks through linear ops that shrink the tensor, and out of
      a loop that only accumulates its result.
    - An all-reduce of a slice that one device holds becomes a broadcast.

    ```mlir
    %0 = mw.all_reduce sum %a @mesh {"x"} : tensor<4xf32>
    %1 = mw.all_reduce sum %b @mesh {"x"} : tensor<4xf32>
    %2 = arith.addf %0, %1 : tensor<4xf32>
    ```

    becomes one all-reduce of `%a + %b`. Like any split reduction, this changes
    the order in which floats are added.
  }];
  let dependentDialects = tensorDialects;
}

def SplitCollectives : MW_Pass<"mw-split-collectives"> {
  let summary = "Runs collectives inside and across nodes in turn";
  let description = [{
    Works on one device's program; `mw-legalize-comm` follows. A ring takes a
    step for each device, so over hundreds of devices it is slow for all but
    very large tensors. Where that is faster on the module's machine, an
    all-gather or reduce-scatter becomes two. The same bytes are sent.

    ```mlir
    %1 = mw.all_gather %0 @mesh [{"x"} ] : tensor<3xf32> -> tensor<96xf32>
    // becomes, in nodes of 8 devices:
    %a = mw.all_gather %0 @mesh [{"x":(1)4} ] : tensor<3xf32> -> tensor<12xf32>
    %b = tensor.expand_shape %a ... : tensor<12xf32> into tensor<4x3xf32>
    %c = mw.all_gather %b @mesh [{}, {"x":(4)8} ]
        : tensor<4x3xf32> -> tensor<4x24xf32>
    %1 = tensor.collapse_shape %c ... : tensor<4x24xf32> into tensor<96xf32>
    ```

    Gathers of weights and reductions of their gradients will be launched
    together, so they are judged by the size of a bucket. The level inside a node
    needs a copy of the whole tensor, so a collective stays as it is where
    `memory-limit` leaves no room for that.
  }];
  let options = [
    Option<"bucketBytes", "bucket-bytes", "uint64_t", "defaultBucketBytes",
           "As for mw-schedule-comm">,
    Option<"memoryLimit", "memory-limit", "uint64_t", "noMemoryLimit",
           "The most bytes that a device may hold at once">];
  let dependentDialects = tensorDialects;
}

def LegalizeComm : Pass<"mw-legalize-comm"> {
  let summary = "Leaves only the types, reductions and layouts that NCCL has";
  let description = [{
    Rewrites each collective that sends data so that it is one NCCL call on its
    operand and result, whose sizes then give the bytes that a run sends.

    - The devices' blocks become consecutive in memory. Other layouts are packed
      and unpacked, and uneven extents are padded and trimmed.
    - Elements that NCCL cannot move or reduce are converted.
    - Reductions that NCCL lacks become an exchange and a local reduction.
    - A collective on one device, or on no elements, vanishes.

    ```mlir
    %1 = mw.all_gather %0 @mesh [{}, {"x"} ] : tensor<4x3xf32> -> tensor<4x5xf32>
    ```

    gathers a `tensor<1x4x3xf32>` along its first dimension, transposes the
    result, and drops the last column. Running the pass again changes nothing.
  }];
  let dependentDialects = tensorDialects;
}

def FitMemory : MW_Pass<"mw-fit-memory"> {
  let summary = "Trades time for memory, as a function's mw.step asks";
  let description = [{
    Works on one device's program that has a backward pass, whoever built it,
    before `mw-schedule-comm`.

    - With `recompute`, the backward pass computes values of the forward pass
      again instead of keeping them. `"auto"` does the least that fits.
    - With `regather`, it gathers split weights again.
    - Gathers of weights move before the loop over micro-batches, and reductions
      of gradients after it: as `gather_once` and `reduce_once` say, or else as
      far as memory allows.

    ```mlir
    %y = math.exp %x : tensor<8xf32>
    ...
    // The backward pass had read %y.
    %late:2 = mw.barrier %x, %cotangent : tensor<8xf32>, tensor<8xf32>
    %again = math.exp %late#0 : tensor<8xf32>
    ```
  }];
  let dependentDialects = tensorDialects;
}

def LimitGathers : MW_Pass<"mw-limit-gathers"> {
  let summary = "Refuses gathers of large, whole tensors";
  let description = [{
    Expects partitioned functions, and leaves them unchanged. Each
    `mw.all_gather` that leaves a whole tensor of more than `bytes` on a device
    is an error, with a note that gives its cause. A gather after which the
    tensor is still split over some axis is allowed.
  }];
  let options = [
    Option<"bytes", "bytes", "uint64_t", /*default=*/"0",
           "The size of the largest tensor that may be gathered whole">];
}

def ScheduleComm : Pass<"mw-schedule-comm"> {
  let summary = "Groups collectives, and overlaps them with computation";
  let description = [{
    Works on one device's program, after `mw-legalize-comm`. Puts independent
    collectives into one `mw.start`, and moves it and its `mw.wait` apart so that
    contractions and loops run in between. A collective that gains nothing stays
    an ordinary, blocking op.

    Computation keeps its order, nothing leaves its block, and the same bytes
    are sent. Times on the module's machine decide when a launch starts, and how
    much it may hold without being late. A `mw.barrier` that only holds back a
    gather moves ahead with it.

    A function that meets `memory-limit` beforehand still does afterwards, with
    less overlap wherever memory is short. Without a limit, a block that gathers
    behind a barrier gets three times the memory of its largest such gather.
  }];
  let options = [
    Option<"bucketBytes", "bucket-bytes", "uint64_t", "defaultBucketBytes",
           "The most that one launch of several collectives holds, counting "
           "the larger buffer of each">,
    Option<"overlapBytes", "overlap-bytes", "uint64_t", "defaultOverlapBytes",
           "The most memory in buffers of collectives that start early or "
           "complete late">,
  ] # memoryOptions # [
    Option<"anyForm", "any-form", "bool", "false",
           "Also launch collectives in forms that NCCL lacks, for an engine "
           "that packs them itself">];
}

def OverlapExchanges : MW_Pass<"mw-overlap-exchanges"> {
  let summary = "Lets a device compute while its ragged exchanges run";
  let description = [{
    Does what `mw-schedule-comm` does, but only for `mw.ragged_all_to_all`. It is
    for a host that schedules the other collectives itself.
  }];
  let options = memoryOptions;
}

def LimitMemory : MW_Pass<"mw-limit-memory"> {
  let summary = "Refuses programs that need too much memory";
  let description = [{
    Expects partitioned functions, and leaves them unchanged. One whose peak, as
    `mw-report` gives it, exceeds the limit is an error at the op where the peak
    is reached.
  }];
  let options = memoryOptions;
}

#endif // MESHWRIGHT_TRANSFORMS_COMM_PASSES_TD
