//===- Verdicts.cpp - Judging results by a reference ----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launcher/Verdicts.h"
#include "TensorIO/Compare.h"
#include "TensorIO/Elements.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <sstream>

using namespace meshwright;
using namespace meshwright::execution;
using namespace meshwright::runtime;

/// A nudge is this share of the relative tolerance, and a difference may be
/// `noiseFactor` times what it causes. So a result that is as exact as its
/// inputs gains nothing.
constexpr double nudgeShare = 1.0 / 16, noiseFactor = 8;
/// A single element may stay put by chance.
constexpr uint64_t numNudges = 4;

/// A number in [-1, 1] that looks random. This is SplitMix64's finaliser.
static double scramble(uint64_t key) {
  key = (key ^ (key >> 30)) * 0xBF58476D1CE4E5B9;
  key = (key ^ (key >> 27)) * 0x94D049BB133111EB;
  return static_cast<double>((key ^ (key >> 31)) >> 11) * 0x1p-52 - 1;
}

void Nudge::apply(HostTensor &tensor) const {
  dispatch(tensor.getElementType(), [&]<typename T>(T) {
    if constexpr (!std::integral<T>) {
      std::byte *data = tensor.getBytes().data();
      for (size_t i = 0, e = tensor.getNumElements(); i < e; ++i) {
        auto value = static_cast<double>(loadElement<T>(data, i));
        if (value == std::trunc(value))
          continue;
        double change = scramble(std::bit_cast<uint64_t>(value) + seed);
        storeElement(data, i, static_cast<T>(value * (1 + size * change)));
      }
    }
  });
}

namespace {
/// How far two tensors are apart where both are finite.
struct Distance {
  double largest = 0;
  /// Unlike the largest, this stays small if a few elements cross a step.
  double rootMeanSquare = 0;
};
} // namespace

static Distance measure(const HostTensor &lhs, const HostTensor &rhs) {
  Distance distance;
  size_t count = lhs.getNumElements();
  double squares = 0;
  for (size_t i = 0; i < count; ++i) {
    double difference = std::fabs(lhs.getAsDouble(i) - rhs.getAsDouble(i));
    if (!std::isfinite(difference))
      continue;
    distance.largest = std::max(distance.largest, difference);
    squares += difference * difference;
  }
  distance.rootMeanSquare = std::sqrt(squares / static_cast<double>(count));
  return distance;
}

static size_t countNonFinite(const HostTensor &tensor) {
  size_t count = 0;
  for (size_t i = 0, e = tensor.getNumElements(); i < e; ++i)
    count += std::isfinite(tensor.getAsDouble(i)) ? 0 : 1;
  return count;
}

/// Whether `noise`, what nudges do to `expected`, accounts for `actual`.
static bool isWithinNoise(const HostTensor &actual, const HostTensor &expected,
                          const Comparison &comparison, Distance noise) {
  return noise.largest > 0 &&
         comparison.difference <= noiseFactor * noise.largest &&
         measure(actual, expected).rootMeanSquare <=
             noiseFactor * noise.rootMeanSquare;
}

static Verdict judgeWithNoise(const HostTensor &actual,
                              const HostTensor &expected, Tolerance tolerance,
                              Distance noise) {
  Result<Comparison> comparison =
      compareTensors(actual, expected, tolerance.relative);
  if (!comparison)
    return {Verdict::Differs, "MISMATCH, " + comparison.getError().message};
  bool isClose =
      comparison->matches || (isFloat(actual.getElementType()) &&
                              comparison->difference <= tolerance.absolute);
  bool matches = isClose || isWithinNoise(actual, expected, *comparison, noise);
  size_t numNonFinite = countNonFinite(expected);
  if (matches && numNonFinite > 0 &&
      numNonFinite == expected.getNumElements() && !tolerance.allowsNonFinite)
    return {Verdict::NotChecked,
            "NOT CHECKED, both programs give only NaN or infinities"};

  std::ostringstream text;
  text.precision(3);
  text << (matches ? "ok" : "MISMATCH") << ", largest difference "
       << comparison->difference << " (" << comparison->relativeDifference
       << " relative)";
  if (!matches)
    text << ": " << comparison->description;
  else if (!isClose)
    text << "; rounding moves the unsharded result by " << noise.largest;
  if (matches && numNonFinite > 0)
    text << "; " << numNonFinite << " of " << expected.getNumElements()
         << " elements are NaN or infinite in both";
  return {matches ? Verdict::Matches : Verdict::Differs, text.str()};
}

Verdict execution::judge(const HostTensor &actual, const HostTensor &expected,
                         Tolerance tolerance) {
  return judgeWithNoise(actual, expected, tolerance, Distance());
}

std::vector<Verdict> execution::judgeRun(std::span<const HostTensor> actual,
                                         std::span<const HostTensor> expected,
                                         Tolerance tolerance, bool choseInputs,
                                         const Rerun &rerun) {
  std::vector<Verdict> verdicts;
  std::vector<size_t> doubtful;
  for (size_t i = 0; i < actual.size(); ++i) {
    verdicts.push_back(judge(actual[i], expected[i], tolerance));
    if (verdicts[i].kind == Verdict::Differs &&
        isFloat(expected[i].getElementType()))
      doubtful.push_back(i);
  }

  std::vector<Distance> noise(actual.size());
  for (uint64_t seed = 0; seed < numNudges && !doubtful.empty(); ++seed) {
    Result<std::vector<HostTensor>> moved =
        rerun({nudgeShare * tolerance.relative, seed});
    // The nudge may have broken an assertion, which excuses nothing.
    if (!moved)
      continue;
    std::erase_if(doubtful, [&](size_t i) {
      if ((*moved)[i].getShape() != expected[i].getShape())
        return false;
      Distance distance = measure((*moved)[i], expected[i]);
      noise[i] = {std::max(noise[i].largest, distance.largest),
                  std::max(noise[i].rootMeanSquare, distance.rootMeanSquare)};
      verdicts[i] = judgeWithNoise(actual[i], expected[i], tolerance, noise[i]);
      return verdicts[i].kind != Verdict::Differs;
    });
  }

  bool hasValues = false;
  for (size_t i = 0; i < verdicts.size(); ++i)
    hasValues |= verdicts[i].kind == Verdict::Matches &&
                 expected[i].getNumElements() > 0;
  for (Verdict &verdict : verdicts)
    if (verdict.kind == Verdict::NotChecked && choseInputs && hasValues)
      verdict.kind = Verdict::Matches;
  return verdicts;
}
