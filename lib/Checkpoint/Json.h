//===- Json.h - Small JSON files --------------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_CHECKPOINT_JSON_H
#define MESHWRIGHT_LIB_CHECKPOINT_JSON_H

#include "Checkpoint/Files.h"

#include <fstream>
#include <nlohmann/json.hpp>

namespace meshwright::checkpoint {

/// Reads a file that holds a JSON object of sane size and depth.
inline Result<nlohmann::json> readJsonObject(const std::string &path) {
  constexpr int64_t maxSize = 100'000'000;
  constexpr int maxDepth = 100;
  Result<File> file = File::openRegular(path);
  if (!file)
    return file.getError();
  if (file->getIdentity().size > maxSize)
    return Error{path + ": too large for a checkpoint's metadata"};
  bool isTooDeep = false;
  nlohmann::json root;
  try {
    root = nlohmann::json::parse(std::ifstream(path),
                                 [&](int depth, auto, auto &) {
                                   return !(isTooDeep |= depth > maxDepth);
                                 });
  } catch (const nlohmann::json::exception &error) {
    // The line and the cause follow the exception's name in brackets.
    std::string message = error.what();
    return Error{path + ": not JSON: " + message.substr(message.find(' ') + 1)};
  }
  if (isTooDeep || !root.is_object())
    return Error{path + ": not a JSON object"};
  return root;
}

/// The value that `keys` lead to, or null.
inline const nlohmann::json &
lookUp(const nlohmann::json &root,
       std::initializer_list<std::string_view> keys) {
  static const nlohmann::json null;
  const nlohmann::json *value = &root;
  for (std::string_view key : keys) {
    auto found = value->find(std::string(key));
    if (found == value->end())
      return null;
    value = &*found;
  }
  return *value;
}

} // namespace meshwright::checkpoint

#endif // MESHWRIGHT_LIB_CHECKPOINT_JSON_H
