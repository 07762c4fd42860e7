//===- Reports.cpp - What is said about a run -----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launcher/Reports.h"

#include <cmath>
#include <iomanip>
#include <nlohmann/json.hpp>
#include <sstream>

using namespace meshwright;
using namespace meshwright::runtime;

/// Appends the part of `tensor` that has `shape` and starts at element `next`.
static void appendElements(const HostTensor &tensor, ShapeSpan shape,
                           size_t &next, std::string &text) {
  if (shape.empty()) {
    text += tensor.formatElement(next++);
    return;
  }
  text += '[';
  for (int64_t i = 0; i < shape.front(); ++i) {
    text += i == 0 ? "" : ", ";
    appendElements(tensor, shape.subspan(1), next, text);
  }
  text += ']';
}

std::string execution::formatTensor(const HostTensor &tensor) {
  std::string text = tensor.formatType() + " = ";
  if (tensor.getNumElements() == 0)
    return text + "[]";
  size_t next = 0;
  appendElements(tensor, tensor.getShape(), next, text);
  return text;
}

std::string execution::formatTraffic(const RunStatistics &statistics) {
  nlohmann::json traffic = {{"bytes_sent", statistics.bytesSent},
                            {"calls", statistics.calls},
                            {"peak_bytes", statistics.peakBytes}};
  if (statistics.bytesSent == std::floor(statistics.bytesSent))
    traffic["bytes_sent"] = static_cast<uint64_t>(statistics.bytesSent);
  return traffic.dump(2) + "\n";
}

std::string execution::formatTimes(std::vector<double> seconds) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(3) << "time: ";
  // The first step also makes the communicators and warms the caches.
  double first = seconds.front();
  seconds.erase(seconds.begin());
  std::ranges::sort(seconds);
  if (!seconds.empty())
    text << seconds[seconds.size() / 2] * 1e3 << " ms a step (median of "
         << seconds.size() << ", fastest " << seconds.front() * 1e3
         << " ms), after ";
  text << first * 1e3 << " ms for the first";
  return text.str();
}

std::string execution::formatSpans(int64_t device,
                                   std::span<const Span> spans) {
  std::string text;
  auto add = [&](nlohmann::json event) {
    event["pid"] = device;
    text += text.empty() ? "" : ",\n";
    text +=
        event.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  };
  add({{"ph", "M"},
       {"name", "process_name"},
       {"args", {{"name", "device " + std::to_string(device)}}}});
  static constexpr std::array tracks = {"steps", "compute", "communication"};
  // A viewer takes a thread's id to be unique among all processes.
  auto getThread = [&](size_t track) {
    return device * tracks.size() + track + 1;
  };
  for (size_t track = 0; track < tracks.size(); ++track)
    add({{"ph", "M"},
         {"name", "thread_name"},
         {"tid", getThread(track)},
         {"args", {{"name", tracks[track]}}}});
  for (const Span &span : spans) {
    auto track = static_cast<size_t>(span.track);
    nlohmann::json event = {{"ph", "X"},
                            {"name", span.name},
                            {"cat", tracks[track]},
                            {"tid", getThread(track)},
                            {"ts", span.begin},
                            {"dur", span.end - span.begin}};
    if (!span.detail.empty())
      event["args"]["call"] = span.detail;
    add(std::move(event));
  }
  return text;
}

std::string execution::formatTimeline(std::span<const std::string> devices) {
  std::string events;
  for (const std::string &device : devices)
    events += (events.empty() ? "" : ",\n") + device;
  return "{\"traceEvents\": [\n" + events + "\n]}\n";
}

void execution::printLine(const std::string &text) {
  std::string line = text + "\n";
  std::fwrite(line.data(), 1, line.size(), stdout);
  std::fflush(stdout);
}
