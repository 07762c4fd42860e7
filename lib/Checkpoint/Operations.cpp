//===- Operations.cpp - Verifying, merging and splitting ------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Checkpoint/Operations.h"
#include "Checkpoint/OtherFiles.h"
#include "Checkpoint/Read.h"
#include "Checkpoint/Rewrite.h"
#include "Checkpoint/SliceText.h"
#include "Checkpoint/StagedOutput.h"
#include "Checkpoint/TorchFiles.h"
#include "Checkpoint/Write.h"

#include <fcntl.h>
#include <set>

using namespace meshwright;
using namespace meshwright::checkpoint;

namespace {
/// Counts what is read of a checkpoint.
class Progress {
public:
  Progress(const Checkpoint &source, const OperationOptions &options)
      : callback(options.onProgress) {
    for (const auto &[name, tensor] : source.tensors)
      if (isKept(tensor, options))
        total += tensor.getByteSize();
  }

  TileReader getReader(const StoredTensor &tensor) {
    return
        [this, &tensor](const Tile &tile, std::byte *data, ArrayOrigin origin) {
          Status status = tensor.read(tile, data, origin);
          done += *tensor.type.getByteSize(tile.extents);
          return status && callback ? callback(done, total) : status;
        };
  }

private:
  const ProgressCallback &callback;
  uint64_t done = 0, total = 0;
};
} // namespace

Status checkpoint::verify(const Checkpoint &checkpoint,
                          const OperationOptions &options) {
  if (!options.weightsOnly)
    if (Status status = checkTorchFiles(checkpoint); !status)
      return status;
  Progress progress(checkpoint, options);
  std::vector<std::byte> buffer;
  for (const auto &[name, tensor] : checkpoint.tensors) {
    if (!isKept(tensor, options))
      continue;
    TileReader read = progress.getReader(tensor);
    Shape zeros(tensor.shape.size());
    Status status = forEachBlock(tensor.shape, tensor.type.getByteWidth(),
                                 [&](const Tile &block, size_t size) {
                                   buffer.resize(size);
                                   return read(block, buffer.data(),
                                               {block.extents, zeros});
                                 });
    if (!status)
      return status;
    // The tensor is not read from a shard that is empty, or repeats another.
    for (const StoredShard &shard : tensor.shards)
      if (status && shard.checksums)
        status = shard.checksums->checkAll(shard.path);
    if (!status)
      return inTensor(name, status.getError());
  }
  return ok();
}

Status checkpoint::merge(const Checkpoint &source, const std::string &path,
                         const OperationOptions &options) {
  // The transformers library refuses a file that names no framework.
  runtime::SafetensorsHeader header{{}, {{"format", "pt"}}};
  for (const auto &[name, tensor] : source.tensors)
    if (isKept(tensor, options))
      header.entries.push_back({name, tensor.type, tensor.shape});
  Result<std::string> text = header.encode();
  if (!text)
    return Error{path + ": " + text.getError().message};

  auto output =
      StagedOutput::begin(path, StagedOutput::Kind::File, options.overwrite);
  if (!output)
    return output.getError();
  Result<File> file = File::open((*output)->getPath(), O_WRONLY);
  Status status = file ? file->append(*text) : file.getError();
  Progress progress(source, options);
  for (const runtime::SafetensorsHeader::Entry &entry : header.entries)
    if (status)
      status = appendSlices(*file, getWholeSlices(entry.shape),
                            entry.type.getByteWidth(),
                            progress.getReader(*source.find(entry.name)));
  if (status)
    status = file->close();
  if (status)
    status = syncPath((*output)->getPath());
  if (status)
    status = (*output)->commit();
  if (status && !options.weightsOnly && !source.torchFiles.empty())
    warn(options, "the optimizer and scheduler state of " + source.path +
                      " is in torch.save files, and not in " + path);
  return status;
}

Result<CheckpointWriter>
checkpoint::beginOutput(const Checkpoint &source, const std::string &path,
                        const OperationOptions &options) {
  Result<std::string> hidden = StagedOutput::getHiddenPath(path);
  if (std::error_code ignored;
      hidden && fs::equivalent(*hidden, source.path, ignored))
    return Error{"writing " + path + " would remove the source, " +
                 source.path + "; give that another name first"};
  return CheckpointWriter::begin(path, options.overwrite);
}

Status checkpoint::checkOutput(const Checkpoint &source,
                               const std::string &path,
                               const OperationOptions &options) {
  Result<CheckpointWriter> writer = beginOutput(source, path, options);
  return writer ? ok() : writer.getError();
}

Status checkpoint::rewrite(const Checkpoint &source,
                           const CheckpointWriter &writer,
                           const std::string &path, const Mesh &mesh,
                           std::span<const TensorSpec> specs,
                           const OperationOptions &options) {
  for (const TensorSpec &spec : specs) {
    Result<const StoredTensor *> tensor = findMatching(source, spec);
    if (!tensor)
      return tensor.getError();
    if (Status status = checkSpec(spec); !status)
      return Error{(*tensor)->shards.front().path + ": " +
                   status.getError().message};
  }

  Progress progress(source, options);
  for (const TensorSpec &spec : specs) {
    TileReader read = progress.getReader(*source.find(spec.name));
    for (int64_t position = 0; position < mesh.getNumDevices(); ++position)
      if (std::optional<ShardPlan> plan = planShard(spec, mesh, position))
        if (Status status = writeShard(writer.getDirectory(), spec, *plan,
                                       source.version, read);
            !status)
          return status;
  }
  return copyOtherFiles(source, writer.getDirectory(), path);
}

Status checkpoint::split(const Checkpoint &source, const std::string &path,
                         const Mesh &mesh, std::span<const TensorSpec> specs,
                         const OperationOptions &options) {
  if (!source.torchFiles.empty() && !options.weightsOnly)
    return Error{source.path +
                 " has optimizer or scheduler state in torch.save files, which "
                 "follows no program's shardings; pass --weights-only to leave "
                 "it behind"};
  std::vector<TensorSpec> all;
  std::set<std::string_view> described;
  for (const TensorSpec &spec : specs) {
    described.insert(spec.name);
    if (!options.weightsOnly || spec.object == ObjectType::Model)
      all.push_back(spec);
  }
  for (const auto &[name, tensor] : source.tensors)
    if (!described.contains(name) && isKept(tensor, options))
      all.push_back({tensor.object, name, tensor.type, tensor.shape,
                     Layout::getReplicated(tensor.shape.size())});
  Result<CheckpointWriter> writer = beginOutput(source, path, options);
  if (!writer)
    return writer.getError();
  if (Status status = rewrite(source, *writer, path, mesh, all, options);
      !status)
    return status;
  return writer->commit(
      {all, getParallelism(mesh, all), 0, &source, source.version});
}
