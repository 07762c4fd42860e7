//===- PlayerTest.cpp - Bubbles and peaks against their formulas ----------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Schedules/Player.h"

#include "gtest/gtest.h"

#include <algorithm>

using namespace meshwright;
using namespace meshwright::pipeline;

namespace {

/// The times are those of all a rank's layers, and so is the unit of memory.
struct Case {
  int p, m;
  double f, i, w;

  double getWork() const { return m * (f + i + w); }

  Playback play(std::string_view name, int chunks = 1) const {
    StageCost cost{.forward = f / chunks,
                   .inputGradient = i / chunks,
                   .weightGradient = w / chunks,
                   .savedBytes = 1.0 / chunks,
                   .weightSavedBytes = 1.0 / chunks};
    return pipeline::play(*Schedule::generate(name, p, m, chunks),
                          std::vector(size_t(p) * chunks, cost));
  }
};

double getPeak(const Playback &playback) {
  return std::ranges::max(playback.ranks, {}, &RankTimeline::peakBytes)
      .peakBytes;
}

template <typename Check>
void forEachCase(Check check) {
  for (int p : {1, 2, 3, 4, 8})
    for (int m : {1, 2, 3, 4, 7, 8, 15, 16, 17, 24})
      for (auto [f, i, w] :
           {std::tuple{1.0, 1.0, 1.0}, {1.0, 1.0, 0.5}, {1.0, 1.25, 0.75}}) {
        SCOPED_TRACE(testing::Message() << "p=" << p << " m=" << m << " F:I:W="
                                        << f << ":" << i << ":" << w);
        check(Case{p, m, f, i, w});
      }
}

constexpr double tolerance = 1e-9;

TEST(Formulas, GPipeAnd1F1B) {
  forEachCase([](const Case &c) {
    Playback gpipe = c.play("gpipe"), alternating = c.play("1f1b");
    for (const Playback &playback : {gpipe, alternating}) {
      EXPECT_EQ(playback.seconds - c.getWork(), (c.p - 1) * (c.f + c.i + c.w));
      EXPECT_NEAR(playback.bubble, (c.p - 1.0) / (c.m + c.p - 1), tolerance);
    }
    for (int r = 0; r < c.p; ++r) {
      EXPECT_EQ(gpipe.ranks[r].peakBytes, c.m);
      EXPECT_EQ(alternating.ranks[r].peakBytes, std::min(c.p - r, c.m));
    }
  });
}

TEST(Formulas, Interleaved) {
  forEachCase([](const Case &c) {
    for (int v = 2; v <= 8 && c.m >= c.p; ++v) {
      Playback playback = c.play("interleaved", v);
      EXPECT_NEAR(playback.seconds - c.getWork(),
                  (c.p - 1) * (c.f + c.i + c.w) / v, tolerance);
      for (int r = 0; r < c.p && c.m % c.p == 0; ++r)
        EXPECT_NEAR(playback.ranks[r].peakBytes * v,
                    std::min((v * c.p) + c.p - 1 - (2 * r), v * c.m),
                    tolerance);
    }
  });
}

TEST(Formulas, ZeroBubble) {
  forEachCase([](const Case &c) {
    if (c.m >= c.p) {
      Playback h1 = c.play("zb-h1");
      EXPECT_EQ(h1.seconds - c.getWork(), (c.p - 1) * (c.f + c.i - c.w));
      EXPECT_EQ(getPeak(h1), c.p);
    }
    if (c.m < (2 * c.p) - 1)
      return;
    Playback h2 = c.play("zb-h2"), v = c.play("zb-v", 2);
    EXPECT_EQ(h2.staggeredSeconds - c.getWork(),
              (c.p - 1) * (c.f + c.i - (2 * c.w)));
    EXPECT_EQ(getPeak(h2), (2 * c.p) - 1);
    EXPECT_EQ(getPeak(v), c.p);
    if (c.f == c.w)
      EXPECT_EQ(v.seconds - c.getWork(), (c.p - 1) * c.f / 2);
  });
}

TEST(Formulas, DualPipeV) {
  forEachCase([](const Case &c) {
    // The published formula takes F and I to be equal.
    if (c.m < 2 * c.p || c.f != c.i)
      return;
    Playback playback = c.play("dualpipe-v", 2);
    double overlapped = c.f + c.i + c.w;
    EXPECT_EQ(playback.seconds - c.getWork(),
              (c.p - 1) * (overlapped + c.i - (2 * c.w)) / 2);
    EXPECT_EQ(getPeak(playback), c.p + 0.5);
  });
}

TEST(Player, CountsTransfersAndWhatRunsOnce) {
  StageCost first{.forward = 1,
                  .inputGradient = 2,
                  .transfer = 10,
                  .before = 100,
                  .after = 1000,
                  .residentBytes = 7,
                  .savedBytes = 20,
                  .transientBytes = 300};
  StageCost last{.forward = 3, .inputGradient = 4, .before = 50};
  Playback playback =
      play(*Schedule::generate("gpipe", 2, 2), std::vector{first, last});
  // The second transfer each way waits for the first.
  EXPECT_EQ(playback.ranks[1].actions[1].start, 100 + 1 + 10 + 10);
  EXPECT_EQ(playback.seconds, 121 + 3 + 4 + 10 + 10 + 2 + 1000);
  EXPECT_EQ(playback.ranks[0].peakBytes, 7 + (2 * 20) + 300);
}

} // namespace
