//===- Json.cpp - JSON as people write it ---------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/Json.h"
#include "Support/Text.h"

#include <algorithm>
#include <set>

using namespace meshwright;

/// Editors that allow comments in JSON also allow a comma after the last entry.
/// Spaces replace those, so that errors keep their places.
static std::string blankTrailingCommas(std::string text) {
  size_t comma = std::string::npos;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.compare(i, 2, "//") == 0) {
      i = std::min(text.find_first_of("\r\n", i), text.size());
    } else if (text.compare(i, 2, "/*") == 0) {
      i = std::min(text.find("*/", i + 2), text.size()) + 1;
    } else if (!std::isspace(static_cast<unsigned char>(text[i]))) {
      if (comma != std::string::npos && (text[i] == '}' || text[i] == ']'))
        text[comma] = ' ';
      comma = text[i] == ',' ? i : std::string::npos;
      if (text[i] == '"')
        for (++i; i < text.size() && text[i] != '"'; ++i)
          i += text[i] == '\\';
    }
  }
  return text;
}

template <typename Json>
Result<Json> meshwright::parseEditedJson(std::string_view bytes) {
  Result<std::string> text = decodeText(bytes);
  if (!text)
    return text.getError();
  // The library copies values by recursion.
  constexpr int maxDepth = 100;
  std::string fault;
  std::vector<std::set<std::string>> keys;
  auto observe = [&](int depth, typename Json::parse_event_t event,
                     const Json &value) {
    if (depth > maxDepth)
      fault = "the values are nested too deeply";
    if (!fault.empty())
      return false;
    if (event == Json::parse_event_t::object_start)
      keys.emplace_back();
    else if (event == Json::parse_event_t::object_end)
      keys.pop_back();
    else if (event == Json::parse_event_t::key &&
             !keys.back().insert(value.template get<std::string>()).second)
      fault = "'" + value.template get<std::string>() + "' is given twice";
    return true;
  };
  try {
    Json root = Json::parse(blankTrailingCommas(std::move(*text)), observe,
                            /*allow_exceptions=*/true,
                            /*ignore_comments=*/true);
    if (!fault.empty())
      return Error{fault};
    return root;
  } catch (const nlohmann::json::exception &error) {
    // The text begins with the library's code for the error, in brackets.
    std::string message = error.what();
    return Error{"not JSON: " + message.substr(message.find("] ") + 2)};
  }
}

template Result<nlohmann::json> meshwright::parseEditedJson(std::string_view);
template Result<nlohmann::ordered_json>
    meshwright::parseEditedJson(std::string_view);
