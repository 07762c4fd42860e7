//===- Json.cpp - The report as JSON --------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "llvm/Support/JSON.h"
#include "Report/Report.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::report;

/// Raised when a key changes its meaning or goes away, not when one is added.
static constexpr int formatVersion = 1;

namespace {

class JsonWriter {
public:
  JsonWriter(const Report &report, raw_ostream &os)
      : report(report), mesh(report.mesh), json(os, /*IndentSize=*/1) {}

  void write();

private:
  void writeTotals();
  void writeCollective(const Activity &activity);

  /// Names in the IR are bytes, and JSON takes only UTF-8.
  void text(StringRef key, StringRef value) {
    json.attribute(key, llvm::json::fixUTF8(value));
  }
  void layout(StringRef key, ShardingAttr sharding) {
    text(key, mesh.resolve(sharding).toString(mesh.getMesh()));
  }
  /// Writes whole numbers without an exponent, so that readers get integers.
  void number(StringRef key, double value) {
    if (value == std::floor(value) && value < 0x1p63)
      json.attribute(key, static_cast<int64_t>(value));
    else
      json.attribute(key, std::min(value, std::numeric_limits<double>::max()));
  }

  const Report &report;
  MeshOp mesh;
  llvm::json::OStream json;
};

} // namespace

void JsonWriter::writeTotals() {
  number("bytes_sent", report.step.bytesSent);
  number("matmul_flops", report.step.matmulFlops);
  number("peak_bytes", report.memory.peakBytes);
  number("estimated_step_s", report.step.getSeconds());
  number("launches", report.step.launches);
  number("compute_s", report.step.computeSeconds);
  number("communication_s", report.step.commSeconds);
  number("argument_bytes", report.memory.argumentBytes);
  text("peak_location", describePlace(report.memory.peakOp->getLoc()));
}

void JsonWriter::writeCollective(const Activity &activity) {
  auto op = cast<CollectiveOpInterface>(activity.op);
  const Traffic &traffic = *activity.traffic;
  text("kind", op->getName().stripDialect());
  text("axes", mesh.getMesh().toString(traffic.axes));
  number("group_size", static_cast<double>(getGroupSize(traffic.axes)));
  number("count", activity.count);
  number("buffer_bytes", traffic.bufferBytes);
  number("bytes", activity.count * traffic.bytesSent);
  number("estimated_s", activity.count * activity.seconds);
  text("location", describePlace(op.getLoc()));
  if (TransitionAttr moves = op.getTransitionAttr()) {
    json.attribute("shape", llvm::json::Array(moves.getShape()));
    layout("from", moves.getSource());
    layout("to", moves.getTarget());
  }
}

void JsonWriter::write() {
  json.object([&] {
    json.attribute("version", formatVersion);
    text("function", FunctionOpInterface(report.function).getName());
    text("machine", report.machineName);
    writeTotals();
    json.attributeArray("assumptions", [&] {
      for (const Assumption &assumption : report.step.assumptions)
        json.object([&] {
          text("location", describePlace(assumption.op->getLoc()));
          text("text", assumption.text);
        });
    });
    json.attributeArray("collectives", [&] {
      for (const Activity &activity : report.getCollectives())
        json.object([&] { writeCollective(activity); });
    });
  });
}

void report::printJson(const Report &report, raw_ostream &os) {
  JsonWriter(report, os).write();
  os << "\n";
}
