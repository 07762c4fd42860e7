//===- Reports.cpp - What is said about a run -----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Execution/Reports.h"
#include "meshwright/Runtime/Compare.h"

#include <cmath>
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

execution::Verdict execution::judge(const HostTensor &actual,
                                    const HostTensor &expected,
                                    Tolerance tolerance) {
  Result<Comparison> comparison =
      compareTensors(actual, expected, tolerance.relative);
  if (!comparison)
    return {false, "MISMATCH, " + comparison.getError().message};
  bool matches =
      comparison->matches || (isFloat(actual.getElementType()) &&
                              comparison->difference <= tolerance.absolute);
  std::ostringstream text;
  text.precision(3);
  text << (matches ? "ok" : "MISMATCH") << ", largest difference "
       << comparison->difference << " (" << comparison->relativeDifference
       << " relative)";
  if (!matches)
    text << ": " << comparison->description;
  return {matches, text.str()};
}
