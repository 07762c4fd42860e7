//===- MinPlus.cpp - The inner loops of the solver ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A compiler will not reorder a minimum of floats to vectorise it, so these
// loops spell out their vectors. A minimum may see an entry twice, and so the
// last vector of a row overlaps the one before. No sum is reordered, and the
// results are the same on every processor.
//
//===----------------------------------------------------------------------===//

#include "Solver/MinPlus.h"

#include <algorithm>

using namespace meshwright;
using solver::Choice;
using solver::forbidden;

static constexpr size_t numLanes = 4;
/// As it lies in an array of doubles.
using Vector __attribute__((vector_size(numLanes * sizeof(double)),
                            aligned(alignof(double)), may_alias)) = double;

namespace {
/// Independent minima, so that none waits for the last.
template <size_t count>
struct Minima {
  static constexpr size_t width = count * numLanes;

  Minima() {
    for (Vector &vector : vectors)
      vector = Vector{} + forbidden;
  }

  /// Takes in `entries` plus `offset`, which is a number or an array.
  void lower(const double *entries, auto offset) {
    for (size_t index = 0; index < count; ++index) {
      Vector sum = reinterpret_cast<const Vector *>(entries)[index];
      if constexpr (std::is_pointer_v<decltype(offset)>)
        sum += reinterpret_cast<const Vector *>(offset)[index];
      else
        sum += offset;
      vectors[index] = sum < vectors[index] ? sum : vectors[index];
    }
  }

  void store(double *lanes) const {
    for (size_t index = 0; index < count; ++index)
      reinterpret_cast<Vector *>(lanes)[index] = vectors[index];
  }

  double getLeast() const {
    Vector least = vectors[0];
    for (size_t index = 1; index < count; ++index)
      least = least < vectors[index] ? least : vectors[index];
    return std::min(std::min(least[0], least[1]), std::min(least[2], least[3]));
  }

  Vector vectors[count];
};
} // namespace

/// Calls `visit` on the starts of strips that cover `size`, which is no less
/// than one.
static void forEachStrip(size_t width, size_t size, auto visit) {
  for (size_t first = 0; first + width < size; first += width)
    visit(first);
  visit(size - width);
}

#if defined(__x86_64__)
[[gnu::target("avx2"), gnu::flatten]] static void runWithAvx2(auto loops) {
  loops();
}
#endif

/// Compiles `loops` for the processors that have wider vectors too.
static void runVectorized(auto loops) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2"))
    return runWithAvx2(loops);
#endif
  loops();
}

void solver::minimizeColumns(const double *table, std::span<const Choice> rows,
                             const double *offsets, std::span<double> least) {
  size_t size = least.size();
  auto minimizeBy = [&]<typename Strip>(Strip initial) {
    forEachStrip(Strip::width, size, [&](size_t first) {
      Strip strip = initial;
      for (Choice row : rows)
        strip.lower(table + row * size + first, offsets[row]);
      strip.store(&least[first]);
    });
  };
  if (size >= Minima<4>::width)
    return runVectorized([&] { minimizeBy(Minima<4>()); });
  if (size >= numLanes)
    return runVectorized([&] { minimizeBy(Minima<1>()); });
  std::ranges::fill(least, forbidden);
  for (Choice row : rows)
    for (size_t column = 0; column < size; ++column)
      least[column] =
          std::min(least[column], offsets[row] + table[row * size + column]);
}

void solver::minimizeRows(const double *table, std::span<const Choice> rows,
                          std::span<const double> offsets, double *least) {
  size_t size = offsets.size();
  auto minimizeBy = [&]<typename Strip>(Strip initial) {
    for (Choice row : rows) {
      Strip strip = initial;
      forEachStrip(Strip::width, size, [&](size_t first) {
        strip.lower(table + row * size + first, &offsets[first]);
      });
      least[row] = strip.getLeast();
    }
  };
  if (size >= Minima<2>::width)
    return runVectorized([&] { minimizeBy(Minima<2>()); });
  for (Choice row : rows) {
    least[row] = forbidden;
    for (size_t column = 0; column < size; ++column)
      least[row] =
          std::min(least[row], offsets[column] + table[row * size + column]);
  }
}

double solver::findLeast(std::span<const double> costs) {
  using Strip = Minima<2>;
  if (costs.size() < Strip::width)
    return std::ranges::min(costs);
  Strip strip;
  forEachStrip(Strip::width, costs.size(),
               [&](size_t first) { strip.lower(&costs[first], 0.0); });
  return strip.getLeast();
}
