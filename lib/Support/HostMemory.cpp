//===- HostMemory.cpp - How much memory this process can use --------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/HostMemory.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <new>
#include <sys/resource.h>
#include <system_error>
#include <unistd.h>

static uint64_t readHostMemorySize() {
  uint64_t size = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) *
                  static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  for (const char *path : {"/sys/fs/cgroup/memory.max",
                           "/sys/fs/cgroup/memory/memory.limit_in_bytes"})
    if (uint64_t limit = 0; std::ifstream(path) >> limit)
      size = std::min(size, limit);
  for (auto resource : {RLIMIT_AS, RLIMIT_DATA})
    if (rlimit limit{}; getrlimit(resource, &limit) == 0)
      size = std::min<uint64_t>(size, limit.rlim_cur);
  return size;
}

uint64_t meshwright::getHostMemorySize() {
  static const uint64_t size = readHostMemorySize();
  return size;
}

void meshwright::exitOutOfMemory() {
  std::fprintf(stderr, "%s: error: out of memory\n",
               program_invocation_short_name);
  std::_Exit(EXIT_FAILURE);
}

static std::terminate_handler previousHandler;

static void handleTermination() {
  try {
    if (std::exception_ptr exception = std::current_exception())
      std::rethrow_exception(exception);
  } catch (const std::bad_alloc &) {
    meshwright::exitOutOfMemory();
  } catch (const std::length_error &) {
    meshwright::exitOutOfMemory();
  } catch (const std::system_error &error) {
    // There is no room for a thread's stack.
    if (error.code() == std::errc::resource_unavailable_try_again)
      meshwright::exitOutOfMemory();
  } catch (...) {
    // The previous handler describes it.
  }
  previousHandler();
}

void meshwright::installOutOfMemoryHandler() {
  // LLVM's handler aborts, even where the caller would report the failure.
  std::set_new_handler(nullptr);
  previousHandler = std::set_terminate(handleTermination);
}
