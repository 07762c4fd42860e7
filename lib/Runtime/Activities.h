//===- Activities.h - What each device was doing ----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RUNTIME_ACTIVITIES_H
#define MESHWRIGHT_LIB_RUNTIME_ACTIVITIES_H

#include "meshwright/Sharding/Result.h"

#include <cstdint>
#include <set>
#include <string>
#include <vector>

namespace meshwright::runtime {

/// Explains a failure: one line for each thing that devices are doing, however
/// many do it.
class Activities {
public:
  /// `noun` is what the lines call a device.
  explicit Activities(std::string noun) : noun(std::move(noun)) {}

  /// Returns the set of devices that the line says it waits for.
  std::set<int64_t> &add(int64_t device, const std::string &activity);

  /// Each line follows a line break.
  std::string format() const;

private:
  struct Line {
    std::string activity;
    std::set<int64_t> devices, awaited;
  };

  std::string noun;
  std::vector<Line> lines;
};

/// An error that is printed with `site` in place of the tool's name.
Error errorAt(const std::string &site, const std::string &message);

/// Writes "TOOL: error: MESSAGE" to standard error.
void printError(const std::string &message);
void printWarning(const std::string &message);

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_RUNTIME_ACTIVITIES_H
