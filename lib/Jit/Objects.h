//===- Objects.h - From the LLVM dialect to machine code --------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_JIT_OBJECTS_H
#define MESHWRIGHT_LIB_JIT_OBJECTS_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::mw {

/// This host, with only the features that all of its architecture has unless
/// `isNative`.
llvm::Expected<llvm::orc::JITTargetMachineBuilder> getHost(bool isNative);

llvm::Expected<std::unique_ptr<llvm::Module>>
translateToLLVM(ModuleOp module, llvm::LLVMContext &context);

/// Returns position-independent object files that together define `module`.
llvm::Expected<std::vector<std::unique_ptr<llvm::MemoryBuffer>>>
compileObjects(llvm::Module &module, llvm::orc::JITTargetMachineBuilder host);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_JIT_OBJECTS_H
