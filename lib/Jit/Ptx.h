//===- Ptx.h - Kernels as PTX -----------------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_JIT_PTX_H
#define MESHWRIGHT_LIB_JIT_PTX_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

namespace mlir::mw {

/// The folders in which a CUDA toolkit may be, best first.
SmallVector<std::string> getToolkitFolders();

/// Compiles the GPU's module, which is in the LLVM dialect, for sm_80. The
/// driver translates that PTX for the GPU at hand, which may be any later one.
llvm::Expected<std::string> compileToPtx(ModuleOp device);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_JIT_PTX_H
