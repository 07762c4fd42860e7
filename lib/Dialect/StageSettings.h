//===- StageSettings.h - How a program is pipelined -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_DIALECT_STAGESETTINGS_H
#define MESHWRIGHT_LIB_DIALECT_STAGESETTINGS_H

#include "meshwright/Dialect/PipelineOps.h"
#include "meshwright/Schedules/Schedule.h"

namespace mlir::mw {

namespace pipeline = meshwright::pipeline;

/// The contents of a module's `mw.stages` attribute.
struct StageSettings {
  static constexpr int64_t untied = -1;

  /// The mesh's axis that the pipeline runs along.
  StringRef axis;
  /// A name, or a user's schedule as CSV.
  StringRef schedule;
  int64_t numRanks = 1, numStages = 1, numMicrobatches = 1;
  /// For each result of `@main`, the argument whose ranks must get it, as those
  /// of a parameter get its gradient.
  ArrayRef<int64_t> ties = {};

  /// A name has no line's end.
  bool isCustom() const { return schedule.contains('\n'); }
  std::optional<unsigned> getTiedArgument(unsigned result) const;

  /// Cannot fail for the settings of verified IR.
  meshwright::Result<pipeline::Schedule> makeSchedule() const;
  /// The same, and fast if it was the last to be asked for.
  std::shared_ptr<const pipeline::Schedule> getSchedule() const;

  /// Empty unless `attr` has the form that `attachTo` gives.
  static std::optional<StageSettings> read(Attribute attr);
  /// Those of the module that `op` is, or is in. Empty if it has no pipeline.
  static std::optional<StageSettings> get(Operation *op);
  void attachTo(ModuleOp module) const;
};

/// The axis of `mesh` that a pipeline runs along, and no sharding may use.
std::optional<AxisRef> findStageAxis(MeshOp mesh);

/// Whether `op` is a collective over that axis, or asks for its place along it.
bool usesStageAxis(Operation *op);

/// Checks an op's attribute that belongs to pipelines. Empty for any other.
std::optional<LogicalResult> verifyStageAttribute(Operation *op,
                                                  NamedAttribute attr);
/// The same for an attribute of an argument or a result of `function`.
std::optional<LogicalResult>
verifyStageAttribute(Operation *function, NamedAttribute attr,
                     function_ref<InFlightDiagnostic()> emitError);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_DIALECT_STAGESETTINGS_H
