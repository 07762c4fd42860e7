//===- Report.h - What the report says, and its formats ---------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_REPORT_REPORT_H
#define MESHWRIGHT_LIB_REPORT_REPORT_H

#include "Analysis/Explanations.h"
#include "Analysis/Pipelines.h"
#include "Dialect/SearchSummary.h"
#include "meshwright/Dialect/Annotations.h"

namespace mlir::mw::report {

/// A change to the layout of a whole tensor.
struct Move {
  ArrayRef<int64_t> shape;
  Layout source, target;
};

struct Collective {
  StringRef kind;
  AxisList axes;
  double bufferBytes;
  /// How often it runs in a step, and the totals of those runs.
  double count, bytes, seconds;
  std::string place;
  SmallVector<std::string, 1> causes;
  std::optional<Move> move = std::nullopt;
  /// Repeats, such as one collective in every layer, share this number.
  size_t group = 0;
};

/// A tensor of the global program.
struct ShardedValue {
  DecisionAttr decision;
  Layout layout;
  std::string place;
};

struct Parameter {
  std::string name;
  GlobalValue whole;
  /// What one device stores of it.
  double bytes;
  /// In a pipeline, who stores it.
  ArrayRef<int64_t> ranks;
};

struct Report {
  Report(FunctionOpInterface function, std::string machineName,
         meshwright::Machine machine);

  FunctionOpInterface function;
  StringRef functionName;
  Mesh mesh;
  std::string machineName;
  meshwright::Machine machine;
  /// If there is one, `step` is that of the rank which works longest, and
  /// `memory` that of the rank which holds most.
  std::optional<PlayedPipeline> pipeline;
  StepCost step;
  Simulation simulation;
  MemoryUse memory;
  /// The share of the devices' peak that goes into the model's own products.
  double mfu = 0;
  /// In a step of all devices, if the data has token ids.
  double tokens = 0;
  /// One for each activity of `step` that has traffic.
  std::vector<Collective> collectives;
  std::vector<ShardedValue> values;
  std::vector<Parameter> parameters;
  /// If a search chose the shardings.
  std::optional<SearchSummary> search;
};

/// Three digits and a decimal prefix, as in `1.54 kB` or `6.60 us`.
std::string formatAmount(double amount, StringRef unit);

void printTable(const Report &report, raw_ostream &os);
void printJson(const Report &report, raw_ostream &os);
void printPage(const Report &report, raw_ostream &os);

/// Says what each tensor of `function` holds.
std::function<MemoryKind(Value)> classifyTensors(FunctionOpInterface function);

/// Their names in the report, in the order of `MemoryKind`.
constexpr std::array<StringLiteral, 5> memoryKindNames = {
    "weights", "gradients", "optimizer", "activations", "buffers"};

/// An event, or a run of kernels that multiply nothing.
struct Span {
  Event event;
  double flops = 0;
  /// The most that is live meanwhile.
  double liveBytes = 0;
};

std::vector<Span> layOutTimeline(const Report &report);

} // namespace mlir::mw::report

#endif // MESHWRIGHT_LIB_REPORT_REPORT_H
