//===- Json.cpp - Small JSON files ----------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Checkpoint/Json.h"
#include "Checkpoint/Scanner.h"
#include "Support/Json.h"

#include <cmath>
#include <fstream>

using namespace meshwright;
using namespace meshwright::checkpoint;
using nlohmann::json;

Result<json> checkpoint::readJsonObject(const std::string &path) {
  constexpr int64_t maxSize = 1'000'000'000;
  Result<File> file = File::openRegular(path);
  if (!file)
    return file.getError();
  int64_t size = file->getIdentity().size;
  if (size > maxSize)
    return Error{path + ": too large for a checkpoint's metadata"};
  std::string bytes(size, '\0');
  if (!std::ifstream(path).read(bytes.data(), size))
    return getSystemError(path, "read");

  Result<json> root = parseEditedJson(bytes);
  if (!root)
    return Error{path + ": " + root.getError().message};
  if (!root->is_object())
    return Error{path + ": not a JSON object"};
  return root;
}

std::optional<int64_t> checkpoint::getInteger(const json &value) {
  // A double holds every whole number up to this.
  constexpr int64_t most = int64_t{1} << 53;
  int64_t number = -1;
  if (value.is_string()) {
    Scanner scanner{value.get_ref<const std::string &>()};
    if (!scanner.consume(number) || !scanner.rest.empty())
      return std::nullopt;
  } else if (value.is_number()) {
    auto real = value.get<double>();
    if (std::abs(real) <= most && real == std::trunc(real))
      number = static_cast<int64_t>(real);
  }
  return number >= 0 && number <= most ? std::optional(number) : std::nullopt;
}
