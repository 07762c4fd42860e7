//===- Failures.cpp - Messages where MLIR would abort ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Driver/Failures.h"
#include "Support/HostMemory.h"
#include "llvm/Support/ErrorHandling.h"

#include <cerrno>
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

static StringRef crashMessage;

CrashGuard::CrashGuard(StringRef name)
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
}

CrashGuard::~CrashGuard() {
  for (size_t i = 0; i < signals.size(); ++i)
    sigaction(signals[i], &previousActions[i], nullptr);
  sigaltstack(&previousStack, nullptr);
}
