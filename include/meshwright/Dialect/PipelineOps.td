//===- PipelineOps.td - Stages and their transfers ---------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A *rank* of a pipeline is a position along the mesh's axis that the module's
// `mw.stages` names. Each has a function of its own, which all its devices run.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_PIPELINEOPS_TD
#define MESHWRIGHT_DIALECT_PIPELINEOPS_TD

include "meshwright/Dialect/Dialect.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def MW_PassKind : I32EnumAttr<"PassKind", "a pass of a stage", [
    I32EnumAttrCase<"Forward", 0, "forward">,
    I32EnumAttrCase<"InputGradient", 1, "input_gradient">,
    I32EnumAttrCase<"WeightGradient", 2, "weight_gradient">,
    I32EnumAttrCase<"Backward", 3, "backward">]> {
  let cppNamespace = "::mlir::mw";
}

defvar MW_Number = ConfinedAttr<I64Attr, [IntNonNegative]>;

//===----------------------------------------------------------------------===//
// A pipeline's program
//===----------------------------------------------------------------------===//

def MW_DispatchOp : MW_Op<"dispatch", [
    MemoryEffects<[MemRead, MemWrite]>,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Calls the function of this device's rank in the pipeline";
  let description = [{
    This is the whole body of a pipelined function. Each of its arguments and
    results lists in `mw.ranks` who holds it. The function of a rank takes and
    returns those that it holds, in their order. A device never reads its other
    arguments, and its other results are undefined.

    ```mlir
    func.func @main(%a: tensor<4xf32> {mw.ranks = array<i64: 0>},
                    %b: tensor<4xf32> {mw.ranks = array<i64: 1>})
        -> (tensor<f32> {mw.ranks = array<i64: 0, 1>}) {
      %0 = mw.dispatch [@main.rank0, @main.rank1](%a, %b)
          : (tensor<4xf32>, tensor<4xf32>) -> tensor<f32>
      return %0 : tensor<f32>
    }
    ```

    `mw-split-ranks` creates this op, and `mw-lower-to-nccl` removes it.
  }];
  let arguments = (ins FlatSymbolRefArrayAttr:$callees,
                       Variadic<AnyType>:$inputs);
  let results = (outs Res<Variadic<AnyType>, "", [MemAlloc]>:$outputs);
  let assemblyFormat = [{
    $callees `` `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs)
  }];
  let extraClassDeclaration = [{
    FunctionOpInterface getCallee(int64_t rank);
  }];
}

def MW_PipelineOp : MW_Op<"pipeline", [RecursiveMemoryEffects]> {
  let summary = "Runs the passes of a rank's stages for every micro-batch";
  let description = [{
    The body lists the passes of one micro-batch, and shows what they hand to
    each other. The schedule in the module's `mw.stages` gives the order in which
    they run for all.

    The first argument of the body is the number of the micro-batch. The others
    are totals, which start from the operands and end as the results. One pass
    reads a total and makes its next value, whatever the micro-batches' order.

    ```mlir
    %sum = mw.pipeline(%zeros) : tensor<4xf32> {
    ^bb0(%microbatch: index, %total: tensor<4xf32>):
      %saved = mw.pass forward 1 @main.stage1.forward(%w) receives 1 sends 1
          : (tensor<4xf32>) -> tensor<8xf32>
      %next = mw.pass backward 1 @main.stage1.backward(%saved, %total)
          receives 1 sends 1 : (tensor<8xf32>, tensor<4xf32>) -> tensor<4xf32>
      mw.carry %next : tensor<4xf32>
    }
    ```

    `mw-outline-passes` creates this op, and `mw-lower-to-nccl` removes it.
  }];
  let arguments = (ins Variadic<AnyType>:$inits);
  let results = (outs Variadic<AnyType>:$totals);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `` `(` $inits `)` (`:` type($totals)^)?
    custom<SameTypes>(ref(type($totals)), type($inits)) $region attr-dict
  }];
  let extraClassDeclaration = [{
    Block &getBody() { return getRegion().front(); }
    BlockArgument getMicrobatch() { return getBody().getArgument(0); }
    auto getPasses() { return getBody().getOps<PassOp>(); }
  }];
  let hasRegionVerifier = 1;
}

def MW_CarryOp : MW_Op<"carry", [Pure, Terminator, HasParent<"PipelineOp">]> {
  let summary = "Ends the body of a mw.pipeline with the next totals";
  let arguments = (ins Variadic<AnyType>:$totals);
  let assemblyFormat = "attr-dict ($totals^ `:` type($totals))?";
}

def MW_PassOp : MW_Op<"pass", [
    HasParent<"PipelineOp">, MemoryEffects<[MemRead, MemWrite]>,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "One pass of a stage, for one micro-batch";
  let description = [{
    Calls a function. Its first `receives` arguments are the message from the
    neighbouring stage, and the operands follow. Its first `sends` results are
    the message to the other neighbour, and the op's results follow.

    A `forward` pass receives from the stage before. A `backward` pass or an
    `input_gradient` receives from the stage after. A `weight_gradient` has no
    messages. Neighbours on one rank hand their message over as it is.
  }];
  let arguments = (ins MW_PassKind:$kind, MW_Number:$stage,
    FlatSymbolRefAttr:$callee, Variadic<AnyType>:$inputs,
    MW_Number:$num_received, MW_Number:$num_sent);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = [{
    $kind $stage $callee `` `(` $inputs `)` `receives` $num_received
    `sends` $num_sent attr-dict `:` functional-type($inputs, $outputs)
  }];
  let extraClassDeclaration = [{
    FunctionOpInterface getFunction();
    ArrayRef<Type> getReceivedTypes();
    ArrayRef<Type> getSentTypes();
  }];
}

def MW_SendOp : MW_Op<"send", [MemoryEffects<[MemWrite]>]> {
  let summary = "Sends a tensor to another rank of the pipeline, once a step";
  let description = [{
    The other device differs from this one only along the stages' axis. All
    ranks list their sends and receives in one order, so each may wait.

    ```mlir
    mw.send %gradient to 0 : tensor<4xf32>
    ```
  }];
  let arguments = (ins AnyStaticShapeTensor:$input, MW_Number:$peer);
  let assemblyFormat = "$input `to` $peer attr-dict `:` type($input)";
  let hasVerifier = 1;
}

def MW_ReceiveOp : MW_Op<"receive", [MemoryEffects<[MemWrite]>]> {
  let summary = "The other end of a mw.send";
  let arguments = (ins MW_Number:$peer);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "`from` $peer attr-dict `:` type($result)";
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Before the passes are functions
//===----------------------------------------------------------------------===//

def MW_BeginPassOp : MW_Op<"begin_pass"> {
  let summary = "Begins a pass of a stage, with the message that it receives";
  let description = [{
    The ops of the pass follow, up to a `mw.end_pass`. `mw-cut-stages` puts these
    ops into the loop over micro-batches, and `mw-outline-passes` removes them.
    In between, a rank's memory is fitted as that of any such loop.

    ```mlir
    %x = mw.begin_pass forward 1 : tensor<4xf32>
    %y = math.exp %x : tensor<4xf32>
    mw.end_pass sends %y : tensor<4xf32>
    ```
  }];
  let arguments = (ins MW_PassKind:$kind, MW_Number:$stage);
  let results = (outs Variadic<AnyStaticShapeTensor>:$received);
  let assemblyFormat = "$kind $stage attr-dict (`:` type($received)^)?";
  let hasVerifier = 1;
}

def MW_EndPassOp : MW_Op<"end_pass"> {
  let summary = "Ends a pass of a stage, with the message that it sends";
  let arguments = (ins Variadic<AnyStaticShapeTensor>:$sent);
  // Without the keyword, the next op's result would be read as an operand.
  let assemblyFormat = "attr-dict (`sends` $sent^ `:` type($sent))?";
}

//===----------------------------------------------------------------------===//
// On buffers
//===----------------------------------------------------------------------===//

def MW_NcclSendOp : MW_Op<"nccl.send", [MemoryEffects<[MemWrite]>]> {
  let summary = "`mw.send` on buffers";
  let description = "`mw-lower-to-nccl` replaces it with `ncclSend` and a wait.";
  let arguments = (ins Arg<AnyStaticShapeMemRef, "what is sent", [MemRead]>:$buffer,
                       MW_Number:$peer);
  let assemblyFormat = "$buffer `to` $peer attr-dict `:` type($buffer)";
  let hasVerifier = 1;
}

def MW_NcclReceiveOp : MW_Op<"nccl.receive", [MemoryEffects<[MemWrite]>]> {
  let summary = "`mw.receive` on buffers";
  let description = "`mw-lower-to-nccl` replaces it with `ncclRecv` and a wait.";
  let arguments = (ins Arg<AnyStaticShapeMemRef, "what arrives", [MemWrite]>:$buffer,
                       MW_Number:$peer);
  let assemblyFormat = "$buffer `from` $peer attr-dict `:` type($buffer)";
  let hasVerifier = 1;
}

#endif // MESHWRIGHT_DIALECT_PIPELINEOPS_TD
