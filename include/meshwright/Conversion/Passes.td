//===- Passes.td - From tensors to NCCL calls --------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_CONVERSION_PASSES_TD
#define MESHWRIGHT_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def StripShardings : Pass<"mw-strip-shardings"> {
  let summary = "Turns a global program into a plain one for one device";
  let description = [{
    Replaces constraints, reshards and comm actions with their inputs, and
    removes every sharding. The result shares no logic with partitioning, so it
    serves as the reference for a sharded run. Ops that only make sense in one
    device's program are errors.
  }];
}

def LowerAttention : Pass<"mw-lower-attention"> {
  let summary = "Lowers attention to loops over tiles of its scores";
  let description = [{
    `mw.attention` and `mw.attention_backward` become Linalg ops in two loops,
    over tiles of queries and of keys. Only one tile of scores exists at a time.
    Padding, and tiles outside the band, are left out.
  }];
  let options = [
    Option<"tileSize", "tile-size", "int64_t", "128",
           "The queries and the keys of a tile">];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect", "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect"];
}

def LowerLocalOps : Pass<"mw-lower-local-ops"> {
  let summary = "Lowers the collectives that send nothing to tensor code";
  let description = [{
    A comm action becomes its input, `mw.local_slice` a slice at the device's
    offset, and `mw.make_pending` a select. The padding of a slice holds NaN or
    a large integer, so that a program that reads it gives a wrong result.
    Shardings and valid extents are removed from ops: after this pass the
    program can no longer be differentiated.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::tensor::TensorDialect"];
}

def LowerTosa : Pass<"mw-lower-tosa", "::mlir::func::FuncOp"> {
  let summary = "Runs upstream's lowerings of TOSA, if there is such an op";
  let description = [{
    Few programs have one, and each of the six passes would walk and verify the
    whole function.
  }];
}

def KeepSliceRanks : Pass<"mw-keep-slice-ranks"> {
  let summary = "Splits each rank-reducing slice into a slice and a reshape";
  let description = [{
    A slice or subview does not record which dimensions of size one it drops.
    Upstream's canonicalisations guess, and where several would fit they crash,
    or give the sizes to the wrong dimensions. A reshape says which it means.
  }];
  let dependentDialects = ["::mlir::tensor::TensorDialect"];
}

def LowerToLinalg : Pass<"mw-lower-to-linalg"> {
  let summary = "Rewrites the tensor ops that cannot be bufferized";
  let description = [{
    Elementwise ops and casts on tensors, softmax, pack and unpack, gather,
    scatter and concatenation become structured ops, slices and loops. Sums and
    products in floats narrower than f32 then accumulate in f32.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::bufferization::BufferizationDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"];
}

def FuseElementwise : Pass<"mw-fuse-elementwise"> {
  let summary = "Computes elementwise ops inside the ops that read them";
  let description = [{
    An elementwise op or a reduction takes in the elementwise ops before it, and
    a matrix product the transpositions. A result stays in memory where the
    report's model of memory says so, and where fusing would repeat a costly
    function for each element of a broadcast. Transpositions that undo each
    other become reshapes.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::tensor::TensorDialect"];
}

def PrepareDestinations : Pass<"mw-prepare-destinations"> {
  let summary = "Gives each op its own start value, right before it";
  let description = [{
    A constant that repeats one element becomes a fill, or it would take its
    whole size in the compiled program. An empty or filled tensor is then made
    anew for each op that overwrites it. Shared, it would be copied, and the
    analysis of bufferization would compare all pairs of its users. For the same
    reason a long chain of updates is cut, at no cost in the program. An op
    whose result is only inserted into a slice writes there itself.

    `mw.barrier` is removed, so nothing may merge ops after this pass.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::bufferization::BufferizationDialect",
    "::mlir::complex::ComplexDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::tensor::TensorDialect"];
}

def BufferizeStages : Pass<"mw-bufferize-stages", "::mlir::ModuleOp"> {
  let summary = "Moves the ops of a pipeline, and its passes' signatures, to buffers";
  let description = [{
    What one pass hands to another outlives many micro-batches, which no scope in
    the IR shows. So each result of a pass becomes a buffer of its own that
    upstream's deallocation leaves alone, and `mw-lower-to-nccl` frees it after
    its last reader. Totals are updated in place.
  }];
  let dependentDialects = [
    "::mlir::bufferization::BufferizationDialect",
    "::mlir::memref::MemRefDialect", "::mlir::tensor::TensorDialect"];
}

def FreeBuffers : Pass<"mw-free-buffers", "::mlir::func::FuncOp"> {
  let summary = "Frees the buffers that stay in their block, after their last use";
  let description = [{
    Upstream's ownership-based deallocation frees at the end of a block and
    compares all pairs of its buffers, while a model is one block with
    thousands. This pass takes the buffers that do not leave their block, and
    marks them `bufferization.manual_deallocation`. Upstream handles the rest.
  }];
  let dependentDialects = ["::mlir::bufferization::BufferizationDialect"];
}

def TrimDeallocs : Pass<"mw-trim-deallocs", "::mlir::func::FuncOp"> {
  let summary = "Takes the retained allocations out of each bufferization.dealloc";
  let description = [{
    Upstream's simplification does so too, but compares every buffer with every
    retained one, and a step returns a gradient for each weight.
  }];
}

def UpdateInPlace : Pass<"mw-update-in-place", "::mlir::func::FuncOp"> {
  let summary = "Leaves results in the memory of the arguments that they replace";
  let description = [{
    `mw_overwrites = array<i64: ...>` on a function on buffers names an argument
    for each result. The result is computed in that argument if its old value is
    not needed afterwards, and is otherwise copied there as soon as may be. The
    function then returns the argument, which its caller must not free.
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect"];
}

def LowerToNccl : Pass<"mw-lower-to-nccl", "::mlir::ModuleOp"> {
  let summary = "Lowers collectives on buffers to calls of NCCL's C API";
  let description = [{
    Expects the output of `mw-bufferize`. Each `mw.nccl` op becomes

    ```mlir
    llvm.call @mwrtSetSite(%site)
    %status = llvm.call @ncclAllReduce(%send, %recv, %count, %type, %op, %comm, %stream)
    llvm.call @mwrtCheck(%status)
    llvm.call @mwrtWait(%stream)
    ```

    and `mw.axis_index` becomes arithmetic on `mwrtPosition`. Making a
    communicator involves every device, so a function asks at its entry for
    those that it and its callees use, in one order for the whole module.

    A `mw.dispatch` becomes a switch on the rank. A `mw.pipeline` becomes a loop
    over the commands of `mwrtGetCommands`, with a case for each pass, and for the
    `ncclSend` and `ncclRecv` of each message.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
    "::mlir::LLVM::LLVMDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect"];
}

#endif // MESHWRIGHT_CONVERSION_PASSES_TD
