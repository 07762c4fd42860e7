//===- Streams.h - Complete reads and writes --------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_SUPPORT_STREAMS_H
#define MESHWRIGHT_LIB_SUPPORT_STREAMS_H

#include "meshwright/Sharding/Result.h"

#include <cstdio>
#include <span>
#include <system_error>

namespace meshwright {

/// Reads `size` bytes. If the file ends first, the error says that it does so
/// in `what`.
Status readExactly(FILE *file, void *data, size_t size,
                   const std::string &what);

/// Writes all of `pieces`. A closed pipe or a limit on the size of files is an
/// error, not a signal.
std::error_code writeAll(int fd,
                         std::span<const std::span<const std::byte>> pieces);

} // namespace meshwright

#endif // MESHWRIGHT_LIB_SUPPORT_STREAMS_H
