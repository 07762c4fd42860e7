//===- Checkpoint.cpp - Reading a checkpoint ------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Checkpoint/Checkpoint.h"
#include "Checkpoint/Checksums.h"
#include "Checkpoint/Coverage.h"
#include "Checkpoint/HuggingFace.h"
#include "Checkpoint/Metadata.h"
#include "Checkpoint/OtherFiles.h"
#include "Checkpoint/Read.h"
#include "Checkpoint/Scan.h"
#include "Checkpoint/SliceText.h"
#include "Checkpoint/Stages.h"

#include <algorithm>
#include <unistd.h>

using namespace meshwright;
using namespace meshwright::checkpoint;
using runtime::SafetensorsHeader;

static Result<SafetensorsHeader> readHeader(const std::string &path,
                                            FileIdentity &identity) {
  Result<File> file = File::openRegular(path);
  if (!file)
    return file.getError();
  identity = file->getIdentity();
  std::unique_ptr<FILE, int (*)(FILE *)> stream(fdopen(dup(file->get()), "rb"),
                                                std::fclose);
  if (!stream)
    return getSystemError(path, "read");
  // A buffer would read on into data that may be another rank's.
  std::setvbuf(stream.get(), nullptr, _IONBF, 0);
  Result<SafetensorsHeader> header = SafetensorsHeader::read(stream.get());
  if (!header)
    return Error{path + ": " + header.getError().message};
  // NumPy's limit. Some of the work recurses over dimensions.
  constexpr size_t maxRank = 64;
  for (const SafetensorsHeader::Entry &entry : header->entries)
    if (entry.shape.size() > maxRank)
      return Error{path + ": '" + entry.name + "' has more than " +
                   std::to_string(maxRank) + " dimensions"};
  return header;
}

/// Adds the one shard of `part` to the tensor of its name.
static Status addShard(Checkpoint &checkpoint, StoredTensor part) {
  auto [entry, isNew] = checkpoint.tensors.try_emplace(part.name, part);
  StoredTensor &tensor = entry->second;
  if (isNew)
    return ok();
  const std::string &path = part.shards.front().path,
                    &firstPath = tensor.shards.front().path;
  if (part.object != tensor.object)
    return Error{path + " and " + firstPath +
                 " are different objects of one name"};
  if (part.type != tensor.type || part.shape != tensor.shape)
    return Error{path + " is part of a " +
                 part.type.formatTensorType(part.shape) + ", but " + firstPath +
                 " of a " + tensor.type.formatTensorType(tensor.shape)};
  tensor.shards.push_back(std::move(part.shards.front()));
  return ok();
}

static Status readShard(Checkpoint &checkpoint, const std::string &relativePath,
                        const ShardName &name) {
  std::string path = fs::path(checkpoint.path) / relativePath;
  StoredShard shard{path, name.ranks, {}, 0, {}};
  if (auto found = checkpoint.checksums.find(relativePath);
      found != checkpoint.checksums.end())
    shard.checksums = found->second;
  else if (!checkpoint.checksums.empty())
    return getForeignFileError(path);
  Result<SafetensorsHeader> header = readHeader(path, shard.identity);
  if (!header)
    return header.getError();
  if (header->entries.size() != 1 || header->entries.front().name != "data")
    return Error{path + ": a shard must hold one tensor, named 'data'"};
  const SafetensorsHeader::Entry &entry = header->entries.front();
  shard.dataOffset = entry.begin;

  Shape shape = entry.shape;
  // A shard that has been renamed must not pass for the whole tensor.
  Result<ShardSlices> slices =
      name.ranks || hasSlices(header->metadata)
          ? parseShardMetadata(header->metadata, entry.shape, shape)
          : getWholeSlices(shape);
  if (!slices)
    return Error{path + ": " + slices.getError().message};
  if (Result<uint64_t> size = entry.type.getByteSize(shape); !size)
    return Error{path + ": " + size.getError().message};
  shard.slices = std::move(*slices);
  return addShard(checkpoint, {name.object,
                               name.tensor,
                               entry.type,
                               std::move(shape),
                               {std::move(shard)}});
}

/// Files `path`, which is relative to the checkpoint, under what it is.
static Status addFile(Checkpoint &checkpoint, const std::string &path) {
  FileKind kind = classifyFile(path);
  if (kind == FileKind::Torch)
    checkpoint.torchFiles.push_back(path);
  if (kind == FileKind::Other)
    checkpoint.otherFiles.push_back(path);
  if (kind != FileKind::Shard)
    return ok();

  std::string folder = path.substr(0, path.find('/'));
  std::string fullPath = fs::path(checkpoint.path) / path;
  Result<ShardName> name = parseShardPath(path.substr(folder.size() + 1));
  if (!name)
    return Error{fullPath + ": " + name.getError().message};
  if (getName(name->object) != folder)
    return Error{fullPath + ": a shard in this folder is named " + folder +
                 "_NAME.safetensors"};
  if (Result<std::string> valid = getShardPath(*name); !valid)
    return Error{fullPath + ": " + valid.getError().message};
  if (Status status = readShard(checkpoint, path, *name); !status)
    return inTensor(name->tensor, status.getError());
  return ok();
}

static Status finishTensors(Checkpoint &checkpoint) {
  for (auto &[name, tensor] : checkpoint.tensors) {
    std::ranges::sort(tensor.shards, {}, [](const StoredShard &shard) {
      return std::tie(shard.ranks, shard.path);
    });
    if (Status status = findPieces(tensor); !status)
      return status;
    for (const StoredShard &shard : tensor.shards) {
      if (!shard.ranks)
        continue;
      tensor.stage = tensor.stage.value_or(shard.ranks->pp.index);
      checkpoint.sizes.pp = std::max(checkpoint.sizes.pp, shard.ranks->pp.size);
      checkpoint.sizes.ep =
          std::max(checkpoint.sizes.ep, shard.ranks->expert.size);
    }
  }
  return ok();
}

Status checkpoint::scanFiles(Checkpoint &checkpoint,
                             std::span<const ShardName> expected) {
  Result<std::vector<std::string>> files = listFiles(checkpoint.path);
  if (!files)
    return files.getError();
  for (const std::string &path : *files)
    if (Status status = addFile(checkpoint, path); !status)
      return status;
  for (const ShardName &name : expected) {
    Result<std::string> path = getShardPath(name);
    if (!path)
      return Error{(fs::path(checkpoint.path) / metadataFileName).string() +
                   ": " + path.getError().message};
    if (!checkpoint.find(name.tensor))
      return inTensor(
          name.tensor,
          {(fs::path(checkpoint.path) / getName(name.object) / *path).string() +
           " is missing, and there are no shards in its place"});
  }
  if (Status status = finishTensors(checkpoint); !status)
    return status;
  // The shards that are left may cover their tensor without one that was saved.
  for (const auto &[path, checksums] : checkpoint.checksums)
    if (classifyFile(path) == FileKind::Shard &&
        !std::ranges::binary_search(*files, path))
      return Error{(fs::path(checkpoint.path) / path).string() + " is missing"};
  return ok();
}

Result<Checkpoint> Checkpoint::open(const std::string &path, bool salvage) {
  std::error_code error;
  if (!fs::is_directory(path, error))
    return Error{path + ": " +
                 (error ? "cannot read: " + error.message()
                        : "a checkpoint is a directory, and this is a file")};
  if (!fs::exists(fs::path(path) / metadataFileName, error) && !error)
    return Error{path + ": not a checkpoint, or an unfinished one: it has no " +
                 metadataFileName};

  Checkpoint checkpoint;
  checkpoint.path = path;
  Result<std::vector<ShardName>> listed =
      readMetadata(checkpoint, /*withChecksums=*/!salvage);
  if (!listed)
    return listed.getError();
  checkpoint.listsTensors = !listed->empty();
  if (Status status = scanFiles(checkpoint, *listed); !status)
    return status.getError();
  if (checkpoint.tensors.empty())
    return Error{path + ": the checkpoint has no tensors"};
  if (!salvage)
    if (Status status = checkNoStageIsMissing(checkpoint); !status)
      return status.getError();
  return checkpoint;
}

Result<Checkpoint> Checkpoint::openFiles(std::span<const std::string> paths) {
  Checkpoint checkpoint;
  checkpoint.version = formatVersion;
  for (const std::string &path : paths) {
    checkpoint.path += (checkpoint.path.empty() ? "" : ", ") + path;
    FileIdentity identity;
    Result<SafetensorsHeader> header = readHeader(path, identity);
    if (!header)
      return header.getError();
    for (const auto &[name, type, shape, begin, end] : header->entries) {
      StoredShard shard{path, std::nullopt, getWholeSlices(shape), begin,
                        identity};
      if (Status status = addShard(
              checkpoint,
              {ObjectType::Model, name, type, shape, {std::move(shard)}});
          !status)
        return inTensor(name, status.getError());
    }
  }
  if (Status status = finishTensors(checkpoint); !status)
    return status.getError();
  return checkpoint;
}

Result<Checkpoint> Checkpoint::openAny(const std::string &path, bool salvage) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored))
    return path.ends_with(".json") ? openIndex(path) : openFiles({&path, 1});
  if (fs::exists(fs::path(path) / metadataFileName, ignored))
    return open(path, salvage);
  Result<std::string> weights = findWeights(path);
  return weights ? openAny(*weights) : weights.getError();
}

const StoredTensor *Checkpoint::find(std::string_view name) const {
  auto found = tensors.find(name);
  return found == tensors.end() ? nullptr : &found->second;
}
