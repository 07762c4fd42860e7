//===- Page.cpp - The report as one HTML page -----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The page is the files in Page/ with the report's JSON inside, and beside that
// what the drawings need. Only the scripts turn data into elements, as text.
//
//===----------------------------------------------------------------------===//

#include "Report/Json.h"
#include "Report/Pipeline.h"
#include "meshwright/Dialect/OpaqueOps.h"

#include <set>

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::report;
namespace json = llvm::json;

#include "PageFiles.inc"

static json::Value toJson(AxisSpan axes) {
  return json::Array(
      llvm::map_range(axes, [](const AxisRef &ref) -> json::Value {
        return json::Object{
            {"axis", ref.axis}, {"preSize", ref.preSize}, {"size", ref.size}};
      }));
}

/// The structure of each layout and group, under the text that the report has.
static json::Object describeNotation(const Report &report) {
  std::set<Layout> layouts;
  json::Object notation;
  for (const ShardedValue &value : report.values)
    layouts.insert(value.layout);
  for (const Collective &collective : report.collectives) {
    notation[toUTF8(report.mesh.toString(collective.axes))] =
        toJson(collective.axes);
    if (collective.move)
      layouts.insert({collective.move->source, collective.move->target});
  }
  for (const Layout &layout : layouts)
    notation[toUTF8(layout.toString(report.mesh))] = json::Object{
        {"dims", json::Array(llvm::map_range(layout.dims, toJson))},
        {"unreduced", toJson(layout.unreduced)}};
  return notation;
}

static json::Array describeTimeline(const Report &report) {
  DenseMap<Operation *, int64_t> collectives;
  for (const Activity &activity : report.step.activities)
    if (activity.traffic)
      collectives.try_emplace(activity.op, collectives.size());

  json::Array spans;
  for (const auto &[event, flops, liveBytes] : layOutTimeline(report)) {
    json::Object entry{{"start", toNumber(event.start)},
                       {"end", toNumber(event.end)},
                       {"liveBytes", toNumber(liveBytes)}};
    if (event.op)
      entry["location"] = toUTF8(describePlace(event.op->getLoc()));
    if (event.kind == Event::Collective) {
      entry["collective"] = collectives.at(event.op);
    } else if (flops > 0) {
      entry["name"] = toUTF8(getDisplayName(event.op));
      entry["flops"] = toNumber(flops);
    } else {
      entry["name"] = event.kind == Event::Update    ? "the optimizer's update"
                      : event.kind == Event::Repeats ? "the loop's other trips"
                                                     : "other kernels";
    }
    spans.push_back(std::move(entry));
  }
  return spans;
}

static void printData(const Report &report, raw_ostream &os) {
  std::string data;
  llvm::raw_string_ostream buffer(data);
  json::OStream stream(buffer);
  stream.object([&] {
    stream.attributeBegin("report");
    writeJson(report, stream);
    stream.attributeEnd();
    stream.attribute("notation", describeNotation(report));
    stream.attribute("timeline", describeTimeline(report));
    stream.attribute("rankTimelines", describeRankTimelines(report));
    stream.attribute("deviceIds", json::Array(report.mesh.getDeviceIds()));
    stream.attribute("deviceMemory", toNumber(report.machine.memory));
  });
  // Without a `<`, nothing in the data can end the element that holds it.
  for (char c : data) {
    if (c == '<')
      os << "\\u003c";
    else
      os << c;
  }
}

void report::printPage(const Report &report, raw_ostream &os) {
  auto [head, rest] = StringRef(pageHtml).split("/* style */");
  auto [body, scripts] = rest.split("/* data */");
  auto [between, tail] = scripts.split("/* script */");
  os << head << pageStyle << body;
  printData(report, os);
  os << between << pageScript << tail;
}
