//===- ApplyPlan.h - Pipelines that follow a plan file ----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_APPLYPLAN_H
#define MESHWRIGHT_TRANSFORMS_APPLYPLAN_H

#include "meshwright/Transforms/PipelineOptions.h"

namespace mlir::mw {

/// The options as a user gives them. No phase sees `plan`, which becomes a
/// mesh, annotations and other options first.
struct OptionsWithPlan : PipelineOptions {
  Option<std::string> plan{
      *this, "plan",
      llvm::cl::desc("Take the mesh, the shardings, the machine and the "
                     "options not given from this file's first plan")};

  /// As `name=value` does in a pipeline's text.
  meshwright::Status set(StringRef name, StringRef value);

  /// Copies to `target` the options that have been given a value.
  void copyGivenTo(PipelineOptions &target) const;
};

/// Adds the passes that give a module its plan's mesh and shardings, if there
/// is a plan. Returns the options for the passes that follow:
///
///   buildShardingPipeline(pm, *addPlanPasses(pm, options));
std::unique_ptr<PipelineOptions> addPlanPasses(OpPassManager &pm,
                                               const OptionsWithPlan &options);

/// Runs those passes on `module`. Returns null after an error.
std::unique_ptr<PipelineOptions> applyPlan(ModuleOp module,
                                           const OptionsWithPlan &options);

} // namespace mlir::mw

#endif // MESHWRIGHT_TRANSFORMS_APPLYPLAN_H
