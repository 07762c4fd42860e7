//===- DescribeStages.cpp - Records how a program is pipelined ------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/TrainingStep.h"
#include "Analysis/Trips.h"
#include "Dialect/StageSettings.h"
#include "Dialect/Ties.h"
#include "Transforms/Common/Functions.h"
#include "Transforms/Common/Signature.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Transforms/Stages.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

namespace mlir::mw {
#define GEN_PASS_DEF_DESCRIBESTAGES
#include "meshwright/Transforms/Stages/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;
using pipeline::Schedule;

/// Each gets functions of its own, so a mistyped number would compile for ever.
static constexpr int64_t maxStages = 1024;

/// Without `mw.like`, a function is taken to return gradients if its last
/// results have the types of its parameters.
static SmallVector<int64_t> findTies(FunctionOpInterface function, bool grad) {
  SmallVector<int64_t> ties, parameters;
  for (unsigned result : llvm::seq(function.getNumResults())) {
    std::optional<unsigned> tied = findTiedArgument(function, result);
    ties.push_back(tied ? *tied : StageSettings::untied);
  }
  for (BlockArgument argument : function.getArguments())
    if (isParameter(argument))
      parameters.push_back(argument.getArgNumber());
  if (grad) {
    llvm::append_range(ties, parameters);
    return ties;
  }
  if (ties.size() > parameters.size() &&
      *llvm::max_element(ties) == StageSettings::untied &&
      llvm::equal(function.getResultTypes().take_back(parameters.size()),
                  parameters, [&](Type type, int64_t index) {
                    return type == function.getArgumentTypes()[index];
                  }))
    llvm::copy(parameters, ties.end() - parameters.size());
  return ties;
}

static FailureOr<int64_t> findNumRanks(ModuleOp module, StringRef axis) {
  auto meshes = module.getOps<MeshOp>();
  for (MeshOp mesh : meshes)
    if (std::optional<AxisRef> found = mesh.getMesh().findAxis(axis))
      return found->size;
  return emitError(meshes.empty() ? module.getLoc()
                                  : (*meshes.begin()).getLoc())
         << "the option 'stages' needs a mesh with the axis \"" << axis << "\"";
}

static LogicalResult verifyAxisIsFree(FunctionOpInterface function,
                                      StringRef axis) {
  std::optional<Location> fault;
  updateShardings(function, [&](ShardingAttr sharding, Location loc) {
    MeshOp mesh = MeshOp::lookup(function, sharding.getMesh());
    std::optional<AxisRef> own = mesh.getMesh().findAxis(axis);
    if (!fault && own &&
        conflictsWithAny(*own, mesh.resolve(sharding).getVaryingAxes()))
      fault = loc;
    return sharding;
  });
  if (!fault)
    return success();
  return emitError(*fault) << "a sharding cannot use \"" << axis
                           << "\", since the stages run along it";
}

namespace {
struct DescribeStagesPass : mw::impl::DescribeStagesBase<DescribeStagesPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }

private:
  LogicalResult run(ModuleOp module);
  bool isNamed() const {
    return llvm::is_contained(Schedule::getNames(), schedule.getValue());
  }
  /// Fails unless the file has these numbers. One micro-batch stands for any.
  meshwright::Result<Schedule> readSchedule(int64_t numRanks,
                                            int64_t numMicrobatches) const;
};
} // namespace

meshwright::Result<Schedule>
DescribeStagesPass::readSchedule(int64_t numRanks,
                                 int64_t numMicrobatches) const {
  if (!llvm::sys::fs::exists(schedule))
    return meshwright::Error{"schedule '" + schedule +
                             "' is neither a file nor one of " +
                             llvm::join(Schedule::getNames(), ", ")};
  meshwright::Result<Schedule> read = Schedule::readCsv(schedule);
  if (!read)
    return read;
  auto refuse = [&](int64_t own, const char *what, const Twine &other) {
    return meshwright::Error{
        (schedule + " has " + Twine(own) + what + ", but " + other).str()};
  };
  if (read->getNumRanks() != numRanks)
    return refuse(read->getNumRanks(), " ranks",
                  "the axis \"" + axis + "\" has " + Twine(numRanks));
  if (numMicrobatches != 1 && read->getNumMicrobatches() != numMicrobatches)
    return refuse(read->getNumMicrobatches(), " micro-batches",
                  "the step has " + Twine(numMicrobatches));
  if (stagesPerRank != 0 && (read->getNumStages() % numRanks != 0 ||
                             read->getNumStages() / numRanks != stagesPerRank))
    return refuse(read->getNumStages(), " stages",
                  "'stages-per-rank' is " + Twine(stagesPerRank.getValue()));
  return read;
}

LogicalResult DescribeStagesPass::run(ModuleOp module) {
  auto function = module.lookupSymbol<FunctionOpInterface>(mainFunctionName);
  if (!function || !function.getFunctionBody().hasOneBlock() ||
      getPartitionMesh(function))
    return emitError(module.getLoc(), "stages need a function @")
           << mainFunctionName << " of one block that is not yet partitioned";
  for (Value argument : function.getArguments())
    if (auto type = dyn_cast<ShapedType>(argument.getType());
        type && !type.hasStaticShape())
      return emitError(argument.getLoc(),
                       "stages need static shapes, since a "
                       "rank must know what it will receive");
  FailureOr<int64_t> numRanks = findNumRanks(module, axis);
  if (failed(numRanks))
    return failure();
  for (auto other : module.getOps<FunctionOpInterface>())
    if (!other.isExternal() && failed(verifyAxisIsFree(other, axis)))
      return failure();

  int64_t count = microbatches;
  if (scf::ForOp loop = findMicrobatchLoop(function))
    count = static_cast<int64_t>(getTripCount(loop));
  std::optional<int64_t> chunks;
  if (stagesPerRank != 0)
    chunks = stagesPerRank;
  meshwright::Result<Schedule> made =
      isNamed() ? Schedule::generate(schedule, *numRanks, count, chunks)
                : readSchedule(*numRanks, count);
  if (!made)
    return emitError(UnknownLoc::get(&getContext()), made.getError().message);
  if (made->getNumStages() > maxStages)
    return emitError(function.getLoc(), "a pipeline has at most ")
           << maxStages << " stages, not " << made->getNumStages();

  StageSettings{axis,
                isNamed() ? schedule.getValue() : made->printCsv(),
                *numRanks,
                made->getNumStages(),
                made->getNumMicrobatches(),
                findTies(function, grad)}
      .attachTo(module);
  return success();
}

void mw::buildStageDescription(OpPassManager &pm,
                               const PipelineOptions &options) {
  if (options.stages.empty())
    return;
  DescribeStagesOptions description{.axis = options.stages,
                                    .stagesPerRank = options.stagesPerRank,
                                    .microbatches = options.microbatches,
                                    .grad = options.grad};
  if (StringRef schedule = options.getStageSchedule(); !schedule.empty())
    description.schedule = schedule;
  else if (options.stagesPerRank > 1)
    description.schedule = "interleaved";
  pm.addPass(createDescribeStages(description));
}
