//===- Reshard.cpp - Other numbers of tp, pp and expert ranks -------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A checkpoint does not say how its model is split in general, only how it was
// split once. The dimensions and chunks are found again from the slices.
//
//===----------------------------------------------------------------------===//

#include "Checkpoint/Rewrite.h"
#include "Checkpoint/Scan.h"
#include "Checkpoint/Stages.h"
#include "Checkpoint/TorchFiles.h"

#include <algorithm>
#include <numeric>
#include <set>

using namespace meshwright;
using namespace meshwright::checkpoint;

//===----------------------------------------------------------------------===//
// Dimensions and chunks
//===----------------------------------------------------------------------===//

/// The last dimension along which the first shard and that of the next `rank`
/// differ.
static std::optional<size_t> findVaryingDim(std::span<const StoredShard> shards,
                                            Rank Ranks::*rank) {
  Ranks ranks = *shards.front().ranks;
  ++(ranks.*rank).index;
  auto next = std::ranges::find(shards, ranks, &StoredShard::ranks);
  if (next == shards.end())
    return std::nullopt;
  const Shape &first = shards.front().slices.pairs.front().global.offsets;
  for (size_t dim = first.size(); dim-- > 0;)
    if (first[dim] != next->slices.pairs.front().global.offsets[dim])
      return dim;
  return std::nullopt;
}

/// The pairs of the first shard begin where the chunks do.
static Chunks findChunks(const ShardSlices &first, ShapeSpan shape) {
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    std::set<int64_t> bounds = {0, shape[dim]};
    for (const SlicePair &pair : first.pairs)
      bounds.insert(pair.global.offsets[dim]);
    if (first.pairs.size() < 2 || bounds.size() < 3)
      continue;
    Chunks chunks{dim, {}};
    std::adjacent_difference(std::next(bounds.begin()), bounds.end(),
                             std::back_inserter(chunks.sizes));
    return chunks;
  }
  return {};
}

/// `mesh` has the axes ep and tp.
static TensorSpec getSpec(const StoredTensor &tensor,
                          const Parallelism &sourceSizes, const Mesh &mesh) {
  TensorSpec spec{tensor.object, tensor.name, tensor.type, tensor.shape,
                  Layout::getReplicated(tensor.shape.size())};
  auto begin =
      std::ranges::find_if(tensor.shards, [](const StoredShard &shard) {
        return shard.ranks.has_value();
      });
  std::span<const StoredShard> shards(begin, tensor.shards.end());
  if (shards.empty())
    return spec;

  const StoredShard &first = shards.front();
  std::optional<size_t> expertDim = findVaryingDim(shards, &Ranks::expert);
  std::optional<size_t> tpDim = findVaryingDim(shards, &Ranks::tp);
  // Over one rank, a dimension is split if its slice has bounds.
  for (size_t dim = spec.shape.size(); dim-- > 0;)
    if (first.slices.isSplit[dim] && !tpDim && dim != expertDim)
      tpDim = dim;
  if (!tpDim && !expertDim)
    return spec;
  // With one expert rank, only nanotron's naming tells which tensors have
  // experts.
  if (first.ranks->expert.size > 1 ||
      (sourceSizes.ep == 1 && tensor.name.find("experts") != std::string::npos))
    spec.layout.dims[expertDim ? *expertDim : *tpDim].push_back(
        mesh.getAxis(0));
  spec.layout.dims[tpDim ? *tpDim : *expertDim].push_back(mesh.getAxis(1));
  spec.chunks = findChunks(first.slices, spec.shape);
  return spec;
}

static bool isEven(const TensorSpec &spec) {
  Shape local = getLocalShape(spec.shape, spec.layout, spec.chunks);
  for (size_t dim = 0; dim < local.size(); ++dim)
    if (local[dim] * getGroupSize(spec.layout.dims[dim]) != spec.shape[dim])
      return false;
  return true;
}

//===----------------------------------------------------------------------===//
// Resharding
//===----------------------------------------------------------------------===//

static Result<Parallelism> getTargetSizes(const Parallelism &source,
                                          const ReshardOptions &options) {
  Parallelism sizes{
      options.tp.value_or(source.tp), options.pp.value_or(source.pp),
      options.ep.value_or(source.ep), options.dp.value_or(source.dp)};
  // A slip of the keyboard should not fill the disk with empty shards.
  constexpr int64_t maxRanks = 1 << 16;
  for (auto [name, size] :
       {std::pair("tp", sizes.tp), std::pair("pp", sizes.pp),
        std::pair("ep", sizes.ep), std::pair("dp", sizes.dp)})
    if (size < 1 || size > maxRanks)
      return Error{name + (" must be from 1 to " + std::to_string(maxRanks)) +
                   ", not " + std::to_string(size)};
  if (sizes.tp * sizes.ep > maxRanks)
    return Error{"tp times ep must be at most " + std::to_string(maxRanks)};
  return sizes;
}

static void reportDoubts(const Checkpoint &source, const Parallelism &sizes,
                         std::span<const TensorSpec> specs,
                         const OperationOptions &options) {
  if (auto uneven = std::ranges::find_if_not(specs, isEven);
      uneven != specs.end())
    warn(options, "tensor '" + uneven->name +
                      "' does not divide evenly; Meshwright loads such shards, "
                      "but nanotron does not");
  for (auto [axis, name, size] :
       {std::tuple(0u, "ep", sizes.ep), std::tuple(1u, "tp", sizes.tp)}) {
    auto usesAxis = [axis](const TensorSpec &spec) {
      return std::ranges::count(spec.layout.getSplitAxes(), axis,
                                &AxisRef::axis) > 0;
    };
    if (size > 1 && std::ranges::none_of(specs, usesAxis))
      warn(options,
           source.path + " has no tensor that " + name +
               " would split; 'mw-ckpt split' takes shardings from a program");
  }
  if (!source.otherFiles.empty() && sizes != source.sizes)
    warn(options, std::to_string(source.otherFiles.size()) +
                      " other file(s), such as " + source.otherFiles.front() +
                      ", are copied unchanged, and may name the old sizes");
}

Status checkpoint::reshard(const Checkpoint &source, const std::string &path,
                           const ReshardOptions &options) {
  Result<Parallelism> sizes = getTargetSizes(source.sizes, options);
  if (!sizes)
    return sizes.getError();
  bool hasTorchState = !source.torchFiles.empty() && !options.weightsOnly;
  if (hasTorchState && !options.writeTorchFiles)
    return Error{source.path +
                 " has optimizer or scheduler state in torch.save files, which "
                 "only PyTorch can read. Run 'python -m meshwright.checkpoint "
                 "reshard' with the same arguments to reshard it too, or pass "
                 "--weights-only to leave it behind"};

  Mesh mesh = *Mesh::create({{"ep", sizes->ep}, {"tp", sizes->tp}});
  std::vector<TensorSpec> specs;
  for (const auto &[name, tensor] : source.tensors)
    if (isKept(tensor, options))
      specs.push_back(getSpec(tensor, source.sizes, mesh));
  if (Status status = assignStages(source, options, sizes->pp, specs); !status)
    return status;
  Result<CheckpointWriter> writer = beginOutput(source, path, options);
  if (!writer)
    return writer.getError();
  if (hasTorchState)
    if (Status status = checkTorchFiles(source); !status)
      return status;
  if (Status status = rewrite(source, *writer, path, mesh, specs, options);
      !status)
    return status;

  if (hasTorchState) {
    Checkpoint unfinished;
    unfinished.path = writer->getDirectory();
    unfinished.version = source.version;
    unfinished.sizes = *sizes;
    if (Status status = scanFiles(unfinished, {}); !status)
      return status;
    for (const TensorSpec &spec : specs)
      unfinished.tensors.at(spec.name).stage = spec.stage.index;
    if (Status status = options.writeTorchFiles(unfinished); !status)
      return status;
  }
  Status status = writer->commit({specs, *sizes, 0, &source, source.version});
  if (status)
    reportDoubts(source, *sizes, specs, options);
  return status;
}
