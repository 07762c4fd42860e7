//===- OptimizeComm.td - Cheaper communication -------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_OPTIMIZECOMM_TD
#define MESHWRIGHT_TRANSFORMS_OPTIMIZECOMM_TD

include "meshwright/Transforms/MemoryOptions.td"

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

    ```mlir
    %0 = mw.all_reduce sum %a @mesh {"x"} : tensor<4xf32>
    %1 = mw.all_reduce sum %b @mesh {"x"} : tensor<4xf32>
    %2 = arith.addf %0, %1 : tensor<4xf32>
    ```

    becomes one all-reduce of `%a + %b`. Like any split reduction, this changes
    the order in which floats are added.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::tensor::TensorDialect"];
}

def ScheduleComm : Pass<"mw-schedule-comm"> {
  let summary = "Groups collectives, and overlaps them with computation";
  let description = [{
    Works on one device's program, after `mw-legalize-comm`. Puts independent
    collectives into one `mw.start`, and moves it and its `mw.wait` apart so that
    contractions and loops run in between. A collective that gains nothing stays
    an ordinary, blocking op.

    Computation keeps its order, nothing leaves its block, and the same bytes
    are sent. A tensor that a `mw.barrier` takes is to be computed from again
    rather than kept, so collectives on it never start early. A block that
    gathers behind a barrier gets no more memory than its largest such gather.

    A function that meets `memory-limit` beforehand still does afterwards, with
    as much less overlap as that takes.
  }];
  let options = [
    Option<"bucketBytes", "bucket-bytes", "uint64_t", "defaultBucketBytes",
           "The most that one launch of several collectives holds, counting "
           "the larger buffer of each">,
    Option<"overlapBytes", "overlap-bytes", "uint64_t", "defaultOverlapBytes",
           "The most memory in buffers of collectives that start early or "
           "complete late">,
  ] # memoryOptions;
}

#endif // MESHWRIGHT_TRANSFORMS_OPTIMIZECOMM_TD
