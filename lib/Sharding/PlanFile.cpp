//===- PlanFile.cpp - A plan, as mw-plan saves it -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Sharding/PlanFile.h"
#include "Support/Json.h"

#include <charconv>
#include <fstream>

using namespace meshwright;
// The order of a mesh's axes, and of patterns, is part of their meaning.
using Json = nlohmann::ordered_json;

constexpr int64_t newestVersion = 1;
constexpr size_t maxParameters = 1'000'000;

namespace {
/// A value and the path to it. All nodes of a file share its first fault, after
/// which they give empty values.
class Node {
public:
  Node(const Json &value, std::string path, std::string &fault)
      : value(value), path(std::move(path)), fault(fault) {}

  const Json *operator->() const { return &value; }

  void fail(const std::string &message) const {
    if (fault.empty())
      fault = path + " " + message;
  }

  /// Null if this object lacks the key.
  Node get(const std::string &key) const {
    static const Json absent;
    expect(value.is_object(), "an object");
    return {value.contains(key) ? value[key] : absent,
            path.empty() ? key : path + "." + key, fault};
  }

  std::vector<std::pair<std::string, Node>> getMembers() const {
    std::vector<std::pair<std::string, Node>> members;
    if (expect(value.is_object(), "an object"))
      for (const auto &item : value.items())
        members.emplace_back(
            item.key(),
            Node(item.value(), path + "[\"" + item.key() + "\"]", fault));
    return members;
  }

  std::vector<Node> getElements() const {
    std::vector<Node> elements;
    if (expect(value.is_array(), "a list"))
      for (const Json &element : value)
        elements.emplace_back(
            element, path + "[" + std::to_string(elements.size()) + "]", fault);
    return elements;
  }

  std::string getString() const {
    return expect(value.is_string(), "a string") ? value.get<std::string>()
                                                 : "";
  }

  /// 8e10 and 2.0 count, since other programs write whole numbers so.
  bool isInteger() const {
    return value.is_number() && std::abs(value.get<double>()) < 0x1p63 &&
           std::trunc(value.get<double>()) == value.get<double>();
  }

  int64_t getInteger(int64_t least) const {
    return expect(isInteger() && value.get<int64_t>() >= least,
                  "a whole number, " + std::to_string(least) + " or more")
               ? value.get<int64_t>()
               : least;
  }

  bool expect(bool holds, const std::string &kind) const {
    if (!holds)
      fail((value.is_null() ? "is missing; it must be " : "must be ") + kind);
    return holds;
  }

private:
  const Json &value;
  std::string path;
  std::string &fault;
};

/// A name such as `layers.{0..31}.weight`.
struct NameRange {
  std::string prefix, suffix;
  uint32_t first = 0, last = 0;
};
} // namespace

static std::optional<NameRange> findRange(const std::string &name) {
  const char *end = name.data() + name.size();
  for (size_t open = name.find('{'); open != std::string::npos;
       open = name.find('{', open + 1)) {
    NameRange range;
    const char *next = name.data() + open + 1;
    auto consume = [&](uint32_t &number, std::string_view closer) {
      auto [after, error] = std::from_chars(next, end, number);
      if (error != std::errc() ||
          !std::string_view(after, end).starts_with(closer))
        return false;
      next = after + closer.size();
      return true;
    };
    if (consume(range.first, "..") && consume(range.last, "}")) {
      range.prefix = name.substr(0, open);
      range.suffix.assign(next, end);
      return range;
    }
  }
  return std::nullopt;
}

static void readParameters(const Node &parameters, PlanFile &plan) {
  for (const auto &[name, shape] : parameters.getMembers()) {
    PlanFile::Extents extents;
    for (const Node &extent : shape.getElements())
      extents.push_back(extent->is_null()
                            ? std::nullopt
                            : std::optional(extent.getInteger(0)));
    auto add = [&](const std::string &own) {
      if (!plan.parameters.emplace(own, extents).second)
        shape.fail("names '" + own + "' a second time");
    };
    std::optional<NameRange> range = findRange(name);
    if (!range)
      add(name);
    else if (range->last < range->first)
      shape.fail("has a range that ends before it begins");
    else if (plan.parameters.size() + (range->last - range->first) >=
             maxParameters)
      shape.fail("stands for too many parameters");
    else
      for (uint64_t number = range->first; number <= range->last; ++number)
        add(range->prefix + std::to_string(number) + range->suffix);
  }
}

static Mesh readMesh(const Node &node) {
  std::vector<MeshAxis> axes;
  for (const auto &[name, size] : node.getMembers())
    axes.push_back({name, size.getInteger(1)});
  Result<Mesh> mesh = Mesh::create(std::move(axes));
  if (mesh)
    return *mesh;
  node.fail("is not a mesh: " + mesh.getError().message);
  return {};
}

static std::string readOption(const Node &value) {
  if (value->is_string())
    return value.getString();
  if (value.isInteger())
    return std::to_string(value->get<int64_t>());
  value.expect(value->is_primitive(), "a string, a number, true or false");
  return value->dump();
}

static PlanFile::Axis readAxis(const Node &axis) {
  if (axis->is_object())
    return {axis.get("axis").getString(), axis.get("pre_size").getInteger(1),
            axis.get("size").getInteger(2)};
  axis.expect(axis->is_string(), "an axis's name, or a sub-axis");
  return {axis.getString()};
}

static PlanFile::Dimension readDimension(const Node &node) {
  if (node->is_null() ||
      !node.expect(node->is_array(), "a list of axes, or null"))
    return std::nullopt;
  std::vector<PlanFile::Axis> axes;
  for (const Node &axis : node.getElements())
    axes.push_back(readAxis(axis));
  return axes;
}

static void readChoices(const Node &choices, PlanFile &plan) {
  plan.mesh = readMesh(choices.get("mesh"));
  for (const auto &[name, value] : choices.get("options").getMembers())
    if (!value->is_null())
      plan.options.emplace_back(name, readOption(value));
  for (const auto &[pattern, dims] : choices.get("shardings").getMembers()) {
    plan.shardings.push_back({pattern, {}});
    for (const Node &dim : dims.getElements())
      plan.shardings.back().dims.push_back(readDimension(dim));
  }
  for (const char *key : {"layouts", "chunks"})
    if (!choices.get(key)->empty())
      plan.torchKeys.emplace_back(key);
}

static void readDocument(const Node &root, PlanFile &plan) {
  Node version = root.get("meshwright_plans");
  if (int64_t number = version.getInteger(1); number > newestVersion)
    return version.fail("is " + std::to_string(number) +
                        ", but this release reads plans up to version " +
                        std::to_string(newestVersion) + "; upgrade Meshwright");
  readParameters(root.get("parameters"), plan);
  std::vector<Node> plans = root.get("plans").getElements();
  if (plans.empty())
    return root.get("plans").fail("is empty");
  readChoices(plans.front(), plan);

  Node job = root.get("job");
  if (Node machine = job.get("machine"); !machine->is_null())
    plan.machine = machine.getString();
  Node devices = job.get("devices");
  if (int64_t count = devices.getInteger(1); count != plan.mesh.getNumDevices())
    devices.fail("is " + std::to_string(count) + ", but plans[0].mesh has " +
                 std::to_string(plan.mesh.getNumDevices()));
}

static Result<std::string> readFile(const std::string &path) {
  // A wrong path may name a checkpoint, or a stream with no end.
  constexpr size_t maxBytes = 16 << 20;
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::array<char, 1 << 14> block{};
  while (file && text.size() <= maxBytes) {
    file.read(block.data(), block.size());
    text.append(block.data(), file.gcount());
  }
  if (text.size() > maxBytes)
    return Error{"too large for a plan file"};
  if (!file.eof())
    return Error{"cannot read: " + std::generic_category().message(errno)};
  return text;
}

Result<PlanFile> PlanFile::load(const std::string &path) {
  auto refuse = [&](const std::string &why) {
    return Error{path + ": " + why};
  };
  Result<std::string> text = readFile(path);
  if (!text)
    return refuse(text.getError().message);
  Result<Json> root = parseEditedJson<Json>(*text);
  if (!root)
    return refuse(root.getError().message);
  if (!root->contains("meshwright_plans"))
    return refuse("not a plan file, since it has no key 'meshwright_plans'; "
                  "mw-plan --json writes one");
  PlanFile plan;
  plan.path = path;
  std::string fault;
  readDocument(Node(*root, "", fault), plan);
  if (!fault.empty())
    return refuse(fault);
  return plan;
}
