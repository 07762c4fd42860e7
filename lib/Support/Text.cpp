//===- Text.cpp - Text as editors save it ---------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/Text.h"

#include <cstdint>
#include <iconv.h>

using namespace meshwright;

static constexpr std::string_view utf8Mark = "\xEF\xBB\xBF";

static bool isUtf16(std::string_view bytes) {
  return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
}

bool meshwright::hasByteOrderMark(std::string_view bytes) {
  return bytes.starts_with(utf8Mark) || isUtf16(bytes);
}

Result<std::string> meshwright::decodeText(std::string_view bytes) {
  if (!isUtf16(bytes))
    return std::string(
        bytes.substr(bytes.starts_with(utf8Mark) ? utf8Mark.size() : 0));
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1)
    return Error{"this system cannot read UTF-16; save the file as UTF-8"};
  std::string text(2 * bytes.size(), '\0');
  char *input = const_cast<char *>(bytes.data()), *output = text.data();
  size_t inputLeft = bytes.size(), outputLeft = text.size();
  iconv(converter, &input, &inputLeft, &output, &outputLeft);
  iconv_close(converter);
  if (inputLeft != 0)
    return Error{"the text is not valid UTF-16"};
  text.resize(text.size() - outputLeft);
  return text;
}
