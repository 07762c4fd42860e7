//===- Nanotron.cpp - What nanotron expects beyond its format -------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Checkpoint/Nanotron.h"
#include "Checkpoint/Json.h"

#include <algorithm>

using namespace meshwright;
using namespace meshwright::checkpoint;
using nlohmann::json;

//===----------------------------------------------------------------------===//
// Pipeline stages
//===----------------------------------------------------------------------===//

static constexpr BlockCosts mambaCosts = {1, 0};

/// Attention counts as four square matrices, however many heads share a key.
static BlockCosts getTransformerCosts(int64_t hiddenSize, int64_t mlpSize,
                                      bool isGated, int64_t vocabularySize) {
  auto hidden = static_cast<double>(hiddenSize);
  return {hidden *
              (4 * hidden + (isGated ? 3 : 2) * static_cast<double>(mlpSize)),
          hidden * static_cast<double>(vocabularySize)};
}

static std::optional<BlockCosts> findCostsInConfig(const json &config) {
  if (lookUp(config, {"is_mamba_config"}) == true)
    return mambaCosts;
  auto getSize = [&](std::string_view key) {
    return getInteger(lookUp(config, {key})).value_or(0);
  };
  bool isGated = lookUp(config, {"is_starcoder2_config"}) != true;
  int64_t hidden = getSize("hidden_size"), mlp = getSize("intermediate_size"),
          vocabulary = getSize("vocab_size");
  if (mlp == 0 && !isGated)
    mlp = 4 * hidden;
  if (hidden == 0 || mlp == 0 || vocabulary == 0)
    return std::nullopt;
  return getTransformerCosts(hidden, mlp, isGated, vocabulary);
}

/// Only the trainer writes the configuration, and not the library's `save`.
static std::optional<BlockCosts>
findCostsInTensors(const Checkpoint &checkpoint) {
  auto find = [&](std::string_view name, size_t rank) -> const Shape * {
    std::string suffix = ".pp_block." + std::string(name);
    for (const auto &[fullName, tensor] : checkpoint.tensors)
      if (fullName.ends_with(suffix) && tensor.shape.size() == rank)
        return &tensor.shape;
    return nullptr;
  };
  if (find("mixer.A_log", 2))
    return mambaCosts;
  // Llama's and Qwen2's layers have this norm, and Starcoder2's do not.
  bool isGated = find("post_attention_layernorm.weight", 1);
  const Shape *embedding = find("token_embedding.weight", 2),
              *down = find(
                  isGated ? "mlp.down_proj.weight" : "ff.c_proj.weight", 2);
  if (!embedding || !down)
    return std::nullopt;
  return getTransformerCosts(down->front(), down->back(), isGated,
                             embedding->front());
}

Result<std::optional<BlockCosts>>
checkpoint::findBlockCosts(const Checkpoint &checkpoint) {
  constexpr std::string_view configName = "model_config.json";
  if (std::ranges::count(checkpoint.otherFiles, configName) > 0) {
    Result<json> config =
        readJsonObject(fs::path(checkpoint.path) / configName);
    if (!config)
      return config.getError();
    if (std::optional<BlockCosts> costs = findCostsInConfig(*config))
      return costs;
  }
  return findCostsInTensors(checkpoint);
}

Pipeline checkpoint::balanceLikeNanotron(const BlockCosts &costs,
                                         int64_t numLayers, int64_t numStages) {
  double total = costs.layer * static_cast<double>(numLayers) + costs.head;
  double sum = 0;
  int64_t stage = 0;
  // The block that exceeds a stage's share is still on it. A block can meet a
  // share exactly, so this must round as nanotron does.
  auto place = [&](double cost) {
    sum += cost;
    double share = total * (static_cast<double>(stage + 1) /
                            static_cast<double>(numStages));
    return sum > share && stage + 1 < numStages ? stage++ : stage;
  };
  Pipeline pipeline{};
  for (int64_t layer = 0; layer < numLayers; ++layer)
    pipeline.layers.push_back(place(costs.layer));
  pipeline.norm = place(0);
  pipeline.head = place(costs.head);
  return pipeline;
}

//===----------------------------------------------------------------------===//
// Shards with other slices than nanotron's
//===----------------------------------------------------------------------===//
//
// A rank takes the file that is named for it without looking at the slices.
// Where there is none, it puts the tensor together from all files, by their
// slices. So a shard that may not be cut as nanotron cuts it spells out its one
// expert rank, which nanotron never does.

static constexpr std::string_view spelledOutEnding =
    "_exp-rank-0-of-1.safetensors";

/// The pairs of the first shard begin where the chunks do.
static bool haveSameChunks(const StoredTensor &lhs, const StoredTensor &rhs) {
  return std::ranges::equal(
      lhs.shards.front().slices.pairs, rhs.shards.front().slices.pairs,
      [](const SlicePair &left, const SlicePair &right) {
        return left.global.offsets == right.global.offsets;
      });
}

std::string checkpoint::getPathForNanotron(const StoredTensor &tensor,
                                           const StoredShard &shard,
                                           const Checkpoint *origin) {
  const StoredTensor *old =
      origin && origin->isFromNanotron ? origin->find(tensor.name) : nullptr;
  if (!old || tensor.object != ObjectType::Model || !shard.ranks ||
      shard.ranks->expert.size > 1)
    return shard.path;
  const StoredShard &oldShard = old->shards.front();
  if (oldShard.ranks && !oldShard.path.ends_with(spelledOutEnding) &&
      haveSameChunks(*old, tensor))
    return shard.path;
  return fs::path(shard.path).replace_extension().concat(spelledOutEnding);
}
