//===- Passes.td - Code generation for the CPU and CUDA ----*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TARGET_PASSES_TD
#define MESHWRIGHT_TARGET_PASSES_TD

include "mlir/Pass/PassBase.td"

def AddEntryPoint : Pass<"mw-add-entry-point", "::mlir::ModuleOp"> {
  let summary = "Gives a bufferized program one entry point with a fixed type";
  let description = [{
    Adds `void mw_entry(const int64_t *arguments, int64_t *results)`, which
    does what `@main` does. A buffer takes the words of its memref descriptor,
    and a scalar the start of one word.

    All other functions become internal and get a prefix, so that none is taken
    for a function of the C library. Meshes and `mw` attributes are removed. A
    use of a function that has no body is an error.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
}

def InsertRuntimeChecks : Pass<"mw-insert-runtime-checks", "::mlir::ModuleOp"> {
  let summary = "Guards the ops that could end a run in a signal";
  let description = [{
    Adds a `cf.assert` for each index, offset and extent that is known only at
    run time, for integer division, and for the stack that a call needs.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::cf::ControlFlowDialect", "::mlir::index::IndexDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect"];
}

def LowerContractions : Pass<"mw-lower-contractions", "::mlir::ModuleOp"> {
  let summary = "Sends sums of products to BLAS";
  let description = [{
    A matrix product on buffers, in f32 or f64, becomes a call that takes the
    extent of each loop and its stride in each operand. That covers any batching,
    transposition and convolution. Inputs that the op converts are converted
    beforehand. A fill with zeros right before it is left to BLAS.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::memref::MemRefDialect"];
}

def OutlineKernels : Pass<"mw-outline-kernels", "::mlir::ModuleOp"> {
  let summary = "Moves each Linalg op and strided copy into a function";
  let description = [{
    Equal ops share a function, so a model's layers are compiled once. The
    functions that run enough iterations to repay optimisation are marked `hot`.
  }];
  let options = [
    Option<"numDevices", "devices", "int64_t", "1",
           "How many devices will run the code on this host">,
    Option<"forGpu", "gpu", "bool", "false",
           "Outline all that writes memory, for mw-offload-kernels">];
  let dependentDialects = [
    "::mlir::LLVM::LLVMDialect", "::mlir::linalg::LinalgDialect"];
}

def TuneKernels : Pass<"mw-tune-kernels", "::mlir::ModuleOp"> {
  let summary = "Puts the hot kernels in a form that LLVM vectorises";
  let description = [{
    Their loops follow the order of memory, and their reductions stay in
    registers and may be reassociated. `exp`, `tanh` and `erf` in f32 become
    upstream's polynomials.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"];
}

def PlanBuffers : Pass<"mw-plan-buffers", "::mlir::ModuleOp"> {
  let summary = "Gives a function's buffers fixed places in one allocation";
  let description = [{
    The plan covers the buffers of static shape that are freed in the block that
    makes them, and the results of the entry point. A function gets none if
    holding that memory throughout would raise its peak by more than 5%.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::memref::MemRefDialect"];
}

def FuseAttention : Pass<"mw-fuse-attention", "::mlir::ModuleOp"> {
  let summary = "Turns attention in half precision into kernels for tensor cores";
  let description = [{
    Runs on tensors, before `mw-bufferize`. `mw.attention` becomes one kernel,
    and `mw.attention_backward` two, in which scores never leave the registers.
    They take any band, `scores`, padding and step of a ring. Heads must have a
    multiple of 16 features, and at most 128. Other ops are left as they are, as
    is one that trains a tensor after `with`.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::bufferization::BufferizationDialect", "::mlir::func::FuncDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::math::MathDialect", "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"];
}

def LowerToGemm : Pass<"mw-lower-to-gemm", "::mlir::ModuleOp"> {
  let summary = "Sends sums of products to cuBLAS";
  let description = [{
    A matrix product on buffers becomes one strided, batched call. An operand
    that is not in that form is copied into it, which for a convolution unfolds
    the image. Factors that are both widened from f16 or bf16 are passed as they
    are. The call also does the work of a fill with zeros before the op, and of
    a rounding back to the factors' type after it.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::memref::MemRefDialect"];
}

def SplitReductions : Pass<"mw-split-reductions", "::mlir::ModuleOp"> {
  let summary = "Spreads each reduction over many threads";
  let description = [{
    A reduction of more than 256 terms becomes several kernels, each of which
    combines 128 terms in a thread. That needs a body which ends in a sum,
    product, maximum, minimum or bitwise op. Any other runs in order.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::complex::ComplexDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"];
}

def SortScatters : Pass<"mw-sort-scatters", "::mlir::ModuleOp"> {
  let summary = "Spreads updates at computed positions over many threads";
  let description = [{
    Takes loops that combine terms into, or replace, elements of one buffer, as
    `mw.scatter` and the gradient of a lookup do. The updates are sorted by
    their position, so the result needs no atomics and repeats exactly. A
    thread's work grows with the logarithm of their number.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::complex::ComplexDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"];
}

def ParallelizeKernels : Pass<"mw-parallelize-kernels", "::mlir::ModuleOp"> {
  let summary = "Makes each outlined function one scf.parallel";
  let description = [{
    The loops whose iterations touch different elements of every buffer that a
    kernel writes become its threads. The others run in order within each.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::complex::ComplexDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"];
}

def PrintLaunches : Pass<"mw-print-launches", "::mlir::ModuleOp"> {
  let summary = "Lists the kernels and products that one run starts";
  let description = [{
    Follows the entry point after `mw-parallelize-kernels`, and writes a line of
    JSON for each launch to standard output. `bytes` counts each buffer once if
    it is read, and once if it is written. `trips` bounds how often a thread runs
    its innermost loop, and is null if that depends on data. Shapes and the
    trips of the host's loops must be static.
  }];
}

def OffloadKernels : Pass<"mw-offload-kernels", "::mlir::ModuleOp"> {
  let summary = "Moves outlined functions to the GPU, and launches them";
  let description = [{
    Each function from `mw-parallelize-kernels` becomes a kernel in the nested
    module `@mw_device`, with all that it calls. A kernel's one parameter is an
    array of words that holds its arguments.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect"];
}

def StageHostAccesses : Pass<"mw-stage-host-accesses", "::mlir::ModuleOp"> {
  let summary = "Makes the host's code work on buffers that are on the GPU";
  let description = [{
    A load becomes a copy to the host, which waits for the GPU. A constant
    tensor is copied to the GPU at its first use. Any other access to memory
    that is left outside the kernels is an error.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect"];
}

def ConvertToLLVM : Pass<"mw-convert-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Converts branches and scalar code on buffers to the LLVM dialect";
  let description = [{
    Upstream's conversions, except that memory comes from the runtime and a
    failed `cf.assert` calls `mwrtFail` with its location. Ops on 8-bit floats
    compute in `f32`. An op that is left over is an error. In `@mw_device`,
    mathematical functions come from libdevice.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
    "::mlir::func::FuncDialect", "::mlir::LLVM::LLVMDialect"];
}

#endif // MESHWRIGHT_TARGET_PASSES_TD
