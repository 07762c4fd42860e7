//===- Text.h - Text as editors save it -------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_SUPPORT_TEXT_H
#define MESHWRIGHT_LIB_SUPPORT_TEXT_H

#include "meshwright/Sharding/Result.h"

#include <string_view>

namespace meshwright {

bool hasByteOrderMark(std::string_view bytes);

/// Returns UTF-8 with no byte-order mark. The mark says whether `bytes` are
/// UTF-16, as Windows PowerShell writes by default.
Result<std::string> decodeText(std::string_view bytes);

} // namespace meshwright

#endif // MESHWRIGHT_LIB_SUPPORT_TEXT_H
