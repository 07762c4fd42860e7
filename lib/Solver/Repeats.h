//===- Repeats.h - Finds the layers of a model ------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_SOLVER_REPEATS_H
#define MESHWRIGHT_LIB_SOLVER_REPEATS_H

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace meshwright::solver {

/// Finds stretches of `sequence` that repeat back to back, with a period of at
/// least `minPeriod`. Returns for each position the first that it repeats, or
/// itself.
std::vector<size_t> findRepeats(std::span<const uint32_t> sequence,
                                size_t minPeriod);

} // namespace meshwright::solver

#endif // MESHWRIGHT_LIB_SOLVER_REPEATS_H
