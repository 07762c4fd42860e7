//===- SharedLibrary.h - Compiling ahead of time ----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_JIT_SHAREDLIBRARY_H
#define MESHWRIGHT_LIB_JIT_SHAREDLIBRARY_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

namespace mlir::mw {

struct LibraryOptions {
  /// Whether the code may use all that this host's CPU can do.
  bool isNative = false;
  /// Whether the module came out of the CUDA pipeline. The library then holds
  /// its kernels as PTX, and a copy is written beside it.
  bool isForCuda = false;
  /// The symbols of the table through which the library calls the runtime: an
  /// array of names that ends in null, and one of slots for their addresses.
  StringRef importNamesSymbol, importsSymbol;
};

/// Compiles `module` and links it, with the system's C compiler, into a shared
/// library that needs nothing of LLVM.
llvm::Error writeSharedLibrary(ModuleOp module, StringRef path,
                               const LibraryOptions &options);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_JIT_SHAREDLIBRARY_H
