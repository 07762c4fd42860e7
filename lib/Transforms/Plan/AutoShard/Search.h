//===- Search.h - Finds the shardings of one function -----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Space.h turns a function into variables, and is the place to start: it has an
// example, and explains the words. Objective.h gives each choice its time and
// memory. A *round* solves that problem for some of the mesh's axes, usually
// all, and compiles the solution as a *trial* to see whether it really fits.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_SEARCH_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_SEARCH_H

#include "Dialect/SearchSummary.h"
#include "Transforms/Plan/AutoShard/Trial.h"
#include "meshwright/Dialect/Ops.h"

#include <chrono>

namespace mlir::mw::search {

/// Spaces out the remarks of a long run. Nothing else may depend on the clock.
class Progress {
public:
  explicit Progress(MLIRContext *context) : context(context) {}

  bool isDue() const { return Clock::now() - last >= std::chrono::seconds(10); }
  InFlightDiagnostic remark() {
    last = Clock::now();
    return emitRemark(UnknownLoc::get(context), firstWord);
  }
  static bool isProgress(const Diagnostic &diagnostic) {
    return diagnostic.getSeverity() == DiagnosticSeverity::Remark &&
           StringRef(diagnostic.str()).starts_with(firstWord);
  }

private:
  /// The Python package knows progress by it too.
  static constexpr StringLiteral firstWord = "searching ";
  using Clock = std::chrono::steady_clock;
  MLIRContext *context;
  Clock::time_point last = Clock::now();
};

struct Outcome {
  SearchSummary summary;
  Footprint footprint;
  /// If not, the plan is the one that comes closest.
  bool fits = false;
};

/// Annotates `function` with the best plan found. Fails, with an error, only if
/// the later passes would.
FailureOr<Outcome> searchShardings(FunctionOpInterface function, MeshOp mesh,
                                   const meshwright::Machine &machine,
                                   const Options &options);

} // namespace mlir::mw::search

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_SEARCH_H
