//===- Pipeline.cpp - A pipeline's part of the report ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Report/Pipeline.h"
#include "Report/Json.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::report;
using pipeline::StageCost;
namespace json = llvm::json;

SmallVector<std::string, 1> report::explainMessage(Operation *op) {
  if (auto send = dyn_cast<SendOp>(op))
    return {llvm::formatv("gives rank {0} of the pipeline what it needs once a "
                          "step, such as the loss or a tied weight's gradient",
                          send.getPeer())};
  auto pass = cast<PassOp>(op);
  return {
      llvm::formatv(pass.getKind() == PassKind::Forward
                        ? "hands the results of stage {0} to the next"
                        : "hands the gradients of stage {0} to the one before",
                    pass.getStage())};
}

/// Null unless the report is of a pipeline that runs a schedule.
static const PlayedPipeline *getPlayed(const Report &report) {
  return report.pipeline && report.pipeline->schedule ? &*report.pipeline
                                                      : nullptr;
}

static StringRef getScheduleName(const Report &report) {
  StageSettings settings = *StageSettings::get(report.function);
  return settings.isCustom() ? "custom" : settings.schedule;
}

/// Where the source makes what enters the stage, or else its first op.
static std::string describeStart(PassOp forward) {
  Block &body = forward.getFunction().front();
  return describePlace(forward.getNumReceived() > 0
                           ? body.getArgument(0).getLoc()
                           : body.front().getLoc());
}

void report::writePipeline(const Report &report, json::OStream &json) {
  auto number = [&](StringRef key, double value) {
    json.attribute(key, toNumber(value));
  };
  const PlayedPipeline *played = getPlayed(report);
  number("bubble", played ? played->playback.bubble : 0);
  if (!played)
    return;
  json.attribute("schedule", getScheduleName(report));
  json.attribute("microbatches", played->schedule->getNumMicrobatches());
  number("staggered_step_s", played->playback.staggeredSeconds);

  json.attributeArray("stages", [&] {
    for (int32_t stage : llvm::seq(played->schedule->getNumStages())) {
      const StageCost &cost = played->stages[stage];
      json.object([&] {
        json.attribute("rank", played->schedule->getRankOf(stage));
        json.attribute("location",
                       toUTF8(describeStart(played->forwardPasses[stage])));
        number("forward_s", cost.forward);
        number("input_gradient_s", cost.inputGradient);
        number("weight_gradient_s", cost.weightGradient);
        number("transfer_s", cost.transfer);
        number("before_s", cost.before);
        number("after_s", cost.after);
        number("resident_bytes", cost.residentBytes);
        number("saved_bytes", cost.savedBytes);
        number("weight_saved_bytes", cost.weightSavedBytes);
        number("transient_bytes", cost.transientBytes);
      });
    }
  });
  json.attributeArray("ranks", [&] {
    for (size_t index : llvm::seq(played->ranks.size())) {
      const PlayedPipeline::Rank &rank = played->ranks[index];
      json.object([&] {
        number("busy_s", played->playback.ranks[index].busy);
        number("peak_bytes", rank.memory.peakBytes);
        number("parameter_bytes", rank.memory.parameterBytes);
        number("state_bytes", rank.memory.stateBytes);
        number("bytes_sent", rank.step.bytesSent);
        number("matmul_flops", rank.step.matmulFlops);
      });
    }
  });
}

void report::printPipeline(const Report &report, raw_ostream &os) {
  const PlayedPipeline *played = getPlayed(report);
  if (!played)
    return;
  const pipeline::Schedule &schedule = *played->schedule;
  os << llvm::formatv(
      "  pipeline      {0}, {1} micro-batch{2}; bubble {3:p1}\n",
      getScheduleName(report), schedule.getNumMicrobatches(),
      schedule.getNumMicrobatches() == 1 ? "" : "es", played->playback.bubble);
  constexpr const char *row = "{0,9} {1,5} {2,9} {3,9} {4,9} {5,11}  {6}\n";
  os << "\n"
     << llvm::formatv(row, "stage", "rank", "forward", "backward", "saves",
                      "rank's peak", "from");
  for (auto [stage, cost] : llvm::enumerate(played->stages)) {
    int32_t rank = schedule.getRankOf(static_cast<int32_t>(stage));
    os << llvm::formatv(
        row, stage, rank, formatAmount(cost.forward, "s"),
        formatAmount(cost.inputGradient + cost.weightGradient, "s"),
        formatAmount(cost.savedBytes, "B"),
        formatAmount(played->ranks[rank].memory.peakBytes, "B"),
        describeStart(played->forwardPasses[stage]));
  }
}

json::Array report::describeRankTimelines(const Report &report) {
  json::Array rows;
  const PlayedPipeline *played = getPlayed(report);
  if (!played)
    return rows;
  for (const pipeline::RankTimeline &rank : played->playback.ranks) {
    json::Array actions;
    for (const auto &[action, start, end] : rank.actions)
      actions.push_back(
          json::Array{action.str(), toNumber(start), toNumber(end)});
    rows.push_back(json::Object{{"actions", std::move(actions)}});
  }
  return rows;
}
