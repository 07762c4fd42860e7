//===- Writer.cpp - Writing a checkpoint ----------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Checkpoint/Writer.h"
#include "Checkpoint/Metadata.h"
#include "Checkpoint/Nanotron.h"
#include "Checkpoint/Read.h"
#include "Checkpoint/Scan.h"
#include "Checkpoint/SliceText.h"
#include "Checkpoint/StagedOutput.h"
#include "Checkpoint/TorchFiles.h"
#include "Checkpoint/Write.h"

#include <algorithm>
#include <cstring>
#include <ranges>

using namespace meshwright;
using namespace meshwright::checkpoint;

//===----------------------------------------------------------------------===//
// From a sharding to files
//===----------------------------------------------------------------------===//

Status checkpoint::checkSpec(const TensorSpec &spec) {
  if (Result<std::string> path =
          getShardPath({spec.object, spec.name, std::nullopt});
      !path)
    return path.getError();
  // A file's name has 255 bytes, and needs room for the object and the ranks.
  constexpr int64_t maxPartSize = 160, maxNameSize = 2000;
  if (std::ssize(spec.name) > maxNameSize ||
      std::ranges::any_of(std::views::split(spec.name, '.'), [](auto part) {
        return std::ssize(part) > maxPartSize;
      }))
    return inTensor(spec.name,
                    {"a name may have " + std::to_string(maxNameSize) +
                     " bytes, and " + std::to_string(maxPartSize) +
                     " between two dots"});
  // What is saved must be able to be listed and merged.
  runtime::SafetensorsHeader header{{{spec.name, spec.type, spec.shape}}, {}};
  if (Result<std::string> text = header.encode(); !text)
    return text.getError();
  if (spec.layout.dims.size() != spec.shape.size())
    return inTensor(spec.name, {"its layout has another rank than its shape"});
  if (!spec.layout.unreduced.empty())
    return inTensor(spec.name,
                    {"a checkpoint cannot hold a value that is unreduced"});
  if (Status status = checkChunks(spec.chunks, spec.shape); !status)
    return inTensor(spec.name, status.getError());
  return ok();
}

/// The axis named `ep` gives the expert rank, and all others that split the
/// tensor give the tp rank. The dimension that the axis named `tp` splits
/// counts fastest, which is how `reshard` knows it again.
static Ranks getRanks(const TensorSpec &spec, const Mesh &mesh,
                      int64_t position) {
  auto isNamed = [&](std::string_view name) {
    return [&mesh, name](const AxisRef &ref) {
      return mesh.getAxes()[ref.axis].name == name;
    };
  };
  std::vector<AxisList> dims = spec.layout.dims;
  auto tpDim = std::ranges::find_if(dims, [&](const AxisList &axes) {
    return std::ranges::any_of(axes, isNamed("tp"));
  });
  if (tpDim != dims.end())
    std::rotate(tpDim, std::next(tpDim), dims.end());
  AxisList expertAxes, otherAxes;
  for (const AxisRef &ref : flattenAxes(dims))
    (isNamed("ep")(ref) ? expertAxes : otherAxes).push_back(ref);
  auto getRank = [&](AxisSpan axes) {
    return Rank{mesh.getIndexInGroup(position, axes), getGroupSize(axes)};
  };
  return {spec.stage, getRank(otherAxes), getRank(expertAxes)};
}

std::optional<ShardPlan> checkpoint::planShard(const TensorSpec &spec,
                                               const Mesh &mesh,
                                               int64_t position) {
  AxisList splitAxes = spec.layout.getSplitAxes();
  int64_t firstReplica = 0;
  for (const AxisRef &ref : splitAxes)
    firstReplica +=
        mesh.getIndexInGroup(position, {&ref, 1}) * mesh.getStride(ref);
  if (position != firstReplica)
    return std::nullopt;

  ShardName name{spec.object, spec.name, std::nullopt};
  if (!splitAxes.empty())
    name.ranks = getRanks(spec, mesh, position);
  ShardPlan plan{fs::path(getName(spec.object)) / *getShardPath(name),
                 splitAxes.empty(),
                 {}};
  ShardSlices &slices = plan.slices;
  for (const AxisList &axes : spec.layout.dims)
    slices.isSplit.push_back(!axes.empty());

  bool hasChunks = !spec.chunks.empty() && slices.isSplit[spec.chunks.dim];
  slices.pairs =
      getSlicePairs(spec.shape, spec.layout, hasChunks ? spec.chunks : Chunks(),
                    mesh, position);
  slices.shape = slices.pairs.front().global.extents;
  if (hasChunks) {
    // A file has no padding between the chunks.
    size_t dim = spec.chunks.dim;
    slices.shape[dim] = 0;
    for (SlicePair &pair : slices.pairs) {
      pair.localOffsets[dim] = slices.shape[dim];
      slices.shape[dim] += pair.global.extents[dim];
    }
  }
  return plan;
}

Parallelism checkpoint::getParallelism(const Mesh &mesh,
                                       std::span<const TensorSpec> specs) {
  Parallelism sizes;
  int64_t mostShards = 1;
  for (const TensorSpec &spec : specs) {
    Ranks ranks = getRanks(spec, mesh, 0);
    sizes.tp = std::max(sizes.tp, ranks.tp.size);
    sizes.ep = std::max(sizes.ep, ranks.expert.size);
    sizes.pp = std::max(sizes.pp, ranks.pp.size);
    mostShards = std::max(mostShards, ranks.tp.size * ranks.expert.size);
  }
  sizes.dp = mesh.getNumDevices() / mostShards;
  return sizes;
}

Status checkpoint::appendSlices(File &file, const ShardSlices &slices,
                                size_t byteWidth, const TileReader &read,
                                ChecksumWriter *checksums) {
  std::vector<std::byte> buffer;
  return forEachBlock(
      slices.shape, byteWidth, [&](const Tile &block, size_t size) -> Status {
        buffer.resize(size);
        for (const auto &[localOffsets, global] : slices.pairs) {
          // With the roles exchanged, the pair is restricted by its local side.
          std::optional<SlicePair> part = restrictTo(
              {global.offsets, {localOffsets, global.extents}}, block);
          if (!part)
            continue;
          auto &[offsets, extents] = part->global;
          std::ranges::transform(offsets, block.offsets, offsets.begin(),
                                 std::minus());
          if (Status status = read({part->localOffsets, extents}, buffer.data(),
                                   {block.extents, offsets});
              !status)
            return status;
        }
        if (checksums)
          checksums->add(buffer);
        return file.append(buffer);
      });
}

Status checkpoint::writeShard(const std::string &directory,
                              const TensorSpec &spec, const ShardPlan &plan,
                              std::string_view version,
                              const TileReader &read) {
  runtime::SafetensorsHeader header{{{"data", spec.type, plan.slices.shape}},
                                    {}};
  if (!plan.isWhole)
    header.metadata = formatShardMetadata(plan.slices, spec.shape, version);
  Result<File> file = File::create(fs::path(directory) / plan.path);
  if (!file)
    return inTensor(spec.name, file.getError());
  std::string text = *header.encode();
  ChecksumWriter checksums;
  checksums.add(std::as_bytes(std::span(text)));
  Status status = file->append(text);
  if (status)
    status = appendSlices(*file, plan.slices, spec.type.getByteWidth(), read,
                          &checksums);
  if (status)
    status = file->close();
  return status ? leaveChecksums(file->getPath(), checksums.finish()) : status;
}

//===----------------------------------------------------------------------===//
// A device's shards
//===----------------------------------------------------------------------===//

/// Returns the shape of a device's shard, if that is `size` bytes large.
static Result<Shape> getShardShape(const TensorSpec &spec, size_t size) {
  if (Status status = checkSpec(spec); !status)
    return status.getError();
  Shape shape = getLocalShape(spec.shape, spec.layout, spec.chunks);
  if (size != *spec.type.getByteSize(shape))
    return inTensor(
        spec.name, {"a shard is a " + spec.type.formatTensorType(shape) +
                    ", but its buffer has " + std::to_string(size) + " bytes"});
  return shape;
}

Result<const StoredTensor *>
checkpoint::findMatching(const Checkpoint &checkpoint, const TensorSpec &spec) {
  const StoredTensor *tensor = checkpoint.find(spec.name);
  if (!tensor)
    return Error{checkpoint.path + " has no tensor '" + spec.name + "'"};
  if (tensor->type != spec.type || tensor->shape != spec.shape)
    return inTensor(spec.name,
                    {"expected a " + spec.type.formatTensorType(spec.shape) +
                     ", but " + checkpoint.path + " has a " +
                     tensor->type.formatTensorType(tensor->shape)});
  return tensor;
}

Status checkpoint::loadShard(const Checkpoint &checkpoint,
                             const TensorSpec &spec, const Mesh &mesh,
                             int64_t position, std::span<std::byte> shard) {
  Result<const StoredTensor *> tensor = findMatching(checkpoint, spec);
  if (!tensor)
    return tensor.getError();
  Result<Shape> shape = getShardShape(spec, shard.size());
  if (!shape)
    return shape.getError();
  for (const SlicePair &pair :
       getSlicePairs(spec.shape, spec.layout, spec.chunks, mesh, position))
    if (Status status = (*tensor)->read(pair.global, shard.data(),
                                        {*shape, pair.localOffsets});
        !status)
      return status;
  return ok();
}

/// Reads from `bytes`, an array of `shape` that holds `pairs`.
static TileReader getMemoryReader(const std::byte *bytes, size_t width,
                                  Shape shape, std::vector<SlicePair> pairs) {
  return [=](const Tile &tile, std::byte *data, ArrayOrigin origin) {
    for (const SlicePair &pair : pairs) {
      std::optional<SlicePair> part = restrictTo(pair, tile);
      if (!part)
        continue;
      forEachRun(part->global.extents, {shape, part->localOffsets},
                 {origin.shape, getOffsetsIn(origin, tile, part->global)},
                 [&](size_t from, size_t to, size_t count) {
                   std::memcpy(data + to * width, bytes + from * width,
                               count * width);
                 });
    }
    return ok();
  };
}

Status checkpoint::saveShards(const std::string &path, const Mesh &mesh,
                              int64_t position,
                              std::span<const DeviceShard> shards) {
  Result<std::string> directory = StagedOutput::getHiddenPath(path);
  if (!directory)
    return directory.getError();
  if (std::error_code ignored; !fs::is_directory(*directory, ignored))
    return Error{*directory +
                 " is not there: no writer has begun the checkpoint, or this "
                 "process sees another file system"};

  std::vector<std::string> written;
  for (const auto &[spec, bytes] : shards) {
    Result<Shape> shape = getShardShape(spec, bytes.size());
    if (!shape)
      return shape.getError();
    std::optional<ShardPlan> plan = planShard(spec, mesh, position);
    if (!plan)
      continue;
    TileReader read = getMemoryReader(
        bytes.data(), spec.type.getByteWidth(), *shape,
        getSlicePairs(spec.shape, spec.layout, spec.chunks, mesh, position));
    if (Status status =
            writeShard(*directory, spec, *plan, formatVersion, read);
        !status)
      return status;
    written.push_back(fs::path(*directory) / plan->path);
  }
  // The process that commits cannot flush another host's cache.
  for (const std::string &file : written)
    if (Status status = syncPath(file); !status)
      return status;
  return ok();
}

//===----------------------------------------------------------------------===//
// CheckpointWriter
//===----------------------------------------------------------------------===//

CheckpointWriter::CheckpointWriter(std::unique_ptr<StagedOutput> output)
    : output(std::move(output)) {}
CheckpointWriter::CheckpointWriter(CheckpointWriter &&) noexcept = default;
CheckpointWriter::~CheckpointWriter() = default;

Result<CheckpointWriter> CheckpointWriter::begin(const std::string &path,
                                                 bool overwrite) {
  auto output =
      StagedOutput::begin(path, StagedOutput::Kind::Directory, overwrite);
  if (!output)
    return output.getError();
  return CheckpointWriter(std::move(*output));
}

const std::string &CheckpointWriter::getDirectory() const {
  return output->getPath();
}

/// Gives the files of `written` their final names, and lists their checksums.
static Result<ChecksumList> finishFiles(const Checkpoint &written,
                                        const Checkpoint *origin) {
  ChecksumList list;
  auto add = [&](const fs::path &path, const fs::path &finalPath) -> Status {
    Result<std::string> text = takeChecksums(path);
    if (!text)
      return text.getError();
    list.emplace(finalPath.lexically_relative(written.path), std::move(*text));
    std::error_code error;
    if (path != finalPath)
      fs::rename(path, finalPath, error);
    return error ? Status(getFileError(finalPath, "write", error)) : ok();
  };
  for (const auto &[name, tensor] : written.tensors)
    for (const StoredShard &shard : tensor.shards)
      if (Status status =
              add(shard.path, getPathForNanotron(tensor, shard, origin));
          !status)
        return status.getError();
  for (const std::string &name : written.torchFiles)
    if (fs::path path = fs::path(written.path) / name; isTorchArchive(name))
      if (Status status = add(path, path); !status)
        return status.getError();
  return list;
}

Status CheckpointWriter::commit(const Contents &contents) {
  if (contents.tensors.empty())
    return Error{"there are no tensors to save"};
  std::vector<ShardName> expected;
  for (const TensorSpec &spec : contents.tensors)
    expected.push_back({spec.object, spec.name, std::nullopt});
  Checkpoint written;
  written.path = getDirectory();
  if (Status status = scanFiles(written, expected); !status)
    return status;
  if (Status status = checkTorchFiles(written); !status)
    return status;
  Result<ChecksumList> checksums = finishFiles(written, contents.origin);
  if (!checksums)
    return checksums.getError();
  Result<std::string> metadata = formatMetadata(contents, *checksums);
  if (!metadata)
    return metadata.getError();

  // Were the metadata to reach the disk first, a crash could leave a directory
  // that opens but has lost data.
  if (Status status = syncTree(getDirectory()); !status)
    return status;
  std::string path = fs::path(getDirectory()) / metadataFileName;
  Result<File> file = File::create(path);
  Status status = file ? file->append(*metadata) : file.getError();
  for (const std::string &written : {path, getDirectory()})
    if (status)
      status = syncPath(written);
  return status ? output->commit() : status;
}
