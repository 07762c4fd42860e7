//===- Scanner.h - Reading small formats ------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_CHECKPOINT_SCANNER_H
#define MESHWRIGHT_LIB_CHECKPOINT_SCANNER_H

#include "meshwright/Checkpoint/Paths.h"

#include <charconv>

namespace meshwright::checkpoint {

/// Takes tokens off the front of a text.
struct Scanner {
  bool consume(std::string_view token) {
    if (!rest.starts_with(token))
      return false;
    rest.remove_prefix(token.size());
    return true;
  }

  /// Takes a number that is not negative.
  bool consume(int64_t &number) {
    auto [end, error] =
        std::from_chars(rest.data(), rest.data() + rest.size(), number);
    if (error != std::errc() || rest.starts_with('-'))
      return false;
    rest.remove_prefix(end - rest.data());
    return true;
  }

  /// Takes, for example, `1-of-4`.
  bool consume(Rank &rank) {
    return consume(rank.index) && consume("-of-") && consume(rank.size) &&
           rank.index < rank.size && rank.size <= INT32_MAX;
  }

  void skipSpaces() {
    while (consume(" "))
      ;
  }

  std::string_view rest;
};

/// What `Scanner` reads as a rank.
inline std::string formatRank(Rank rank) {
  return std::to_string(rank.index) + "-of-" + std::to_string(rank.size);
}

} // namespace meshwright::checkpoint

#endif // MESHWRIGHT_LIB_CHECKPOINT_SCANNER_H
