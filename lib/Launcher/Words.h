//===- Words.h - Values at an entry point -----------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Arguments and results pass through arrays of words: a scalar takes one, and a
// tensor those of its memref descriptor.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_LAUNCHER_WORDS_H
#define MESHWRIGHT_LIB_LAUNCHER_WORDS_H

#include "Launcher/Program.h"

namespace meshwright::runtime {
class Device;
} // namespace meshwright::runtime

namespace meshwright::execution {

size_t countWords(const Port &port);
size_t countWords(std::span<const Port> ports);

/// Describes `shard` as an argument. A tensor's elements are not copied.
void appendWords(const Port &port, runtime::HostTensor &shard,
                 std::vector<int64_t> &words);

/// The same for a row-major tensor at `elements`, which may be a GPU's address.
void appendWords(ShapeSpan shape, void *elements, std::vector<int64_t> &words);

/// The extents and the first element of the tensor at `words`.
Shape getShape(const Port &port, const int64_t *words);
void *getElements(const int64_t *words);

/// Returns a copy of the result at `words`, which is in the memory of `device`
/// or else the host's.
Result<runtime::HostTensor> readWords(const Port &port, const int64_t *words,
                                      runtime::Device *device = nullptr);

/// The memory from `mwrtAllocate` that holds that result; null for a scalar.
void *getAllocation(const Port &port, const int64_t *words);

} // namespace meshwright::execution

#endif // MESHWRIGHT_LIB_LAUNCHER_WORDS_H
