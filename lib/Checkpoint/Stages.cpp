//===- Stages.cpp - Which pipeline stage has a tensor ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The format records no layers, so their order is found from the names.
//
//===----------------------------------------------------------------------===//

#include "Checkpoint/Stages.h"
#include "Checkpoint/Nanotron.h"
#include "Checkpoint/Scanner.h"

#include <algorithm>
#include <numeric>
#include <set>

using namespace meshwright;
using namespace meshwright::checkpoint;

namespace {
/// The name of a module up to its first part that is a number, and that number.
struct Layer {
  std::string_view stack;
  int64_t number;

  auto operator<=>(const Layer &) const = default;
};
} // namespace

static std::optional<Layer> getLayer(std::string_view name) {
  for (size_t begin = 0, end; (end = name.find('.', begin)) != name.npos;
       begin = end + 1) {
    Scanner scanner{name.substr(begin, end - begin)};
    if (int64_t number; scanner.consume(number) && scanner.rest.empty())
      return Layer{name.substr(0, begin), number};
  }
  return std::nullopt;
}

static bool isEmbedding(std::string_view name) {
  return name.find("embed") != name.npos;
}

/// Follows `counts` if there are any, and else nanotron if it knows the model.
static Result<Pipeline> planPipeline(const Checkpoint &source,
                                     int64_t numLayers, int64_t numStages,
                                     std::vector<int64_t> counts) {
  if (counts.empty()) {
    Result<std::optional<BlockCosts>> costs = findBlockCosts(source);
    if (!costs)
      return costs.getError();
    if (const std::optional<BlockCosts> &known = *costs)
      return balanceLikeNanotron(*known, numLayers, numStages);
    for (int64_t stage = 0; stage < numStages; ++stage)
      counts.push_back(numLayers / numStages +
                       (stage < numLayers % numStages ? 1 : 0));
  }
  if (std::ssize(counts) != numStages ||
      std::ranges::any_of(
          counts,
          [&](int64_t count) { return count < 0 || count > numLayers; }) ||
      std::reduce(counts.begin(), counts.end()) != numLayers)
    return Error{"the layers per stage must be " + std::to_string(numStages) +
                 " numbers that add up to the checkpoint's " +
                 std::to_string(numLayers) + " layers"};
  Pipeline pipeline{{}, numStages - 1, numStages - 1};
  for (int64_t stage = 0; stage < numStages; ++stage)
    pipeline.layers.insert(pipeline.layers.end(), counts[stage], stage);
  return pipeline;
}

static bool isWithin(std::string_view name, std::string_view module) {
  return name.starts_with(module) &&
         (name.size() == module.size() || name[module.size()] == '.');
}

/// A tensor that is stored whole goes with the others of its layer.
static void keepStages(const Checkpoint &source, std::span<TensorSpec> specs) {
  std::map<Layer, int64_t> layers;
  for (const auto &[name, tensor] : source.tensors)
    if (std::optional<Layer> layer = getLayer(name); layer && tensor.stage)
      layers[*layer] = *tensor.stage;
  for (TensorSpec &spec : specs) {
    if (std::optional<int64_t> old = source.find(spec.name)->stage)
      spec.stage.index = *old;
    else if (std::optional<Layer> layer = getLayer(spec.name);
             layer && layers.contains(*layer))
      spec.stage.index = layers.at(*layer);
  }
}

static Status placeTensors(const Checkpoint &source,
                           const std::vector<int64_t> &layersPerStage,
                           int64_t numStages, std::span<TensorSpec> specs) {
  std::map<Layer, int64_t> layers;
  for (const TensorSpec &spec : specs)
    if (std::optional<Layer> layer = getLayer(spec.name);
        layer && spec.object == ObjectType::Model)
      layers[*layer] = 0;
  Result<Pipeline> pipeline =
      planPipeline(source, std::ssize(layers), numStages, layersPerStage);
  if (!pipeline)
    return pipeline.getError();
  auto next = pipeline->layers.begin();
  for (auto &[layer, stage] : layers)
    stage = *next++;

  for (TensorSpec &spec : specs) {
    std::optional<int64_t> old = source.find(spec.name)->stage;
    std::optional<Layer> layer = getLayer(spec.name);
    // What is in no layer comes before them all, or after.
    bool isFirst =
        old && source.sizes.pp > 1 ? *old == 0 : isEmbedding(spec.name);
    spec.stage = {old ? pipeline->head : pipeline->norm, numStages};
    if (layer && layers.contains(*layer))
      spec.stage.index = layers.at(*layer);
    else if (isFirst)
      spec.stage.index = 0;
  }
  return ok();
}

Status checkpoint::assignStages(const Checkpoint &source,
                                const ReshardOptions &options,
                                int64_t numStages,
                                std::span<TensorSpec> specs) {
  if (Status status =
          placeTensors(source, options.layersPerStage, numStages, specs);
      !status)
    return status;
  bool keepsStages =
      numStages == source.sizes.pp && options.layersPerStage.empty();
  if (keepsStages)
    keepStages(source, specs);

  // A name sorts before those that it begins.
  for (const auto &[module, stage] : options.stages) {
    if (stage < 0 || stage >= numStages)
      return Error{"there is no stage " + std::to_string(stage) + " of " +
                   std::to_string(numStages) + " for '" + module + "'"};
    bool isUsed = false;
    for (TensorSpec &spec : specs) {
      if (isWithin(spec.name, module)) {
        spec.stage.index = stage;
        isUsed = true;
      }
    }
    if (!isUsed)
      return Error{source.path + " has no module or tensor '" + module + "'"};
  }

  std::set<int64_t> used;
  for (const TensorSpec &spec : specs)
    used.insert(spec.stage.index);
  if (std::ssize(used) < numStages && !keepsStages)
    return Error{"only " + std::to_string(used.size()) + " of " +
                 std::to_string(numStages) + " stages would have a tensor"};
  return ok();
}

Status checkpoint::checkNoStageIsMissing(const Checkpoint &checkpoint) {
  std::set<int64_t> stages;
  std::map<Layer, bool> hasShards;
  bool hasFinalNorm = false;
  for (const auto &[name, tensor] : checkpoint.tensors) {
    for (const StoredShard &shard : tensor.shards)
      if (shard.ranks)
        stages.insert(shard.ranks->pp.index);
    if (std::optional<Layer> layer = getLayer(name))
      hasShards[*layer] |= tensor.stage.has_value();
    else
      hasFinalNorm |= !tensor.stage && !isEmbedding(name);
  }
  int64_t stage = 0;
  while (stages.contains(stage))
    ++stage;
  // A last stage may have only a norm, which is stored whole, and a tied head.
  bool isWholeLastStage =
      stage == checkpoint.sizes.pp - 1 && hasFinalNorm &&
      std::ranges::all_of(hasShards, [](auto layer) { return layer.second; });
  if (checkpoint.listsTensors || stages.empty() ||
      stage == checkpoint.sizes.pp || isWholeLastStage)
    return ok();
  return Error{checkpoint.path + " has no shard of stage " +
               std::to_string(stage) + " of " +
               std::to_string(checkpoint.sizes.pp) +
               ", so that stage's tensors are missing; 'mw-ckpt merge "
               "--salvage' takes the rest"};
}
