//===- Verdicts.h - Judging results by a reference --------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A tolerance that is relative to a result fails where the result cancels, as
// the gradient of a key's bias does: all that is left of it is rounding. One
// that is relative to the other results would pass a small result that is
// wrong. So the reference shows how exact each result is, by how far it moves
// when its inputs change by much less than the tolerance. What has cancelled
// moves by as much as its size, and any other result hardly at all.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_LAUNCHER_VERDICTS_H
#define MESHWRIGHT_LIB_LAUNCHER_VERDICTS_H

#include "meshwright/Runtime/HostTensor.h"

#include <functional>

namespace meshwright::execution {

/// A result passes if its largest difference is within either bound.
struct Tolerance {
  /// A fraction of the expected tensor's largest magnitude.
  double relative = 0;
  double absolute = 0;
  /// Whether a result passes that has nothing but NaN and infinities.
  bool allowsNonFinite = false;
};

struct Verdict {
  enum Kind : uint8_t { Matches, Differs, NotChecked };
  Kind kind;
  /// One line, which gives the largest difference.
  std::string text;
};

/// A change in the last digits of a run's inputs.
struct Nudge {
  /// The largest relative change.
  double size;
  uint64_t seed;

  /// Equal elements stay equal, and whole numbers stay as they are, so that
  /// ties, masks and labels keep their meaning.
  void apply(runtime::HostTensor &tensor) const;
};

/// Runs the reference again, on nudged inputs.
using Rerun =
    std::function<Result<std::vector<runtime::HostTensor>>(const Nudge &)>;

/// Integers must be equal, whatever the tolerance.
Verdict judge(const runtime::HostTensor &actual,
              const runtime::HostTensor &expected, Tolerance tolerance);

/// Judges all results of a run. One that is out of tolerance still matches if
/// it is no further off than rounding takes the reference itself. If the user
/// `choseInputs`, a result without finite values may be meant, and passes
/// beside one that has some.
std::vector<Verdict> judgeRun(std::span<const runtime::HostTensor> actual,
                              std::span<const runtime::HostTensor> expected,
                              Tolerance tolerance, bool choseInputs,
                              const Rerun &rerun);

} // namespace meshwright::execution

#endif // MESHWRIGHT_LIB_LAUNCHER_VERDICTS_H
