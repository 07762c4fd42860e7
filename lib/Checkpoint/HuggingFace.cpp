//===- HuggingFace.cpp - A model as Hugging Face stores it ----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Checkpoint/HuggingFace.h"
#include "Checkpoint/Json.h"
#include "Checkpoint/Metadata.h"

#include <set>

using namespace meshwright;
using namespace meshwright::checkpoint;

Result<std::string> checkpoint::findWeights(const std::string &folder) {
  // Other files count only where none has a name that transformers looks for.
  std::set<std::string> usual, others;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error);
       !error && entry != fs::end(entry); entry.increment(error)) {
    std::string name = entry->path().filename();
    bool isPart = name.find("-of-") != name.npos;
    if (name == "model.safetensors" || name == "model.safetensors.index.json")
      usual.insert(name);
    else if (!name.starts_with('.') && !isPart &&
             (name.ends_with(".safetensors") ||
              name.ends_with(".safetensors.index.json")))
      others.insert(name);
  }
  if (error)
    return getFileError(folder, "read", error);
  const std::set<std::string> &found = usual.empty() ? others : usual;
  if (found.empty())
    return Error{folder + ": neither a finished checkpoint, which has a " +
                 metadataFileName +
                 ", nor a Hugging Face model with a model.safetensors or a "
                 "model.safetensors.index.json"};
  if (found.size() > 1)
    return Error{folder + " has both " + *found.begin() + " and " +
                 *found.rbegin() + "; name the one that you mean"};
  return (fs::path(folder) / *found.begin()).string();
}

Result<Checkpoint> checkpoint::openIndex(const std::string &path) {
  Result<nlohmann::json> index = readJsonObject(path);
  if (!index)
    return index.getError();
  const nlohmann::json &weightMap = lookUp(*index, {"weight_map"});
  if (!weightMap.is_object() || weightMap.empty())
    return Error{path + ": not the index of a model: it has no 'weight_map'"};

  std::set<std::string> files;
  for (const auto &[name, value] : weightMap.items()) {
    fs::path file = value.is_string() ? value.get<std::string>() : "";
    if (file.empty() || file.is_absolute() ||
        *file.lexically_normal().begin() == "..")
      return Error{path + ": tensor '" + name +
                   "' must be in a file of the index's folder, not in " +
                   value.dump()};
    files.insert(fs::path(path).parent_path() / file);
  }
  Result<Checkpoint> model =
      Checkpoint::openFiles(std::vector(files.begin(), files.end()));
  if (!model)
    return model;
  for (const auto &[name, file] : weightMap.items())
    if (!model->find(name))
      return Error{path + ": tensor '" + name + "' is not in " +
                   file.get<std::string>()};
  model->path = path;
  return model;
}
