//===- Table.cpp - The report for a terminal ------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Report/Report.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::report;

/// Three digits and a decimal prefix, as in `1.54 kB` or `6.60 us`.
static std::string formatAmount(double amount, StringRef unit) {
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

static void printTotals(const Report &report, raw_ostream &os) {
  const StepCost &step = report.step;
  MeshOp mesh = report.mesh;
  os << "@" << FunctionOpInterface(report.function).getName() << " on "
     << mesh.getMesh().getNumDevices() << " devices (" << report.machineName
     << "), per device and step\n";
  os << llvm::formatv("  sent          {0} in {1:f0} launches\n",
                      formatAmount(step.bytesSent, "B"), step.launches);
  os << "  matmuls       " << formatAmount(step.matmulFlops, "flop") << "\n";
  os << llvm::formatv("  peak memory   {0}, of which arguments {1}, at {2}\n",
                      formatAmount(report.memory.peakBytes, "B"),
                      formatAmount(report.memory.argumentBytes, "B"),
                      describePlace(report.memory.peakOp->getLoc()));
  os << llvm::formatv(
      "  time          {0} without overlap: {1} computing, {2} sending\n",
      formatAmount(step.getSeconds(), "s"),
      formatAmount(step.computeSeconds, "s"),
      formatAmount(step.commSeconds, "s"));
  for (const Assumption &assumption : step.assumptions)
    os << "  assumed at " << describePlace(assumption.op->getLoc()) << ": "
       << assumption.text << "\n";
}

void report::printTable(const Report &report, raw_ostream &os) {
  printTotals(report, os);
  if (report.getCollectives().empty())
    return;
  MeshOp mesh = report.mesh;
  constexpr const char *row = "{0,9} {1,9} {2,6}  {3,-15} {4,-16} {5}\n";
  os << "\n"
     << llvm::formatv(row, "sent", "time", "count", "kind", "axes", "source");
  for (const Activity &activity : report.getCollectives()) {
    const Traffic &traffic = *activity.traffic;
    os << llvm::formatv(row,
                        formatAmount(activity.count * traffic.bytesSent, "B"),
                        formatAmount(activity.count * activity.seconds, "s"),
                        llvm::formatv("{0:f0}", activity.count).str(),
                        activity.op->getName().stripDialect(),
                        mesh.getMesh().toString(traffic.axes),
                        describePlace(activity.op->getLoc()));
    if (TransitionAttr moves =
            cast<CollectiveOpInterface>(activity.op).getTransitionAttr()) {
      os.indent(28) << "[";
      llvm::interleaveComma(moves.getShape(), os);
      os << "] " << mesh.resolve(moves.getSource()).toString(mesh.getMesh())
         << " -> " << mesh.resolve(moves.getTarget()).toString(mesh.getMesh())
         << "\n";
    }
  }
}
