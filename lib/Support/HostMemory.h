//===- HostMemory.h - How much memory this process can use ------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_SUPPORT_HOSTMEMORY_H
#define MESHWRIGHT_LIB_SUPPORT_HOSTMEMORY_H

#include <cstdint>

namespace meshwright {

/// The physical memory in bytes, or the limit of the container or the process.
/// Linux grants larger requests and then kills the process that uses them, so
/// a successful allocation alone proves nothing.
uint64_t getHostMemorySize();

/// Says so, and exits with status 1. It allocates nothing.
[[noreturn]] void exitOutOfMemory();

/// For a tool's `main`: a failed allocation that no caller handles then leads
/// to `exitOutOfMemory`.
void installOutOfMemoryHandler();

} // namespace meshwright

#endif // MESHWRIGHT_LIB_SUPPORT_HOSTMEMORY_H
