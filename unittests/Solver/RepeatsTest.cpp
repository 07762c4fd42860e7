//===- RepeatsTest.cpp - Tests of finding repeated layers -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Solver/Repeats.h"

#include <gtest/gtest.h>
#include <string>

namespace {

/// Each position's original, as a digit.
std::string findRepeats(std::string_view letters, size_t minPeriod) {
  std::vector<uint32_t> sequence(letters.begin(), letters.end());
  std::string originals;
  for (size_t original : meshwright::solver::findRepeats(sequence, minPeriod))
    originals += static_cast<char>('0' + original);
  return originals;
}

TEST(Repeats, TiesLayersBetweenAHeadAndATail) {
  EXPECT_EQ(findRepeats("xabcabcy", 2), "01231237");
}

TEST(Repeats, TiesSeveralStretches) {
  EXPECT_EQ(findRepeats("ababxcdcd", 2), "010145656");
}

TEST(Repeats, TakesAMultipleOfAShortPeriod) {
  EXPECT_EQ(findRepeats("aaaaaa", 3), "012012");
}

TEST(Repeats, LeavesWhatDoesNotRepeatBackToBack) {
  EXPECT_EQ(findRepeats("abcxabc", 2), "0123456");
  EXPECT_EQ(findRepeats("", 2), "");
}

} // namespace
