//===- Kernels.h - Names that the passes on kernels share -------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TARGET_KERNELS_H
#define MESHWRIGHT_LIB_TARGET_KERNELS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::mw {

/// The op that does the work of a function from `mw-outline-kernels`.
inline Operation *getKernelOp(func::FuncOp kernel) {
  return kernel.front().getTerminator()->getPrevNode();
}

/// Marks such a function if it is for a GPU, and before that an `scf.parallel`
/// that is to become one.
constexpr llvm::StringLiteral kernelAttrName = "mw_kernel";

/// Marks one for the CPU that is worth optimising. LLVM gets its value.
constexpr llvm::StringLiteral hotAttrName = "passthrough";

/// The runtime starts blocks of this size, if a kernel has as many threads.
constexpr int64_t threadsPerBlock = 128;

constexpr llvm::StringLiteral gemmFunctionName = "mwgpuGemm";

/// Marks a kernel's op that one thread must run, because it may reach what it
/// writes through a second argument.
constexpr llvm::StringLiteral inOrderAttrName = "mw_in_order";

/// The nested module that holds the code for the GPU, and the global that will
/// hold it as PTX.
constexpr llvm::StringLiteral deviceModuleName = "mw_device";
constexpr llvm::StringLiteral ptxSymbol = "mw_ptx";

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TARGET_KERNELS_H
