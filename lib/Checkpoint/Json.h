//===- Json.h - Small JSON files --------------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_CHECKPOINT_JSON_H
#define MESHWRIGHT_LIB_CHECKPOINT_JSON_H

#include "Checkpoint/Files.h"

#include <nlohmann/json.hpp>

namespace meshwright::checkpoint {

/// Reads a file of sane size that holds an object, with `parseEditedJson`.
Result<nlohmann::json> readJsonObject(const std::string &path);

/// A whole number that is not negative, spelt as `2`, `2.0` or `"2"`.
std::optional<int64_t> getInteger(const nlohmann::json &value);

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
