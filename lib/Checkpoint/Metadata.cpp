//===- Metadata.cpp - The file that describes a checkpoint ----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The file is nanotron's. What Meshwright adds is under `custom_metas`, which
// nanotron leaves to its users.
//
//===----------------------------------------------------------------------===//

#include "Checkpoint/Metadata.h"
#include "Checkpoint/Json.h"
#include "Checkpoint/SliceText.h"

#include <charconv>

using namespace meshwright;
using namespace meshwright::checkpoint;
using nlohmann::json;

/// Of the entry `custom_metas.meshwright`.
static constexpr int64_t manifestVersion = 1;

static Status readCount(const json &value, const std::string &what,
                        int64_t least, int64_t &count) {
  if (value.is_null())
    return ok();
  count = getInteger(value).value_or(-1);
  if (count < least)
    return Error{"'" + what + "' must be an integer of at least " +
                 std::to_string(least) + ", not " + value.dump()};
  return ok();
}

/// Null if there are none. The seed is text, since many JSON tools round a
/// number of 64 bits.
static json formatUnsavedInputs(const UnsavedInputs *inputs) {
  if (!inputs || (inputs->given.empty() && inputs->random.empty() &&
                  inputs->nextBatch == 0))
    return nullptr;
  json entry = {{"given", inputs->given},
                {"random", inputs->random},
                {"seed", std::to_string(inputs->seed)}};
  if (inputs->nextBatch != 0)
    entry["next_batch"] = inputs->nextBatch;
  return entry;
}

/// The name of an input that is not saved need not be UTF-8.
static std::string dump(const json &value, int indent) {
  return value.dump(indent, ' ', /*ensure_ascii=*/false,
                    json::error_handler_t::replace);
}

/// Values count here and not bytes, so an editor may save the file its own way.
static std::string formatRecord(int64_t step, const UnsavedInputs *inputs) {
  return dump(json::array({step, formatUnsavedInputs(inputs)}), /*indent=*/-1);
}

static Status readChecksums(const json &manifest, Checkpoint &checkpoint) {
  const json &id = lookUp(manifest, {"save"}),
             &entries = lookUp(manifest, {"checksums"});
  if (id.is_null() && entries.is_null())
    return ok();
  ChecksumList list;
  for (const auto &[path, text] : entries.items())
    if (text.is_string())
      list.emplace(path, text.get<std::string>());
  checkpoint.saveId = computeSaveId(
      list, formatRecord(checkpoint.step, &checkpoint.unsavedInputs));
  if (id != checkpoint.saveId)
    return Error{
        "the checksums, step or inputs are not those of the save " + id.dump() +
        ", so this file is damaged or edited; 'mw-ckpt reshard --salvage' "
        "copies the checkpoint without checking them"};
  for (auto &[path, text] : list)
    checkpoint.checksums.emplace(
        path, std::make_shared<FileChecksums>(std::move(text)));
  return ok();
}

static Status readUnsavedInputs(const json &entry, UnsavedInputs &inputs) {
  if (entry.is_null())
    return ok();
  Error error{"'custom_metas.meshwright.inputs' must have the lists of names "
              "'given' and 'random', and a 'seed' in quotes"};
  std::string seed;
  try {
    entry.at("given").get_to(inputs.given);
    entry.at("random").get_to(inputs.random);
    entry.at("seed").get_to(seed);
  } catch (const json::exception &) {
    return error;
  }
  std::from_chars(seed.data(), seed.data() + seed.size(), inputs.seed);
  if (seed != std::to_string(inputs.seed))
    return error;
  return readCount(lookUp(entry, {"next_batch"}), "next_batch", 0,
                   inputs.nextBatch);
}

static Result<std::vector<ShardName>>
readManifest(const json &manifest, Checkpoint &checkpoint, bool withChecksums) {
  Parallelism &sizes = checkpoint.sizes;
  std::vector<ShardName> names;
  if (manifest.is_null())
    return names;
  std::optional<int64_t> version = getInteger(lookUp(manifest, {"version"}));
  if (!version)
    return Error{"'custom_metas.meshwright' has no version"};
  if (*version > manifestVersion)
    return Error{"Meshwright's format version " + std::to_string(*version) +
                 " is newer than " + std::to_string(manifestVersion) +
                 ", the last that this release reads"};
  for (auto [key, size] :
       {std::pair("pp", &sizes.pp), std::pair("ep", &sizes.ep)})
    if (Status status = readCount(lookUp(manifest, {key}), key, 1, *size);
        !status)
      return status.getError();
  for (ObjectType object :
       {ObjectType::Model, ObjectType::Optimizer, ObjectType::Scheduler}) {
    for (const json &name : lookUp(manifest, {"tensors", getName(object)})) {
      if (!name.is_string())
        return Error{
            "'custom_metas.meshwright.tensors' must hold lists of names"};
      names.push_back({object, name.get<std::string>(), std::nullopt});
    }
  }
  Status status =
      readUnsavedInputs(lookUp(manifest, {"inputs"}), checkpoint.unsavedInputs);
  if (status && withChecksums)
    status = readChecksums(manifest, checkpoint);
  if (!status)
    return status.getError();
  return names;
}

static Result<std::vector<ShardName>>
readFields(json root, Checkpoint &checkpoint, bool withChecksums) {
  const json &version = lookUp(root, {"version"});
  if (!version.is_string())
    return Error{"'version' must be a string"};
  checkpoint.version = version.get<std::string>();
  for (const Status &status :
       {checkVersion(checkpoint.version),
        readCount(lookUp(root, {"tp"}), "tp", 1, checkpoint.sizes.tp),
        readCount(lookUp(root, {"dp"}), "dp", 1, checkpoint.sizes.dp),
        readCount(lookUp(root, {"metas", "last_train_step"}), "last_train_step",
                  0, checkpoint.step)})
    if (!status)
      return status.getError();
  for (const char *key : {"metas", "custom_metas"})
    if (const json &value = lookUp(root, {key});
        !value.is_null() && !value.is_object())
      return Error{std::string("'") + key + "' must be an object"};
  checkpoint.isFromNanotron = !lookUp(root, {"metas", "data_stages"}).empty();
  json manifest = std::exchange(root["custom_metas"]["meshwright"], nullptr);
  checkpoint.metadata = root.dump();
  return readManifest(manifest, checkpoint, withChecksums);
}

Result<std::vector<ShardName>> checkpoint::readMetadata(Checkpoint &checkpoint,
                                                        bool withChecksums) {
  std::string path = fs::path(checkpoint.path) / metadataFileName;
  Result<json> root = readJsonObject(path);
  if (!root)
    return root.getError();
  Result<std::vector<ShardName>> names =
      readFields(std::move(*root), checkpoint, withChecksums);
  if (!names)
    return Error{path + ": " + names.getError().message};
  return names;
}

Result<std::string>
checkpoint::formatMetadata(const CheckpointWriter::Contents &contents,
                           const ChecksumList &checksums) {
  const Checkpoint *origin = contents.origin;
  json root = {{"cp", 1},
               {"metas",
                {{"consumed_train_samples", 0},
                 {"consumed_tokens_total", 0},
                 {"last_stage_idx", nullptr},
                 {"data_stages", json::array()}}}};
  int64_t step = (origin ? origin->step : 0) + contents.stepsTaken;
  const UnsavedInputs *inputs = contents.unsavedInputs;
  if (!inputs && origin)
    inputs = &origin->unsavedInputs;
  json manifest = {
      {"version", manifestVersion},
      {"pp", contents.sizes.pp},
      {"ep", contents.sizes.ep},
      {"tensors", json::object()},
      {"save", computeSaveId(checksums, formatRecord(step, inputs))},
      {"checksums", checksums}};
  if (json entry = formatUnsavedInputs(inputs); !entry.is_null())
    manifest["inputs"] = std::move(entry);
  for (const TensorSpec &spec : contents.tensors)
    manifest["tensors"][std::string(getName(spec.object))].push_back(spec.name);
  try {
    if (origin && !origin->metadata.empty())
      root = json::parse(origin->metadata);
    root["version"] = contents.version.value_or(std::string(formatVersion));
    root["tp"] = contents.sizes.tp;
    root["dp"] = contents.sizes.dp;
    root["metas"]["last_train_step"] = step;
    root["custom_metas"]["meshwright"] = std::move(manifest);
    return dump(root, /*indent=*/2) + "\n";
  } catch (const json::exception &error) {
    return Error{std::string("cannot write the metadata: ") + error.what()};
  }
}
