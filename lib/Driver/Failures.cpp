//===- Failures.cpp - Messages where MLIR would abort ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Driver/Failures.h"
#include "Support/HostMemory.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/Support/ErrorHandling.h"

#include <cerrno>
#include <sys/time.h>
#include <unistd.h>

using namespace mlir;
using namespace mlir::mw;

void mw::installFailureHandlers() {
  meshwright::installOutOfMemoryHandler();
  llvm::install_bad_alloc_error_handler(
      [](void *, const char *, bool) { meshwright::exitOutOfMemory(); });
  llvm::install_fatal_error_handler([](void *, const char *reason, bool) {
    std::fprintf(stderr, "%s: error: %s\n", program_invocation_short_name,
                 reason);
    std::_Exit(EXIT_FAILURE);
  });
}

size_t mw::getBytecodeSize(llvm::MemoryBufferRef source) {
  return isBytecode(source) ? source.getBufferSize() : 0;
}

/// Raises SIGVTALRM after that much CPU time, or never if it is 0.
static void setCpuTimer(size_t seconds) {
  itimerval timer{};
  timer.it_value.tv_sec = static_cast<time_t>(seconds);
  setitimer(ITIMER_VIRTUAL, &timer, nullptr);
}

static StringRef crashMessage;

CrashGuard::CrashGuard(StringRef name, size_t bytecodeSize)
    : message((name + ": error: MLIR crashed while reading this file; it is "
                      "damaged, has a malformed op, or nests too deeply\n")
                  .str()),
      stack(64 << 10) {
  crashMessage = message;
  stack_t own{stack.data(), 0, stack.size()};
  sigaltstack(&own, &previousStack);
  struct sigaction action{};
  action.sa_flags = SA_ONSTACK;
  action.sa_handler = [](int) {
    [[maybe_unused]] ssize_t written =
        write(STDERR_FILENO, crashMessage.data(), crashMessage.size());
    _exit(EXIT_FAILURE);
  };
  for (size_t i = 0; i < signals.size(); ++i)
    sigaction(signals[i], &action, &previousActions[i]);
  constexpr size_t leastSeconds = 5, bytesPerSecond = 20'000;
  if (bytecodeSize > 0)
    setCpuTimer(leastSeconds + bytecodeSize / bytesPerSecond);
}

CrashGuard::~CrashGuard() {
  setCpuTimer(0);
  for (size_t i = 0; i < signals.size(); ++i)
    sigaction(signals[i], &previousActions[i], nullptr);
  sigaltstack(&previousStack, nullptr);
}
