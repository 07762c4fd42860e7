//===- Jit.h - Machine code in this process ---------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_JIT_JIT_H
#define MESHWRIGHT_LIB_JIT_JIT_H

#include "meshwright/Runtime/Launch.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace mlir::mw {

/// The compiled form of a module that came out of the CPU pipeline.
class JitProgram {
public:
  /// `symbols` take precedence over those of this process.
  static llvm::Expected<JitProgram>
  compile(ModuleOp module, ArrayRef<meshwright::runtime::Symbol> symbols);

  JitProgram(JitProgram &&) noexcept;
  ~JitProgram();

  /// The address of the entry point, valid as long as this object.
  void *getEntryPoint() const { return entryPoint; }

private:
  JitProgram(std::unique_ptr<llvm::orc::LLJIT> jit, void *entryPoint);

  std::unique_ptr<llvm::orc::LLJIT> jit;
  void *entryPoint;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_JIT_JIT_H
