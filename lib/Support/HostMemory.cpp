//===- HostMemory.cpp - How much memory this process can use --------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/HostMemory.h"

#include <algorithm>
#include <fstream>
#include <unistd.h>

static uint64_t readHostMemorySize() {
  uint64_t size = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) *
                  static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  for (const char *path : {"/sys/fs/cgroup/memory.max",
                           "/sys/fs/cgroup/memory/memory.limit_in_bytes"})
    if (uint64_t limit = 0; std::ifstream(path) >> limit)
      size = std::min(size, limit);
  return size;
}

uint64_t meshwright::getHostMemorySize() {
  static const uint64_t size = readHostMemorySize();
  return size;
}
