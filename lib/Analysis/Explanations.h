//===- Explanations.h - Causes in words -------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_ANALYSIS_EXPLANATIONS_H
#define MESHWRIGHT_LIB_ANALYSIS_EXPLANATIONS_H

#include "meshwright/Dialect/Ops.h"
#include "meshwright/Dialect/Provenance.h"

namespace mlir::mw {

/// The first source line in `loc`, or null. A front end may fuse it with the
/// name of the model's module that it ran in, and that stays.
LocationAttr findPlace(Location loc);

/// That name, or the empty string.
StringRef getModuleName(Location loc);

/// For example `file.mlir:3:8`, `layers.3.mlp (model.py:12)` or `an unknown
/// place`.
std::string describePlace(Location loc);

/// Visits the decisions in `loc`, each with the location that it is noted on.
void forEachDecision(Location loc,
                     function_ref<void(DecisionAttr, Location)> visit);

/// Why `op` exists: a sentence without a subject, such as `gathers parameter
/// "w" over "dp" because ...`, for each collective that it stands for.
SmallVector<std::string, 1> explainCollective(CollectiveOpInterface op);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_ANALYSIS_EXPLANATIONS_H
