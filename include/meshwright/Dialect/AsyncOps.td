//===- AsyncOps.td - Collectives in flight -----------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// These ops have side effects, unlike the collectives that they launch: their
// places are a schedule, which generic passes must leave alone.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_ASYNCOPS_TD
#define MESHWRIGHT_DIALECT_ASYNCOPS_TD

include "meshwright/Dialect/Dialect.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

//===----------------------------------------------------------------------===//
// On tensors
//===----------------------------------------------------------------------===//

def MW_StartOp : MW_Op<"start", [IsolatedFromAbove]> {
  let summary = "Launches collectives together, and does not wait for them";
  let description = [{
    The body has a collective for each result, in order. The operands are what
    each sends, and then the counts of any `mw.ragged_all_to_all`. They make one
    NCCL group on the communication stream. Only a `mw.wait` may take the
    results, and the device computes on until it gets there.

    ```mlir
    %0 = mw.start %w : (tensor<2xf32>) -> tensor<4xf32> {
    ^bb0(%in: tensor<2xf32>):
      %out = mw.all_gather %in @mesh [{"x"} ] : tensor<2xf32> -> tensor<4xf32>
      mw.in_flight %out : tensor<4xf32>
    }
    %1 = math.exp %other : tensor<4xf32>
    %2 = mw.wait %0 releases %w : tensor<2xf32> -> tensor<4xf32>
    ```

    `mw-schedule-comm` creates this op from legalized collectives, and
    bufferization removes it.
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$inputs);
  let results = (outs Variadic<AnyRankedTensor>:$pending);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat =
      "$inputs attr-dict `:` functional-type($inputs, $pending) $body";
  let extraClassDeclaration = [{
    /// The op that completes this one.
    WaitOp getWait();
    OperandRange getSent() { return getInputs().take_front(getNumResults()); }
    auto getCollectives() { return getBody().front().without_terminator(); }
  }];
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

def MW_InFlightOp : MW_Op<"in_flight", [
    Pure, Terminator, HasParent<"StartOp">]> {
  let summary = "Ends the body of a mw.start with its collectives' results";
  let arguments = (ins Variadic<AnyRankedTensor>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def MW_WaitOp : MW_Op<"wait", [
    SameVariadicOperandSize,
    RangedTypesMatchWith<"results have the types of what is pending", "pending",
        "outputs", "::llvm::make_range($_self.begin(), $_self.end())">]> {
  let summary = "Completes a mw.start";
  let description = [{
    Takes all results of one `mw.start` in the same block, and returns them once
    they have arrived. Launches complete in the order of their starts, so this
    waits for earlier ones too, but for no later one.

    The op repeats what the start sends after `releases`. That is in use until
    here, so nothing may overwrite or free its memory.
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$pending,
                       Variadic<AnyRankedTensor>:$sent);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
  let assemblyFormat = [{
    $pending `releases` $sent attr-dict `:` type($sent) `->` type($pending)
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// On buffers
//===----------------------------------------------------------------------===//

def MW_NcclGroupStartOp : MW_Op<"nccl.group_start", [
    MemoryEffects<[MemWrite]>]> {
  let summary = "Begins `mw.start` on buffers";
  let description = [{
    Only `mw.nccl` collectives may follow, up to a `mw.nccl.group_end`. They are
    enqueued, but do not wait as they would elsewhere.

    ```mlir
    mw.nccl.group_start
    mw.nccl.all_gather %a into %b @mesh {"x"} : memref<2xf32>, memref<4xf32>
    %ticket = mw.nccl.group_end
    mw.nccl.wait %ticket releases %a, %b : memref<2xf32>, memref<4xf32>
    ```

    `mw-lower-to-nccl` replaces this op with `ncclGroupStart`.
  }];
  let assemblyFormat = "attr-dict";
  let hasVerifier = 1;
}

def MW_NcclGroupEndOp : MW_Op<"nccl.group_end", [MemoryEffects<[MemWrite]>]> {
  let summary = "Ends `mw.start` on buffers";
  let description = [{
    The result goes to one `mw.nccl.wait` in the same block. `mw-lower-to-nccl`
    replaces this op with `ncclGroupEnd` and `mwrtRecord`.
  }];
  let results = (outs I64:$ticket);
  let assemblyFormat = "attr-dict";
  let hasVerifier = 1;
}

def MW_NcclWaitOp : MW_Op<"nccl.wait"> {
  let summary = "`mw.wait` on buffers";
  let description = [{
    Lists every buffer of the group, which keeps them allocated until here.
    `mw-lower-to-nccl` replaces this op with `mwrtWaitFor`.
  }];
  let arguments = (ins I64:$ticket,
      Arg<Variadic<AnyMemRef>, "the group's buffers",
          [MemRead, MemWrite]>:$buffers);
  let assemblyFormat = "$ticket `releases` $buffers attr-dict `:` type($buffers)";
  let hasVerifier = 1;
}

#endif // MESHWRIGHT_DIALECT_ASYNCOPS_TD
