//===- Kernels.h - Names that the passes on kernels share -------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TARGET_KERNELS_H
#define MESHWRIGHT_LIB_TARGET_KERNELS_H

#include "llvm/ADT/StringRef.h"

namespace mlir::mw {

/// Marks a function that `mw-outline-kernels` has made for a GPU. Its work is
/// the op before its return.
constexpr llvm::StringLiteral kernelAttrName = "mw_kernel";

/// Marks a kernel's op that one thread must run, because it may reach what it
/// writes through a second argument.
constexpr llvm::StringLiteral inOrderAttrName = "mw_in_order";

/// The nested module that holds the code for the GPU, and the global that will
/// hold it as PTX.
constexpr llvm::StringLiteral deviceModuleName = "mw_device";
constexpr llvm::StringLiteral ptxSymbol = "mw_ptx";

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TARGET_KERNELS_H
