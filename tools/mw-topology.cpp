//===- mw-topology.cpp - Who is in which group ----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/HostMemory.h"
#include "meshwright/Sharding/Topology.h"

#include <nlohmann/json.hpp>

#include <charconv>
#include <iostream>

using namespace meshwright;
using Json = nlohmann::ordered_json;

static constexpr std::string_view usage =
    "usage: mw-topology [NAME=NUMBER...]\n"
    "\n"
    "Prints the mesh and the groups that the sizes give, as JSON.\n"
    "\n"
    "  dp tp ep cp ulysses  the degrees of parallelism; 1 by default\n"
    "  pp                   a pipeline's ranks, each with all of those\n"
    "  world                the number of devices; without dp, it sets dp\n"
    "  rank                 describe this rank, instead of listing all groups\n"
    "  per_node             the devices in a node; 8 by default\n";

/// The answer lists ranks one by one.
static constexpr int64_t maxWorld = int64_t{1} << 20;

namespace {
struct Query {
  TopologySizes sizes;
  std::optional<int64_t> rank;
  int64_t devicesPerNode = 8;
};
} // namespace

static Result<Query> parseQuery(std::span<char *> arguments) {
  Query query;
  for (std::string_view argument : arguments) {
    size_t equals = std::min(argument.find('='), argument.size());
    std::string_view name = argument.substr(0, equals);
    std::string_view digits =
        argument.substr(std::min(equals + 1, argument.size()));
    int64_t number = 0;
    auto [end, error] =
        std::from_chars(digits.data(), digits.data() + digits.size(), number);
    if (error != std::errc() || end != digits.data() + digits.size())
      return Error{"expected NAME=NUMBER, not '" + std::string(argument) +
                   "'; see --help"};
    if (name == "rank")
      query.rank = number;
    else if (name == "per_node")
      query.devicesPerNode = number;
    else if (Status status = query.sizes.set(name, number); !status)
      return status.getError();
  }
  return query;
}

static Result<Json> answer(const Query &query) {
  Result<Topology> topology = Topology::create(query.sizes);
  if (!topology)
    return topology.getError();
  if (topology->getWorldSize() > maxWorld)
    return Error{"cannot list more than " + std::to_string(maxWorld) +
                 " ranks"};
  const Mesh &mesh = topology->getMesh();
  Json json = {{"version", 1},
               {"topology", getName(topology->getKind())},
               {"world", topology->getWorldSize()},
               {"is_cross_dp_ep", topology->isCrossDpEp()},
               {"axes", Json::object()}};
  for (const MeshAxis &axis : mesh.getAxes())
    json["axes"][axis.name] = axis.size;
  if (!query.rank) {
    for (std::string_view name : Topology::getGroupNames())
      json["groups"][name] = mesh.getGroups(*mesh.findAxes(name));
    return json;
  }

  Result<RankInfo> info = topology->locate(*query.rank, query.devicesPerNode);
  if (!info)
    return info.getError();
  json["rank"] = *query.rank;
  json["node"] = info->node;
  json["local_rank"] = info->localRank;
  json["coordinates"] = info->coordinates;
  for (const Membership &group : info->groups)
    json["groups"][group.name] = {{"index", group.index},
                                  {"ranks", group.ranks}};
  return json;
}

/// Prints a line for each key, and one for each group.
static void print(const Json &object, const std::string &indent) {
  const char *separator = "{\n";
  for (const auto &[key, value] : object.items()) {
    std::cout << std::exchange(separator, ",\n") << indent << "  \"" << key
              << "\": ";
    if (key == "groups")
      print(value, indent + "  ");
    else
      std::cout << value;
  }
  std::cout << '\n' << indent << '}';
}

int main(int argc, char **argv) {
  installOutOfMemoryHandler();
  if (argc == 2 && std::string_view(argv[1]) == "--help") {
    std::cout << usage;
    return EXIT_SUCCESS;
  }
  if (argc == 2 && std::string_view(argv[1]) == "--version")
    return std::cout << MESHWRIGHT_VERSION << std::endl ? EXIT_SUCCESS
                                                        : EXIT_FAILURE;
  Result<Query> query = parseQuery(std::span(argv + 1, argv + argc));
  Result<Json> json = query ? answer(*query) : Result<Json>(query.getError());
  if (!json) {
    std::cerr << "mw-topology: error: " << json.getError().message << '\n';
    return EXIT_FAILURE;
  }
  print(*json, "");
  return std::cout << std::endl ? EXIT_SUCCESS : EXIT_FAILURE;
}
