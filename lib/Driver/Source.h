//===- Source.h - Reading IR files ------------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_DRIVER_SOURCE_H
#define MESHWRIGHT_LIB_DRIVER_SOURCE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::mw {

/// Reads an IR file, or standard input for "-", as MLIR's parser wants it: as
/// bytecode, or as UTF-8 that has passed `limits::checkText`.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> readSource(StringRef path);

/// Parses `source` in a context of its own, whose diagnostics quote it, and
/// hands the module to `use` unless it is invalid.
void withModule(std::unique_ptr<llvm::MemoryBuffer> source,
                function_ref<void(ModuleOp)> use);

/// Parses `source` beside another module, and returns null if it is invalid.
/// Diagnostics read its file again, by the name in their location.
OwningOpRef<ModuleOp> parseModule(std::unique_ptr<llvm::MemoryBuffer> source,
                                  MLIRContext &context);

/// Verifies what was parsed without verification. It also checks the limits,
/// and what MLIR's verifiers take for granted.
LogicalResult verifyInput(Operation *root);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_DRIVER_SOURCE_H
