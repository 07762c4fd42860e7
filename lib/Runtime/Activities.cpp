//===- Activities.cpp - What each device was doing ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Activities.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>

using namespace meshwright;
using namespace meshwright::runtime;

/// For example "device 3" or "ranks 0-2, 5".
static std::string formatIds(const std::string &noun,
                             const std::set<int64_t> &ids) {
  std::string text;
  for (auto it = ids.begin(); it != ids.end();) {
    int64_t first = *it, last = first;
    while (++it != ids.end() && *it == last + 1)
      ++last;
    text += (text.empty() ? "" : ", ") + std::to_string(first);
    if (last != first)
      text += "-" + std::to_string(last);
  }
  return noun + (ids.size() == 1 ? " " : "s ") + text;
}

std::set<int64_t> &Activities::add(int64_t device,
                                   const std::string &activity) {
  auto line = std::ranges::find(lines, activity, &Line::activity);
  if (line == lines.end())
    line = lines.insert(line, {activity, {}, {}});
  line->devices.insert(device);
  return line->awaited;
}

std::string Activities::format() const {
  std::string text;
  for (const Line &line : lines) {
    text += "\n  " + formatIds(noun, line.devices) + ": " + line.activity;
    if (!line.awaited.empty())
      text += ", waiting for " + formatIds(noun, line.awaited);
  }
  return text;
}

static const std::string errorMark = ": error: ";

Error runtime::errorAt(const std::string &site, const std::string &message) {
  return {site + errorMark + message};
}

void runtime::printWarning(const std::string &message) {
  std::fprintf(stderr, "%s: warning: %s\n", program_invocation_short_name,
               message.c_str());
}

void runtime::printError(const std::string &message) {
  std::string text = message + "\n";
  if (text.find(errorMark) > text.find('\n'))
    text.insert(0, program_invocation_short_name + errorMark);
  // One write, so that the lines of several processes do not mix.
  std::fwrite(text.data(), 1, text.size(), stderr);
}
