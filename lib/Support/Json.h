//===- Json.h - JSON as people write it -------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_SUPPORT_JSON_H
#define MESHWRIGHT_LIB_SUPPORT_JSON_H

#include "meshwright/Sharding/Result.h"

#include <nlohmann/json.hpp>

namespace meshwright {

/// Parses a file that may have been edited: it may be in any encoding that
/// `decodeText` takes, and have comments and trailing commas. A key that an
/// object has twice is an error, and so is nesting beyond sane use. `Json`
/// may also be `nlohmann::ordered_json`.
template <typename Json = nlohmann::json>
Result<Json> parseEditedJson(std::string_view bytes);

} // namespace meshwright

#endif // MESHWRIGHT_LIB_SUPPORT_JSON_H
