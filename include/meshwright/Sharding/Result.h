//===- Result.h - A value or an error message -------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The libraries below the dialect do not link LLVM, so they cannot report
// failures through llvm::Expected.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_SHARDING_RESULT_H
#define MESHWRIGHT_SHARDING_RESULT_H

#include <cassert>
#include <string>
#include <utility>
#include <variant>

namespace meshwright {

/// A failure, in words that can be shown to a user.
struct Error {
  std::string message;
};

template <typename T>
class [[nodiscard]] Result {
public:
  Result(T value) : state(std::move(value)) {}
  Result(Error error) : state(std::move(error)) {}

  /// True on success.
  explicit operator bool() const { return state.index() == 0; }

  T &operator*() {
    assert(*this && "dereferencing a failure");
    return *std::get_if<T>(&state);
  }
  const T &operator*() const {
    assert(*this && "dereferencing a failure");
    return *std::get_if<T>(&state);
  }
  T *operator->() { return &**this; }
  const T *operator->() const { return &**this; }

  const Error &getError() const {
    assert(!*this && "asking a success for its error");
    return *std::get_if<Error>(&state);
  }

private:
  std::variant<T, Error> state;
};

/// The result of an operation that has no value to return.
using Status = Result<std::monostate>;

inline Status ok() { return std::monostate{}; }

} // namespace meshwright

#endif // MESHWRIGHT_SHARDING_RESULT_H
