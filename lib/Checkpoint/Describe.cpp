//===- Describe.cpp - What mw-ckpt inspect prints -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Checkpoint/Checkpoint.h"

#include <array>
#include <iomanip>
#include <nlohmann/json.hpp>
#include <sstream>

using namespace meshwright;
using namespace meshwright::checkpoint;
using nlohmann::json;

/// For example "4 shards along dimension 0, 3 chunks".
static std::string describeShards(const StoredTensor &tensor) {
  const StoredShard &last = tensor.shards.back();
  if (!last.ranks)
    return "whole";
  std::string text = std::to_string(tensor.shards.size()) +
                     (tensor.shards.size() == 1 ? " shard" : " shards");
  const char *joint = " along dimension ";
  for (size_t dim = 0; dim < tensor.shape.size(); ++dim)
    if (last.slices.isSplit[dim])
      text += std::exchange(joint, " and ") + std::to_string(dim);
  if (last.slices.pairs.size() > 1)
    text += ", " + std::to_string(last.slices.pairs.size()) + " chunks";
  if (last.ranks->expert.size > 1)
    text += ", " + std::to_string(last.ranks->expert.size) + " expert ranks";
  if (last.ranks->pp.size > 1)
    text += ", stage " + std::to_string(*tensor.stage);
  return text;
}

std::string checkpoint::formatSummary(const Checkpoint &checkpoint) {
  std::ostringstream out;
  const Parallelism &sizes = checkpoint.sizes;
  out << "format " << checkpoint.version << ", tp " << sizes.tp << ", pp "
      << sizes.pp << ", ep " << sizes.ep << ", dp " << sizes.dp << ", step "
      << checkpoint.step << (checkpoint.saveId.empty() ? "" : ", save ")
      << checkpoint.saveId << "\n";

  size_t nameWidth = 0, typeWidth = 0;
  for (const auto &[name, tensor] : checkpoint.tensors) {
    nameWidth = std::max(nameWidth, name.size());
    typeWidth =
        std::max(typeWidth, tensor.type.formatTensorType(tensor.shape).size());
  }
  for (ObjectType object :
       {ObjectType::Model, ObjectType::Optimizer, ObjectType::Scheduler}) {
    std::ostringstream rows;
    uint64_t count = 0, bytes = 0;
    for (const auto &[name, tensor] : checkpoint.tensors) {
      if (tensor.object != object)
        continue;
      ++count;
      bytes += tensor.getByteSize();
      rows << "  " << std::left << std::setw(nameWidth + 2) << name
           << std::setw(typeWidth + 2)
           << tensor.type.formatTensorType(tensor.shape)
           << describeShards(tensor) << "\n";
    }
    if (count > 0)
      out << getName(object) << ": " << count << " tensor(s), " << bytes
          << " bytes\n"
          << rows.str();
  }
  if (!checkpoint.torchFiles.empty())
    out << "optimizer and scheduler state for PyTorch: "
        << checkpoint.torchFiles.size() << " file(s)\n";
  if (!checkpoint.otherFiles.empty())
    out << "other: " << checkpoint.otherFiles.size() << " file(s)\n";
  return out.str();
}

static json toJson(const StoredShard &shard) {
  json slices = json::array(), ranks;
  for (const auto &[localOffsets, global] : shard.slices.pairs)
    slices.push_back({{"local", localOffsets},
                      {"global", global.offsets},
                      {"extents", global.extents}});
  if (shard.ranks)
    ranks = {{"pp", shard.ranks->pp.index},
             {"tp", shard.ranks->tp.index},
             {"ep", shard.ranks->expert.index}};
  return {{"path", shard.path},
          {"ranks", ranks},
          {"shape", shard.slices.shape},
          {"slices", slices}};
}

std::string checkpoint::formatJson(const Checkpoint &checkpoint) {
  json tensors = json::object();
  for (const auto &[name, tensor] : checkpoint.tensors) {
    json shards = json::array(), splitDims = json::array();
    for (const StoredShard &shard : tensor.shards)
      shards.push_back(toJson(shard));
    for (size_t dim = 0; dim < tensor.shape.size(); ++dim)
      if (tensor.shards.back().slices.isSplit[dim])
        splitDims.push_back(dim);
    tensors[name] = {{"object", getName(tensor.object)},
                     {"dtype", tensor.type.getName()},
                     {"shape", tensor.shape},
                     {"split_dims", splitDims},
                     {"stage", tensor.stage ? json(*tensor.stage) : json()},
                     {"shards", shards}};
  }
  const Parallelism &sizes = checkpoint.sizes;
  json root = {
      {"path", checkpoint.path},
      {"version", checkpoint.version},
      {"step", checkpoint.step},
      {"save", checkpoint.saveId.empty() ? json() : json(checkpoint.saveId)},
      {"tp", sizes.tp},
      {"pp", sizes.pp},
      {"ep", sizes.ep},
      {"dp", sizes.dp},
      {"tensors", tensors},
      {"torch_files", checkpoint.torchFiles},
      {"other_files", checkpoint.otherFiles}};
  return root.dump(-1, ' ', /*ensure_ascii=*/false,
                   json::error_handler_t::replace) +
         "\n";
}
