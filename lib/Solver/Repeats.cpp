//===- Repeats.cpp - Finds the layers of a model --------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Solver/Repeats.h"

#include <numeric>

namespace {
/// Each position from `begin + period` up to `end` repeats an earlier one.
struct Run {
  size_t begin = 0, end = 0, period = 0;

  size_t getNumRepeated() const { return end - begin - period; }
};
} // namespace

/// The run within the given range that repeats most.
static Run findBestRun(std::span<const uint32_t> sequence, size_t begin,
                       size_t end, size_t minPeriod) {
  Run best;
  for (size_t period = minPeriod; 2 * period <= end - begin &&
                                  period + best.getNumRepeated() < end - begin;
       ++period) {
    auto repeats = [&](size_t at) {
      return at + period < end && sequence[at] == sequence[at + period];
    };
    // A run of two periods cannot lie between two probes.
    for (size_t probe = begin; probe + period < end; probe += period) {
      if (!repeats(probe))
        continue;
      size_t first = probe;
      while (first > begin && repeats(first - 1))
        --first;
      while (repeats(probe))
        ++probe;
      if (probe - first >= period && probe - first > best.getNumRepeated())
        best = {first, probe + period, period};
    }
  }
  return best;
}

std::vector<size_t>
meshwright::solver::findRepeats(std::span<const uint32_t> sequence,
                                size_t minPeriod) {
  std::vector<size_t> originals(sequence.size());
  std::iota(originals.begin(), originals.end(), 0);
  std::vector<std::pair<size_t, size_t>> ranges = {{0, sequence.size()}};
  while (!ranges.empty()) {
    auto [begin, end] = ranges.back();
    ranges.pop_back();
    Run run = findBestRun(sequence, begin, end, minPeriod);
    if (run.period == 0)
      continue;
    for (size_t at = run.begin + run.period; at < run.end; ++at)
      originals[at] = originals[at - run.period];
    ranges.emplace_back(begin, run.begin);
    ranges.emplace_back(run.end, end);
  }
  return originals;
}
