//===- PipelineOptions.h - Options of the sharding pipeline -----*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_PIPELINEOPTIONS_H
#define MESHWRIGHT_TRANSFORMS_PIPELINEOPTIONS_H

#include "meshwright/Sharding/Machine.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassOptions.h"

namespace mlir::mw {

/// The function that the pipelines differentiate, and the tools run.
constexpr StringLiteral mainFunctionName = "main";

/// About one layer of a large model, and milliseconds on any link.
constexpr uint64_t defaultBucketBytes = uint64_t(512) << 20;
/// Room for a few buckets in flight, and 5% of an 80 GiB device.
constexpr uint64_t defaultOverlapBytes = uint64_t(4) << 30;
constexpr uint64_t noMemoryLimit = UINT64_MAX;
/// Leaves the stage of ZeRO to the annotations, or to the search.
constexpr int64_t anyZeroStage = -1;

struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<bool> grad{*this, "grad",
                    llvm::cl::desc("Also return the gradients of @main")};
  Option<bool> regather{
      *this, "regather",
      llvm::cl::desc("Gather split weights again in the backward pass")};
  Option<std::string> recompute{
      *this, "recompute",
      llvm::cl::desc("What the backward pass computes again: none, selective, "
                     "full or auto")};
  Option<int64_t> zero{*this, "zero",
                       llvm::cl::desc("The stage of ZeRO, from 0 to 3"),
                       llvm::cl::init(anyZeroStage)};
  Option<int64_t> microbatches{
      *this, "microbatches",
      llvm::cl::desc("Work through the batch in this many parts"),
      llvm::cl::init(1)};
  Option<std::string> stages{
      *this, "stages",
      llvm::cl::desc("Run the program as a pipeline along this axis")};
  Option<std::string> schedule{
      *this, "schedule",
      llvm::cl::desc(
          "The pipeline's schedule: gpipe, 1f1b, interleaved, zb-h1, "
          "zb-h2, zb-v, dualpipe-v or a CSV file; true and false set "
          "'overlap'"),
      llvm::cl::ValueOptional};
  Option<int64_t> stagesPerRank{
      *this, "stages-per-rank",
      llvm::cl::desc("The chunks of an interleaved schedule; 2 by default")};
  Option<int64_t> lossPieces{
      *this, "loss-pieces",
      llvm::cl::desc("Compute the logits and the loss in this many parts")};
  Option<bool> differentiateImported{
      *this, "differentiate-imported",
      llvm::cl::desc("Vouch that a framework's module had no stopped gradient "
                     "and no custom derivative")};
  Option<bool> sequenceParallel{
      *this, "sequence-parallel",
      llvm::cl::desc(
          "Split attention along the mesh's \"ulysses\" and \"cp\"")};
  Option<bool> verify{
      *this, "verify",
      llvm::cl::desc("Check each device's program with mw-verify-spmd"),
      llvm::cl::init(true)};
  Option<std::string> machine{
      *this, "machine", llvm::cl::desc("A machine preset, or a machine file"),
      llvm::cl::init(std::string(meshwright::Machine::defaultPreset))};
  Option<bool> autoShard{
      *this, "auto", llvm::cl::desc("Choose the missing shardings by search")};
  Option<int64_t> devices{
      *this, "devices",
      llvm::cl::desc("Choose a mesh of this many devices too; implies auto")};
  Option<double> effort{
      *this, "effort", llvm::cl::desc("Scales the work that the search may do"),
      llvm::cl::init(1)};
  Option<uint64_t> memoryLimit{
      *this, "memory-limit",
      llvm::cl::desc("The most bytes that a device may hold at once"),
      llvm::cl::init(noMemoryLimit)};
  Option<double> optimizerState{
      *this, "optimizer-state",
      llvm::cl::desc(
          "The optimizer's state, as a multiple of the parameters' bytes")};
  Option<std::string> masterWeights{
      *this, "master-weights",
      llvm::cl::desc("The type in which the optimizer keeps narrower "
                     "parameters, such as f32")};
  Option<std::string> gradientType{
      *this, "gradient-type",
      llvm::cl::desc("The type in which narrower gradients add up; f32 by "
                     "default")};
  Option<bool> accumulate{
      *this, "accumulate",
      llvm::cl::desc("The caller adds up the gradients of several calls")};
  Option<uint64_t> gatherLimit{
      *this, "gather-limit",
      llvm::cl::desc("Refuse to gather a whole tensor of more bytes than this"),
      llvm::cl::init(UINT64_MAX)};
  Option<bool> legalize{
      *this, "legalize",
      llvm::cl::desc("Give collectives the types and layouts that NCCL has"),
      llvm::cl::init(true)};
  Option<bool> overlap{
      *this, "overlap",
      llvm::cl::desc("Group collectives, and overlap them with computation"),
      llvm::cl::init(true)};
  Option<uint64_t> bucketBytes{
      *this, "bucket-bytes",
      llvm::cl::desc("The most that one launch of several collectives holds"),
      llvm::cl::init(defaultBucketBytes)};
  Option<uint64_t> overlapBytes{
      *this, "overlap-bytes",
      llvm::cl::desc("The memory that grouping and overlapping may take"),
      llvm::cl::init(defaultOverlapBytes)};

  bool searches() const { return autoShard || devices != 0; }
  /// What `overlap` and `schedule` say together.
  bool overlaps() const { return overlap && getScheduleFlag() != false; }
  /// Empty unless `schedule` is a pipeline's.
  StringRef getStageSchedule() const {
    return getScheduleFlag() ? StringRef() : StringRef(schedule);
  }

private:
  std::optional<bool> getScheduleFlag() const {
    StringRef text = schedule;
    if (text == "1" || text.equals_insensitive("true"))
      return true;
    if (text == "0" || text.equals_insensitive("false"))
      return false;
    return std::nullopt;
  }
};

/// Describes an option that is set, but that the others leave without effect.
std::optional<StringRef> findIdleOption(const PipelineOptions &options);

} // namespace mlir::mw

#endif // MESHWRIGHT_TRANSFORMS_PIPELINEOPTIONS_H
