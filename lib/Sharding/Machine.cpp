//===- Machine.cpp - The hardware that costs refer to ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Sharding/Machine.h"
#include "Support/Json.h"

#include <algorithm>
#include <cmath>
#include <fstream>

using namespace meshwright;
using Json = nlohmann::json;

namespace {

struct Preset {
  std::string_view name;
  std::string_view json;
};

/// Reads the fields of one JSON object, and keeps the first fault.
class ObjectReader {
public:
  ObjectReader(const Json &object, std::string path, std::string &fault,
               const std::vector<std::string_view> &keys)
      : object(object), path(std::move(path)), fault(fault) {
    if (!object.is_object()) {
      fail("", "must be an object");
      return;
    }
    for (const auto &item : object.items())
      if (std::ranges::count(keys, item.key()) == 0)
        fail(item.key(), "is not a known key");
  }

  const Json &get(const std::string &key) const {
    static const Json absent;
    return object.contains(key) ? object[key] : absent;
  }

  /// NaN if there is none. A number may be in quotes, as converters from YAML
  /// leave one such as 80e9.
  double findNumber(const std::string &key) const {
    Json value = get(key);
    if (value.is_string())
      value = Json::parse(value.get<std::string>(), nullptr,
                          /*allow_exceptions=*/false);
    return value.is_number() ? value.get<double>() : NAN;
  }

  double getNumber(const std::string &key, bool mayBeZero = false) {
    double value = findNumber(key);
    // No time may overflow. Beyond these, a figure means "free" or "never".
    if (value > 0)
      return std::clamp(value, 1e-30, 1e30);
    if (mayBeZero && value == 0)
      return 0;
    fail(key, mayBeZero ? "must be a number, zero or more"
                        : "must be a positive number");
    return 0;
  }

  /// Leaves `field` as it is if the key is absent.
  void read(const std::string &key, double &field, bool mayBeZero = false) {
    if (!get(key).is_null())
      field = getNumber(key, mayBeZero);
  }

  /// For an object within this one, which may be absent.
  ObjectReader enter(const std::string &key,
                     const std::vector<std::string_view> &keys) const {
    static const Json empty = Json::object();
    return {get(key).is_null() ? empty : get(key), path + key + ".", fault,
            keys};
  }

  void fail(const std::string &key, const std::string &problem) {
    if (fault.empty())
      fault = (!key.empty()   ? "'" + path + key + "'"
               : path.empty() ? "the file"
                              : "'" + path.substr(0, path.size() - 1) + "'") +
              " " + problem;
  }

private:
  const Json &object;
  std::string path;
  std::string &fault;
};

} // namespace

static constexpr Preset presets[] = {
#include "MachinePresets.inc"
};

static void readLinks(const Json &list, Machine &machine, std::string &fault) {
  for (const Json &entry : list) {
    ObjectReader reader(
        entry, "links[" + std::to_string(machine.links.size()) + "].", fault,
        {"name", "devices", "bytes_per_s", "latency_s", "hop_latency_s",
         "bulk_hop_latency_s", "copy_bytes_per_s", "switch_bytes_per_s",
         "send_bytes_per_s", "wide_send_latency_s", "efficiency"});
    Link link;
    if (reader.get("name").is_string())
      link.name = reader.get("name");
    link.bandwidth = reader.getNumber("bytes_per_s");
    link.latency = reader.getNumber("latency_s", /*mayBeZero=*/true);
    link.hopLatency = reader.getNumber("hop_latency_s", /*mayBeZero=*/true);
    link.bulkHopLatency = link.hopLatency;
    link.sendBandwidth = link.bandwidth;
    reader.read("bulk_hop_latency_s", link.bulkHopLatency, /*mayBeZero=*/true);
    reader.read("copy_bytes_per_s", link.copyBandwidth);
    reader.read("switch_bytes_per_s", link.switchBandwidth);
    reader.read("send_bytes_per_s", link.sendBandwidth);
    reader.read("wide_send_latency_s", link.wideSendLatency,
                /*mayBeZero=*/true);
    ObjectReader efficiency = reader.enter(
        "efficiency", {"all_reduce", "reduce_scatter", "all_to_all"});
    efficiency.read("all_reduce", link.allReduceEfficiency);
    efficiency.read("reduce_scatter", link.reduceScatterEfficiency);
    efficiency.read("all_to_all", link.allToAllEfficiency);

    double devices = reader.findNumber("devices");
    int64_t inner = machine.links.empty() ? 0 : machine.links.back().devices;
    if (&entry == &list.back()) {
      if (!reader.get("devices").is_null())
        reader.fail("devices",
                    "must be absent: the last link joins all devices");
    } else if (devices == std::floor(devices) &&
               devices > static_cast<double>(inner) && devices < 0x1p63) {
      link.devices = static_cast<int64_t>(devices);
    } else {
      reader.fail("devices",
                  "must be an integer above " + std::to_string(inner));
    }
    machine.links.push_back(link);
  }
}

/// What a file leaves out costs nothing. Version 1 has none of these.
static void readKernels(ObjectReader &reader, Machine &machine) {
  static const std::vector<std::string_view> precisions = {"f64", "f32", "f16",
                                                           "bf16", "f8"};
  machine.productFlops.fill(machine.flops);
  ObjectReader products = reader.enter("product_flops", precisions);
  for (size_t index = 0; index < precisions.size(); ++index)
    products.read(std::string(precisions[index]), machine.productFlops[index]);

  ObjectReader attention =
      reader.enter("attention", {"share", "half_length", "half_head_size"});
  attention.read("share", machine.attentionShare);
  attention.read("half_length", machine.attentionHalfLength,
                 /*mayBeZero=*/true);
  attention.read("half_head_size", machine.attentionHalfHeadSize,
                 /*mayBeZero=*/true);

  reader.read("memory_bytes_per_s", machine.memoryBandwidth);
  reader.read("kernel_s", machine.kernelLatency, /*mayBeZero=*/true);
  reader.read("dispatch_s", machine.dispatchLatency, /*mayBeZero=*/true);
  reader.read("overlap_cost", machine.overlapCost, /*mayBeZero=*/true);
  if (machine.overlapCost > 1)
    reader.fail("overlap_cost", "must be from 0 to 1");
}

double Machine::estimateSeconds(const KernelWork &work) const {
  double seconds =
      work.flops / productFlops[static_cast<size_t>(work.precision)];
  if (work.headSize > 0 && work.keysPerQuery > 0)
    seconds *= (1 + attentionHalfLength / work.keysPerQuery) *
               (1 + attentionHalfHeadSize / work.headSize) / attentionShare;
  // A roofline with a round corner: where arithmetic and memory take about as
  // long, neither hides all of the other.
  return (work.launches ? kernelLatency : 0) +
         std::hypot(seconds, work.bytes / memoryBandwidth);
}

Result<Machine> Machine::parse(std::string_view json) {
  Result<Json> parsed = parseEditedJson(json);
  if (!parsed)
    return parsed.getError();
  const Json &root = *parsed;
  std::string fault;
  ObjectReader reader(root, "", fault,
                      {"version", "about", "sources", "flops", "memory_bytes",
                       "links", "product_flops", "attention",
                       "memory_bytes_per_s", "kernel_s", "dispatch_s",
                       "overlap_cost", "hierarchical"});
  if (double version = reader.findNumber("version");
      root.is_object() && version != 1 && version != 2)
    return Error{"'version' must be 1 or 2, the ones that this release reads"};
  Machine machine;
  machine.flops = reader.getNumber("flops");
  machine.memory = reader.getNumber("memory_bytes");
  readKernels(reader, machine);
  if (const Json &flag = reader.get("hierarchical"); flag.is_boolean())
    machine.isHierarchical = flag;
  else if (!flag.is_null())
    reader.fail("hierarchical", "must be true or false");
  if (const Json &links = reader.get("links");
      links.is_array() && !links.empty())
    readLinks(links, machine, fault);
  else
    reader.fail("links", "must be a list of one or more links");
  if (!fault.empty())
    return Error{fault};
  return machine;
}

Result<Machine> Machine::load(const std::string &nameOrPath) {
  std::string names;
  for (const Preset &preset : presets) {
    if (preset.name == nameOrPath)
      return parse(preset.json);
    names += (names.empty() ? "" : ", ") + std::string(preset.name);
  }
  std::ifstream file(nameOrPath);
  if (!file)
    return Error{"machine '" + nameOrPath +
                 "' is neither a readable file nor a preset (" + names + ")"};
  // A wrong path may name a checkpoint, or a stream with no end.
  constexpr std::streamsize maxBytes = 1 << 20;
  std::string text(maxBytes, '\0');
  if (file.read(text.data(), maxBytes))
    return Error{nameOrPath + ": too large for a machine file"};
  text.resize(file.gcount());
  Result<Machine> machine = parse(text);
  if (!machine)
    return Error{nameOrPath + ": " + machine.getError().message};
  return machine;
}
