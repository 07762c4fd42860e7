//===- Table.cpp - The report for a terminal ------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/StepSettings.h"
#include "Report/Pipeline.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::report;

std::string report::formatAmount(double amount, StringRef unit) {
  static constexpr std::array prefixes = {"n", "u", "m", "",  "k",
                                          "M", "G", "T", "P", "E"};
  constexpr size_t none = 3;
  size_t prefix = none;
  for (; amount > 0 && amount < 1 && prefix > 0; --prefix)
    amount *= 1000;
  for (; amount >= 999.5 && prefix + 1 < prefixes.size(); ++prefix)
    amount /= 1000;
  std::string text;
  llvm::raw_string_ostream(text)
      << llvm::format("%.3g ", amount) << prefixes[prefix] << unit;
  return text;
}

static std::string formatIfAny(const char *format, double amount,
                               StringRef unit) {
  return amount > 0 ? llvm::formatv(format, formatAmount(amount, unit)).str()
                    : "";
}

static std::string formatShape(ArrayRef<int64_t> shape) {
  auto format = [](int64_t extent) {
    return ShapedType::isDynamic(extent) ? "?" : std::to_string(extent);
  };
  return llvm::join(llvm::map_range(shape, format), ", ");
}

static void printTotals(const Report &report, raw_ostream &os) {
  const StepCost &step = report.step;
  os << "@" << report.functionName << " on " << report.mesh.getNumDevices()
     << " devices (" << report.machineName << "), per device and step\n";
  os << llvm::formatv("  sent          {0} in {1:f0} {2}\n",
                      formatAmount(step.bytesSent, "B"), step.launches,
                      step.launches == 1 ? "launch" : "launches");
  os << "  matmuls       " << formatAmount(step.matmulFlops, "flop") << "\n";
  os << llvm::formatv(
      "  peak memory   {0}, of which arguments {1}{2}, at {3}\n",
      formatAmount(report.memory.peakBytes, "B"),
      formatAmount(report.memory.argumentBytes, "B"),
      formatIfAny(" and state {0}", report.memory.stateBytes, "B"),
      describePlace(report.memory.peakOp->getLoc()));
  SmallVector<std::string> kinds;
  for (auto [name, bytes] :
       llvm::zip_equal(memoryKindNames, report.memory.atPeak.bytes))
    if (bytes > 0)
      kinds.push_back(formatAmount(bytes, "B") + " " + name.str());
  if (kinds.size() > 1)
    os << "                " << llvm::join(kinds, ", ") << "\n";
  os << llvm::formatv(
      "  time          {0} without overlap: {1} computing, {2} sending{3}{4}\n",
      formatAmount(step.getSeconds(), "s"),
      formatAmount(step.computeSeconds, "s"),
      formatAmount(step.commSeconds, "s"),
      formatIfAny(", {0} updating", step.updateSeconds, "s"),
      formatIfAny(", {0} waiting", step.idleSeconds, "s"));
  const Simulation &played = report.simulation;
  os << llvm::formatv(
      "  simulated     {0}, of which {1} exposed communication; MFU "
      "{2:p1}{3}\n",
      formatAmount(played.seconds, "s"),
      formatAmount(played.exposedSeconds, "s"), report.mfu,
      report.tokens > 0 && played.seconds > 0
          ? llvm::formatv(", {0:n0} tokens/s",
                          static_cast<int64_t>(report.tokens / played.seconds))
                .str()
          : "");
  StepSettings settings = StepSettings::get(report.function);
  if (settings.numFull + settings.numSelective > 0)
    os << llvm::formatv(
        "  recomputed    {0} of {1} segments in full, and {2} selectively\n",
        settings.numFull, settings.numSegments, settings.numSelective);
  if (settings.numRegathered > 0)
    os << llvm::formatv("  regathered    {0} {1}\n", settings.numRegathered,
                        settings.numRegathered == 1 ? "weight" : "weights");
  if (const std::optional<SearchSummary> &search = report.search)
    os << llvm::formatv(
        "  search        estimated {0}; no plan{1} is over {2:p2} faster\n",
        formatAmount(search->estimateSeconds, "s"),
        search->tiesLayers ? " that shards repeated layers alike" : "",
        search->getGap());
  for (const Assumption &assumption : step.assumptions)
    os << "  assumed at " << describePlace(assumption.op->getLoc()) << ": "
       << assumption.text << "\n";
}

/// Prints the first of `rows`, with the totals of all.
static void printRows(ArrayRef<const Collective *> rows, const Mesh &mesh,
                      raw_ostream &os) {
  double count = 0, bytes = 0, seconds = 0;
  for (const Collective *row : rows) {
    count += row->count;
    bytes += row->bytes;
    seconds += row->seconds;
  }
  const Collective &first = *rows.front();
  os << llvm::formatv("{0,9} {1,9} {2,6:f0}  {3} over {4} at {5}\n",
                      formatAmount(bytes, "B"), formatAmount(seconds, "s"),
                      count, first.kind, mesh.toString(first.axes),
                      first.place);
  constexpr unsigned indent = 28;
  if (const std::optional<Move> &move = first.move)
    os.indent(indent) << llvm::formatv(
        "[{0}] from {1} to {2}\n", formatShape(move->shape),
        move->source.toString(mesh), move->target.toString(mesh));
  for (const std::string &cause : first.causes)
    os.indent(indent) << cause << "\n";
  if (rows.size() > 1)
    os.indent(indent) << "and " << rows.size() - 1
                      << " more like it, the last at " << rows.back()->place
                      << "\n";
}

static void printCollectives(const Report &report, raw_ostream &os) {
  constexpr size_t maxUngrouped = 50;
  bool isGrouped = report.collectives.size() > maxUngrouped;
  llvm::MapVector<size_t, SmallVector<const Collective *, 1>> groups;
  for (auto [index, collective] : llvm::enumerate(report.collectives))
    groups[isGrouped ? collective.group : index].push_back(&collective);

  os << "\n     sent      time  count  collective\n";
  for (ArrayRef<const Collective *> rows : groups.values())
    printRows(rows, report.mesh, os);
}

/// Parameters that differ only in the numbers within their names share a row.
static void printParameters(const Report &report, raw_ostream &os) {
  using Key = std::tuple<std::string, const void *, Layout>;
  llvm::MapVector<Key, SmallVector<const Parameter *, 1>,
                  std::map<Key, unsigned>>
      groups;
  constexpr size_t maxUngrouped = 30;
  for (const Parameter &parameter : report.parameters) {
    std::string name = parameter.name;
    if (report.parameters.size() > maxUngrouped)
      llvm::erase_if(name, llvm::isDigit);
    groups[{name, parameter.whole.type.getAsOpaquePointer(),
            parameter.whole.layout}]
        .push_back(&parameter);
  }

  os << "\n   stored  count  parameter\n";
  for (ArrayRef<const Parameter *> rows : groups.values()) {
    const Parameter &first = *rows.front();
    os << llvm::formatv(
        "{0,9} {1,6}  {2}: {3} as {4}\n",
        formatAmount(first.bytes * static_cast<double>(rows.size()), "B"),
        rows.size(), first.name, first.whole.type,
        first.whole.layout.toString(report.mesh));
  }
}

void report::printTable(const Report &report, raw_ostream &os) {
  std::string text;
  llvm::raw_string_ostream buffer(text);
  printTotals(report, buffer);
  printPipeline(report, buffer);
  if (report.search && !report.parameters.empty())
    printParameters(report, buffer);
  if (!report.collectives.empty())
    printCollectives(report, buffer);
  // A name in the IR must not send commands to the terminal.
  for (char c : text)
    os << (llvm::isASCII(c) && !llvm::isPrint(c) && c != '\n' ? '?' : c);
}
