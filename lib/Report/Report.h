//===- Report.h - What the report says, and its formats ---------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_REPORT_REPORT_H
#define MESHWRIGHT_LIB_REPORT_REPORT_H

#include "Analysis/Explanations.h"
#include "Analysis/PeakMemory.h"
#include "Analysis/StepCost.h"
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
};

struct Report {
  Report(FunctionOpInterface function, std::string machineName,
         meshwright::Machine machine);

  FunctionOpInterface function;
  StringRef functionName;
  Mesh mesh;
  std::string machineName;
  meshwright::Machine machine;
  StepCost step;
  MemoryUse memory;
  /// One for each activity of `step` that has traffic.
  std::vector<Collective> collectives;
  std::vector<ShardedValue> values;
  std::vector<Parameter> parameters;
  /// If a search chose the shardings.
  std::optional<SearchSummary> search;
};

void printTable(const Report &report, raw_ostream &os);
void printJson(const Report &report, raw_ostream &os);
void printPage(const Report &report, raw_ostream &os);

struct Span {
  const Activity *activity;
  /// All the runs of an activity in a loop make one span.
  double start, end;
  /// The most that is live from the previous span to the end of this one.
  double liveBytes;
};

/// One span for each activity of the report's step, in the same order.
std::vector<Span> layOutTimeline(const Report &report);

} // namespace mlir::mw::report

#endif // MESHWRIGHT_LIB_REPORT_REPORT_H
