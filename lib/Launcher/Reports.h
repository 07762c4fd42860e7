//===- Reports.h - What is said about a run ---------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_LAUNCHER_REPORTS_H
#define MESHWRIGHT_LIB_LAUNCHER_REPORTS_H

#include "Launcher/Program.h"
#include "Runtime/Device.h"

namespace meshwright::execution {

/// For example `tensor<2x2xf32> = [[1, 2], [3, 4.5]]`.
std::string formatTensor(const runtime::HostTensor &tensor);

/// A JSON object with `bytes_sent`, `calls` and `peak_bytes`.
std::string formatTraffic(const runtime::RunStatistics &statistics);

/// One line on the seconds that the steps took.
std::string formatTimes(std::vector<double> seconds);

/// One device's events in Chrome's trace format, and the file that holds all.
std::string formatSpans(int64_t device, std::span<const runtime::Span> spans);
std::string formatTimeline(std::span<const std::string> devices);

/// Writes a line to standard output at once.
void printLine(const std::string &text);

} // namespace meshwright::execution

#endif // MESHWRIGHT_LIB_LAUNCHER_REPORTS_H
