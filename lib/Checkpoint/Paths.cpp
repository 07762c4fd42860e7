//===- Paths.cpp - The names of a checkpoint's files ----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Checkpoint/Paths.h"
#include "Checkpoint/Scanner.h"

#include <algorithm>
#include <array>

using namespace meshwright;
using namespace meshwright::checkpoint;

static constexpr std::array<std::string_view, 3> objectNames = {
    "model", "optimizer", "lr_scheduler"};
static constexpr std::string_view extension = ".safetensors";
static constexpr std::string_view ppTag = "_pp-rank-", tpTag = "_tp-rank-",
                                  expertTag = "_exp-rank-";

std::string_view checkpoint::getName(ObjectType object) {
  return objectNames[static_cast<size_t>(object)];
}

static const char *findFault(std::string_view name) {
  if (name.find('/') != name.npos)
    return "it contains '/'; separate its parts with dots";
  if (name.empty() || name.front() == '.' || name.back() == '.' ||
      name.find("..") != name.npos)
    return "one of its parts is empty";
  if (std::ranges::any_of(name, [](unsigned char c) { return c < ' '; }))
    return "it contains a control character";
  if (name.find(ppTag, name.rfind('.') + 1) != name.npos)
    return "it ends as the name of a shard does";
  return nullptr;
}

Result<std::string> checkpoint::getShardPath(const ShardName &name) {
  if (const char *fault = findFault(name.tensor))
    return Error{
        "tensor '" + name.tensor +
        "': the name cannot be a path inside the checkpoint: " + fault};
  std::string path = name.tensor;
  std::ranges::replace(path, '.', '/');
  path.insert(path.rfind('/') + 1, std::string(getName(name.object)) + "_");
  if (name.ranks) {
    path.append(ppTag).append(formatRank(name.ranks->pp));
    path.append(tpTag).append(formatRank(name.ranks->tp));
    if (name.ranks->expert.size > 1)
      path.append(expertTag).append(formatRank(name.ranks->expert));
  }
  return path.append(extension);
}

static std::optional<Ranks> parseRanks(std::string_view text) {
  Scanner scanner{text};
  Ranks ranks;
  if (!scanner.consume(ppTag) || !scanner.consume(ranks.pp) ||
      !scanner.consume(tpTag) || !scanner.consume(ranks.tp) ||
      (scanner.consume(expertTag) && !scanner.consume(ranks.expert)) ||
      !scanner.rest.empty())
    return std::nullopt;
  return ranks;
}

Result<ShardName> checkpoint::parseShardPath(std::string_view path) {
  std::string_view folder = path.substr(0, path.rfind('/') + 1);
  Scanner file{path.substr(folder.size())};
  const auto *object =
      std::ranges::find_if(objectNames, [&](std::string_view name) {
        return file.consume(std::string(name) + "_");
      });
  if (object == objectNames.end() || !file.rest.ends_with(extension))
    return Error{"a shard's name is like model_NAME.safetensors"};
  file.rest.remove_suffix(extension.size());

  std::string_view leaf = file.rest.substr(0, file.rest.find(ppTag));
  ShardName name{static_cast<ObjectType>(object - objectNames.begin()),
                 std::string(folder).append(leaf), std::nullopt};
  std::ranges::replace(name.tensor, '/', '.');
  if (leaf.size() < file.rest.size()) {
    name.ranks = parseRanks(file.rest.substr(leaf.size()));
    if (!name.ranks)
      return Error{"a shard's ranks are like _pp-rank-0-of-1_tp-rank-1-of-2, "
                   "each below its size"};
  }
  return name;
}
