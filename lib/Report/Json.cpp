//===- Json.cpp - The report as JSON --------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Report/Json.h"
#include "Dialect/StepSettings.h"
#include "Report/Pipeline.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::report;

/// Raised when a key changes its meaning or goes away, not when one is added.
static constexpr int formatVersion = 1;

llvm::json::Value report::toNumber(double value) {
  if (value == std::floor(value) && value < 0x1p63)
    return static_cast<int64_t>(value);
  return std::isfinite(value) ? value : std::numeric_limits<double>::max();
}

namespace {

class JsonWriter {
public:
  JsonWriter(const Report &report, llvm::json::OStream &json)
      : report(report), json(json) {}

  void write();

private:
  void writeTotals();
  void writeCollective(const Collective &collective);
  void writeValue(const ShardedValue &value);
  void writeAnnotation(OriginAttr origin);

  void text(StringRef key, StringRef value) {
    json.attribute(key, toUTF8(value));
  }
  void number(StringRef key, double value) {
    json.attribute(key, toNumber(value));
  }
  void ir(StringRef key, const auto &typeOrAttribute) {
    std::string printed;
    llvm::raw_string_ostream(printed) << typeOrAttribute;
    text(key, printed);
  }
  /// An array with an object for each of `items`.
  void objects(StringRef key, const auto &items, auto writeMembers) {
    json.attributeArray(key, [&] {
      for (const auto &item : items)
        json.object([&] { writeMembers(item); });
    });
  }

  const Report &report;
  llvm::json::OStream &json;
  /// Numbered as values first refer to them.
  llvm::MapVector<OriginAttr, size_t> annotations;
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
  number("update_s", report.step.updateSeconds);
  number("simulated_step_s", report.simulation.seconds);
  number("exposed_communication_s", report.simulation.exposedSeconds);
  number("mfu", report.mfu);
  if (report.tokens > 0 && report.simulation.seconds > 0)
    number("tokens_per_s", report.tokens / report.simulation.seconds);
  json.attributeObject("peak_bytes_by_kind", [&] {
    for (auto [name, bytes] :
         llvm::zip_equal(memoryKindNames, report.memory.atPeak.bytes))
      number(name, bytes);
  });
  number("argument_bytes", report.memory.argumentBytes);
  number("state_bytes", report.memory.stateBytes);
  StepSettings settings = StepSettings::get(report.function);
  json.attribute("segments", settings.numSegments);
  json.attribute("selective_segments", settings.numSelective);
  json.attribute("full_segments", settings.numFull);
  json.attribute("regathered_weights", settings.numRegathered);
  text("peak_location", describePlace(report.memory.peakOp->getLoc()));
  if (const std::optional<SearchSummary> &search = report.search) {
    number("search_estimate_s", search->estimateSeconds);
    number("search_bound_s", search->boundSeconds);
    number("search_gap", search->getGap());
    json.attribute("search_ties_layers", search->tiesLayers);
  }
}

void JsonWriter::writeCollective(const Collective &collective) {
  text("kind", collective.kind);
  text("axes", report.mesh.toString(collective.axes));
  json.attribute("devices", getGroupSize(collective.axes));
  number("count", collective.count);
  number("buffer_bytes", collective.bufferBytes);
  number("bytes", collective.bytes);
  number("estimated_s", collective.seconds);
  text("location", collective.place);
  json.attribute("causes",
                 llvm::json::Array(llvm::map_range(collective.causes, toUTF8)));
  if (const std::optional<Move> &move = collective.move) {
    json.attributeArray("shape", [&] {
      for (int64_t extent : move->shape)
        json.value(ShapedType::isDynamic(extent) ? llvm::json::Value(nullptr)
                                                 : extent);
    });
    text("from", move->source.toString(report.mesh));
    text("to", move->target.toString(report.mesh));
  }
  json.attribute("group", collective.group);
}

void JsonWriter::writeValue(const ShardedValue &value) {
  RankedTensorType type = value.decision.getTensorType();
  text("name", value.decision.getName());
  text("location", value.place);
  ir("type", type);
  text("sharding", value.layout.toString(report.mesh));
  json.attributeArray("origins", [&] {
    for (auto origin : value.decision.getOrigins().getAsRange<OriginAttr>())
      json.value(
          annotations.insert({origin, annotations.size()}).first->second);
  });
}

void JsonWriter::writeAnnotation(OriginAttr origin) {
  text("axis", origin.getAxis());
  text("name", origin.getName());
  text("location", describePlace(origin.getLocation()));
  ir("sharding", origin.getSharding());
}

void JsonWriter::write() {
  json.object([&] {
    json.attribute("version", formatVersion);
    text("function", report.functionName);
    text("machine", report.machineName);
    number("machine_memory_bytes", report.machine.memory);
    number("machine_memory_bytes_per_s", report.machine.memoryBandwidth);
    objects("machine_links", report.machine.links, [&](const auto &link) {
      json.attribute("devices", link.devices);
      number("bytes_per_s", link.bandwidth);
      number("send_bytes_per_s", link.sendBandwidth);
    });
    writeTotals();
    writePipeline(report, json);
    objects("mesh", report.mesh.getAxes(), [&](const auto &axis) {
      text("name", axis.name);
      json.attribute("size", axis.size);
    });
    objects("assumptions", report.step.assumptions, [&](const auto &entry) {
      text("location", describePlace(entry.op->getLoc()));
      text("text", entry.text);
    });
    objects("parameters", report.parameters, [&](const Parameter &parameter) {
      text("name", parameter.name);
      ir("type", parameter.whole.type);
      text("sharding", parameter.whole.layout.toString(report.mesh));
      number("bytes", parameter.bytes);
      if (!parameter.ranks.empty())
        json.attribute("ranks", llvm::json::Array(parameter.ranks));
    });
    objects("collectives", report.collectives,
            [&](const auto &entry) { writeCollective(entry); });
    objects("values", report.values,
            [&](const auto &value) { writeValue(value); });
    objects("origins", annotations.keys(),
            [&](OriginAttr origin) { writeAnnotation(origin); });
  });
}

void report::writeJson(const Report &report, llvm::json::OStream &json) {
  JsonWriter(report, json).write();
}

void report::printJson(const Report &report, raw_ostream &os) {
  llvm::json::OStream json(os, /*IndentSize=*/1);
  writeJson(report, json);
  os << "\n";
}
