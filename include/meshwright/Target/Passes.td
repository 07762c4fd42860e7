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
    A Linalg op on buffers that sums products in f32 or f64 becomes a call that
    takes the extent of each loop and its stride in each operand. That covers
    any batching, transposition and convolution. Inputs that the op converts are
    converted beforehand.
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

def LowerToGemm : Pass<"mw-lower-to-gemm", "::mlir::ModuleOp"> {
  let summary = "Sends sums of products to cuBLAS";
  let description = [{
    A Linalg op on buffers that sums products in f32 or f64 becomes one strided,
    batched matrix product. An operand that is not in that form is copied into
    it, which for a convolution unfolds the image. Factors that are both widened
    from f16 or bf16 are passed as they are.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::memref::MemRefDialect"];
}

def OffloadKernels : Pass<"mw-offload-kernels", "::mlir::ModuleOp"> {
  let summary = "Moves outlined functions to the GPU, and launches them";
  let description = [{
    Each function from `mw-outline-kernels=gpu` becomes a kernel in the nested
    module `@mw_device`, with all that it calls. The loops whose iterations
    touch different elements of every buffer that it writes are spread over the
    threads; the others run in order within each. A kernel's one parameter is an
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
