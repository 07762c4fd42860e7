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

using namespace meshwright;
using namespace meshwright::checkpoint;
using nlohmann::json;

/// Of the entry `custom_metas.meshwright`.
static constexpr int64_t manifestVersion = 1;

static Status readCount(const json &value, const std::string &what,
                        int64_t least, int64_t &count) {
  if (value.is_null())
    return ok();
  if (!value.is_number_integer() || value < least || value > INT64_MAX / 2)
    return Error{"'" + what + "' must be an integer of at least " +
                 std::to_string(least) + ", not " + value.dump()};
  count = value.get<int64_t>();
  return ok();
}

static Result<std::vector<ShardName>> readManifest(const json &manifest,
                                                   Parallelism &sizes) {
  std::vector<ShardName> names;
  if (manifest.is_null())
    return names;
  const json &version = lookUp(manifest, {"version"});
  if (!version.is_number_integer())
    return Error{"'custom_metas.meshwright' has no version"};
  if (version > manifestVersion)
    return Error{"Meshwright's format version " + version.dump() +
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
  return names;
}

static Result<std::vector<ShardName>> readFields(const json &root,
                                                 Checkpoint &checkpoint) {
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
  checkpoint.metadata = root.dump();
  return readManifest(lookUp(root, {"custom_metas", "meshwright"}),
                      checkpoint.sizes);
}

Result<std::vector<ShardName>>
checkpoint::readMetadata(Checkpoint &checkpoint) {
  std::string path = fs::path(checkpoint.path) / metadataFileName;
  Result<json> root = readJsonObject(path);
  if (!root)
    return root.getError();
  Result<std::vector<ShardName>> names = readFields(*root, checkpoint);
  if (!names)
    return Error{path + ": " + names.getError().message};
  return names;
}

Result<std::string>
checkpoint::formatMetadata(const CheckpointWriter::Contents &contents) {
  const Checkpoint *origin = contents.origin;
  json root = {{"cp", 1},
               {"metas",
                {{"consumed_train_samples", 0},
                 {"consumed_tokens_total", 0},
                 {"last_stage_idx", nullptr},
                 {"data_stages", json::array()}}}};
  json manifest = {{"version", manifestVersion},
                   {"pp", contents.sizes.pp},
                   {"ep", contents.sizes.ep},
                   {"tensors", json::object()}};
  for (const TensorSpec &spec : contents.tensors)
    manifest["tensors"][std::string(getName(spec.object))].push_back(spec.name);
  try {
    if (origin && !origin->metadata.empty())
      root = json::parse(origin->metadata);
    root["version"] = contents.version.value_or(std::string(formatVersion));
    root["tp"] = contents.sizes.tp;
    root["dp"] = contents.sizes.dp;
    root["metas"]["last_train_step"] =
        (origin ? origin->step : 0) + contents.stepsTaken;
    root["custom_metas"]["meshwright"] = std::move(manifest);
    return root.dump(2) + "\n";
  } catch (const json::exception &error) {
    return Error{std::string("cannot write the metadata: ") + error.what()};
  }
}
