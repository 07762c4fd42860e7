//===- Machine.h - The hardware that costs refer to -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_SHARDING_MACHINE_H
#define MESHWRIGHT_SHARDING_MACHINE_H

#include "meshwright/Sharding/Result.h"

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace meshwright {

/// One level of the network, such as the links inside a node.
struct Link {
  std::string name;
  /// Runs of this many consecutive devices are joined by it; 0 for all.
  int64_t devices = 0;
  /// Bytes per second for each device, in one direction.
  double bandwidth = 0;
  /// Seconds for a collective, and for each step of its ring.
  double latency = 0;
  double hopLatency = 0;
};

struct Machine {
  /// Floating-point operations per second, and bytes, for each device.
  double flops = 0;
  double memory = 0;
  /// Innermost first. The last one joins all devices.
  std::vector<Link> links;

  static constexpr std::string_view defaultPreset = "h100";

  /// Reads the JSON format of the files in `machines/`.
  static Result<Machine> parse(std::string_view json);

  /// Loads a preset by name, or else a file.
  static Result<Machine> load(const std::string &nameOrPath);
};

} // namespace meshwright

#endif // MESHWRIGHT_SHARDING_MACHINE_H
