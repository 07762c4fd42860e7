//===- Plan.h - The planning phase ------------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_PLAN_H
#define MESHWRIGHT_TRANSFORMS_PLAN_H

#include "meshwright/Transforms/PipelineOptions.h"

namespace mlir::mw {

#define GEN_PASS_DECL
#include "meshwright/Transforms/Plan/Passes.h.inc"

/// The phases after this one. The search runs them on copies of the program, to
/// see what a plan really costs.
struct LaterPhases {
  using Builder = std::function<void(OpPassManager &, const PipelineOptions &)>;
  /// From functions in which every tensor has a sharding to a program that
  /// holds only what it must, and from there to the final one.
  Builder buildPipeline, buildOverlap;
  /// A pass that adds the backward pass to the function of the given name.
  std::function<std::unique_ptr<Pass>(StringRef)> createGrad;
  /// Whether they overlap collectives with computation.
  bool overlaps = true;
};

std::unique_ptr<Pass> createAutoShard(AutoShardOptions options,
                                      LaterPhases later);

/// Gives every tensor a sharding, by search if `options` ask for it. Nothing
/// may canonicalise between this and the partitioning, since rewrites would
/// drop the attributes that hold the shardings.
void buildPlanPipeline(OpPassManager &pm, const PipelineOptions &options,
                       const LaterPhases &later);

} // namespace mlir::mw

#endif // MESHWRIGHT_TRANSFORMS_PLAN_H
