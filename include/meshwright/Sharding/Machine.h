//===- Machine.h - The hardware that costs refer to -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_SHARDING_MACHINE_H
#define MESHWRIGHT_SHARDING_MACHINE_H

#include "meshwright/Sharding/Result.h"

#include <array>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

namespace meshwright {

/// For a rate that is no limit, or a wait that never ends.
constexpr double unbounded = std::numeric_limits<double>::infinity();

/// One level of the network, such as the links inside a node. Rates are in
/// bytes a second for each device, in one direction, and the rest in seconds.
struct Link {
  std::string name;
  /// Runs of this many consecutive devices are joined by it; 0 for all.
  int64_t devices = 0;
  double bandwidth = 0;
  /// For a collective.
  double latency = 0;
  /// For each step of a ring: in the protocol for small messages, which has
  /// half the bandwidth, and in the one that has all of it.
  double hopLatency = 0, bulkHopLatency = 0;
  /// At which a collective also passes its buffer through a device's memory.
  double copyBandwidth = unbounded;
  /// Of sums that the switch makes; 0 if it makes none.
  double switchBandwidth = 0;
  /// Of a send to one peer, unless it waits `wideSendLatency` for all the link.
  double sendBandwidth = 0;
  double wideSendLatency = unbounded;
  /// The shares of those rates that a library gets beyond all-gathers.
  double allReduceEfficiency = 1, reduceScatterEfficiency = 1,
         allToAllEfficiency = 1;
};

enum class Precision : uint8_t { F64, F32, F16, BF16, F8 };

/// What a kernel, or a part of one, does.
struct KernelWork {
  double flops = 0;
  Precision precision = Precision::F32;
  /// Read from the device's memory, and written to it.
  double bytes = 0;
  /// In attention, a head's features and the keys that a query sees; else 0.
  double headSize = 0, keysPerQuery = 0;
  /// False for all parts of a kernel but one.
  bool launches = true;
};

struct Machine {
  /// The peak for dense 16-bit products, in operations a second.
  double flops = 0;
  /// The bytes that tensors may take on each device.
  double memory = 0;
  /// Innermost first. The last one joins all devices.
  std::vector<Link> links;

  /// What large products sustain, for each `Precision`.
  std::array<double, 5> productFlops = {};
  /// Attention's share of that, for long sequences and wide heads. It falls to
  /// half at the length, and again at the head size, that follow.
  double attentionShare = 1, attentionHalfLength = 0, attentionHalfHeadSize = 0;
  double memoryBandwidth = unbounded;
  /// What the device spends on any kernel, and an eager framework on issuing a
  /// kernel or a collective.
  double kernelLatency = 0, dispatchLatency = 0;
  /// The share of its speed that computation loses beside a collective.
  double overlapCost = 0;
  /// Whether a collective may be run inside and across nodes in turn.
  bool isHierarchical = false;

  double estimateSeconds(const KernelWork &work) const;

  static constexpr std::string_view defaultPreset = "h100";

  /// Reads the JSON format of the files in `machines/`.
  static Result<Machine> parse(std::string_view json);

  /// Loads a preset by name, or else a file.
  static Result<Machine> load(const std::string &nameOrPath);
};

} // namespace meshwright

#endif // MESHWRIGHT_SHARDING_MACHINE_H
