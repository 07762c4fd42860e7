//===- MinPlusTest.cpp - The solver's inner loops -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Solver/MinPlus.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

using namespace meshwright::solver;

TEST(MinPlus, AgreesWithPlainLoopsAtEveryWidth) {
  std::minstd_rand random(1);
  auto draw = [&](size_t count) {
    std::vector<double> values(count);
    for (double &value : values)
      value = random() % 8 ? static_cast<double>(random() % 1000) : forbidden;
    return values;
  };
  constexpr size_t height = 5;
  const std::vector<Choice> rows = {0, 2, 3};
  for (size_t width = 1; width < 40; ++width) {
    SCOPED_TRACE(width);
    std::vector<double> table = draw(height * width), rowOffsets = draw(height),
                        columnOffsets = draw(width);
    std::vector<double> byColumn(width, forbidden), byRow(height, forbidden);
    for (Choice row : rows) {
      for (size_t column = 0; column < width; ++column) {
        double entry = table[row * width + column];
        byColumn[column] = std::min(byColumn[column], rowOffsets[row] + entry);
        byRow[row] = std::min(byRow[row], columnOffsets[column] + entry);
      }
    }
    std::vector<double> found(width);
    minimizeColumns(table.data(), rows, rowOffsets.data(), found);
    EXPECT_EQ(found, byColumn);
    found.assign(height, forbidden);
    minimizeRows(table.data(), rows, columnOffsets, found.data());
    EXPECT_EQ(found, byRow);
    EXPECT_EQ(findLeast(columnOffsets), std::ranges::min(columnOffsets));
  }
}
