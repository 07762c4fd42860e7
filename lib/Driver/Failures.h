//===- Failures.h - Messages where MLIR would abort -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_DRIVER_FAILURES_H
#define MESHWRIGHT_LIB_DRIVER_FAILURES_H

// For tools only: a library must leave the process's handlers to its host.

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/MemoryBufferRef.h"

#include <array>
#include <csignal>

namespace mlir::mw {

/// Makes a failed allocation or a fatal error of LLVM end the process with a
/// message and status 1. To be called after `llvm::InitLLVM`.
void installFailureHandlers();

/// The size of `source`, or 0 if it is text.
size_t getBytecodeSize(llvm::MemoryBufferRef source);

/// While it lives, a crash is reported as a fault of the file `name`, with
/// status 1. It is for reading that file and nothing else: MLIR's bytecode
/// reader and many of its ops trust their input. There may be one at a time.
///
/// Damaged bytecode can also keep the reader in a loop. So unless
/// `bytecodeSize` is 0, far more CPU time than that size needs counts too.
class CrashGuard {
public:
  CrashGuard(StringRef name, size_t bytecodeSize);
  CrashGuard(const CrashGuard &) = delete;
  ~CrashGuard();

private:
  static constexpr std::array signals = {SIGABRT, SIGBUS,  SIGFPE,
                                         SIGILL,  SIGSEGV, SIGVTALRM};
  std::string message;
  std::array<struct sigaction, signals.size()> previousActions{};
  /// The handler needs a stack of its own once the thread's has overflowed.
  std::vector<char> stack;
  stack_t previousStack{};
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_DRIVER_FAILURES_H
