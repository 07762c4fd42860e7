//===- check-checkpoint-paths.cpp - Names against nanotron's --------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Checkpoint/Paths.h"

#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

using namespace meshwright;
using namespace meshwright::checkpoint;
using nlohmann::json;

static ShardName getShardName(const json &entry) {
  ShardName name{ObjectType::Model, entry["name"], std::nullopt};
  for (ObjectType object : {ObjectType::Optimizer, ObjectType::Scheduler})
    if (entry["type"].get<std::string>() == getName(object))
      name.object = object;
  const json &ranks = entry["ranks"];
  auto getRank = [&](const char *key) {
    return Rank{ranks[key][0], ranks[key][1]};
  };
  if (!ranks.is_null())
    name.ranks = {getRank("pp"), getRank("tp"),
                  entry["expert_sharded"] ? getRank("exp") : Rank()};
  return name;
}

static bool agrees(const json &entry) {
  ShardName name = getShardName(entry);
  std::string expected = entry["path"], prefix;
  if (!entry["prefix"].is_null())
    prefix = entry["prefix"].get<std::string>() + "/";
  Result<std::string> path = getShardPath(name);
  if (!path || prefix + *path != expected)
    return false;

  // The prefix must not mislead the parser.
  Result<ShardName> parsed = parseShardPath(expected);
  if (!parsed || *parseShardPath(*path) != name)
    return false;
  const std::optional<Ranks> &ranks = parsed->ranks;
  return entry["parsed"] ==
         (ranks ? json{{"pp", ranks->pp.index}, {"tp", ranks->tp.index}}
                : json());
}

int main(int argc, char **argv) {
  std::ifstream cases(argc > 1 ? argv[1] : "");
  int numAgreeing = 0, numDiffering = 0;
  for (std::string line; std::getline(cases, line);) {
    bool isSame = agrees(json::parse(line));
    ++(isSame ? numAgreeing : numDiffering);
    if (!isSame)
      std::cout << "differs: " << line << "\n";
  }
  std::cout << numAgreeing << " agree, " << numDiffering << " differ\n";
  return numDiffering == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
