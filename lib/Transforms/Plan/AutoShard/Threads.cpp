//===- Threads.cpp - Parts of a search that run side by side --------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/AutoShard/Threads.h"
#include "llvm/Support/ThreadPool.h"

#include <atomic>
#include <thread>

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::search;

void search::runInParallel(MLIRContext *context, size_t count,
                           function_ref<void(size_t)> run) {
  std::atomic<size_t> next = 0;
  auto work = [&] {
    for (size_t index = next++; index < count; index = next++)
      run(index);
  };
  size_t numThreads = std::min<size_t>(count, context->getNumThreads());
  if (numThreads <= 1)
    return work();
  llvm::ThreadPoolTaskGroup group(context->getThreadPool());
  for (size_t thread = 0; thread < numThreads; ++thread)
    group.async(work);
  group.wait();
}

ThreadDiagnosticHandler::ThreadDiagnosticHandler(
    MLIRContext *context, std::function<bool(Diagnostic &)> handle)
    : ScopedDiagnosticHandler(
          context, [owner = std::this_thread::get_id(),
                    handle = std::move(handle)](Diagnostic &diagnostic) {
            return success(std::this_thread::get_id() == owner &&
                           handle(diagnostic));
          }) {}
