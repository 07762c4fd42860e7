//===- Pipelines.h - What a pipeline takes and holds ------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// `estimateStep`, `simulateStep` and `estimateMemory` come here for a pipelined
// function, and are in turn asked about the function of each rank and pass.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_ANALYSIS_PIPELINES_H
#define MESHWRIGHT_LIB_ANALYSIS_PIPELINES_H

#include "Analysis/PeakMemory.h"
#include "Analysis/Simulator.h"
#include "Dialect/StageSettings.h"
#include "meshwright/Schedules/Player.h"

namespace mlir::mw {

/// The schedule as the program runs it: without backward passes if it has none.
pipeline::Schedule getRunSchedule(PipelineOp op);

/// The message of `pass`, unless it stays on its rank or is empty.
std::optional<Traffic> getMessageTraffic(PassOp pass);
Traffic getMessageTraffic(SendOp send);

/// The most that the micro-batches of `op` hold at once.
double getBytesInFlight(PipelineOp op);

/// If `function` is a pass, and holds `own`, what its rank's peak is above
/// that.
double getBytesBesidePass(FunctionOpInterface function, const MemoryUse &own);

/// The step of the rank that works longest, with the time that it waits for the
/// others, and with the bytes of the rank that sends most.
StepCost estimatePipelineStep(DispatchOp dispatch,
                              const meshwright::Machine &machine);

struct PlayedPipeline {
  struct Rank {
    FunctionOpInterface function;
    StepCost step;
    MemoryUse memory;
  };

  std::vector<Rank> ranks;
  /// These two are empty for a function that only runs once a step.
  std::optional<pipeline::Schedule> schedule;
  /// What a rank does and holds once a step is shared out over its stages.
  std::vector<pipeline::StageCost> stages;
  /// The forward pass of each stage.
  std::vector<PassOp> forwardPasses;
  pipeline::Playback playback;
  /// The step, with the events of the rank that works longest. They show one
  /// micro-batch.
  Simulation simulation;
};

PlayedPipeline playPipeline(DispatchOp dispatch,
                            const meshwright::Machine &machine);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_ANALYSIS_PIPELINES_H
