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
               std::initializer_list<std::string_view> keys)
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
    if (value > 0 || (mayBeZero && value == 0))
      return value;
    fail(key, mayBeZero ? "must be a number, zero or more"
                        : "must be a positive number");
    return 0;
  }

  void fail(const std::string &key, const std::string &problem) {
    if (fault.empty())
      fault =
          (path.empty() && key.empty() ? "the file" : "'" + path + key + "'") +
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
        {"name", "devices", "bytes_per_s", "latency_s", "hop_latency_s"});
    Link link;
    if (reader.get("name").is_string())
      link.name = reader.get("name");
    link.bandwidth = reader.getNumber("bytes_per_s");
    link.latency = reader.getNumber("latency_s", /*mayBeZero=*/true);
    link.hopLatency = reader.getNumber("hop_latency_s", /*mayBeZero=*/true);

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

Result<Machine> Machine::parse(std::string_view json) {
  Result<Json> parsed = parseEditedJson(json);
  if (!parsed)
    return parsed.getError();
  const Json &root = *parsed;
  std::string fault;
  ObjectReader reader(root, "", fault,
                      {"version", "about", "flops", "memory_bytes", "links"});
  if (root.is_object() && reader.findNumber("version") != 1)
    return Error{"'version' must be 1, the only one that this release reads"};
  Machine machine;
  machine.flops = reader.getNumber("flops");
  machine.memory = reader.getNumber("memory_bytes");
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
