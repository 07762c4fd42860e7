//===- Support.h - Helpers for tests with tensors ---------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_UNITTESTS_TENSORIO_SUPPORT_H
#define MESHWRIGHT_UNITTESTS_TENSORIO_SUPPORT_H

#include "meshwright/Runtime/HostTensor.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include <cstring>

namespace meshwright::runtime {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

/// The failure's message, or "ok".
template <typename T>
std::string getMessage(const Result<T> &result) {
  return result ? "ok" : result.getError().message;
}

template <typename T>
HostTensor makeTensor(ElementType type, Shape shape,
                      const std::vector<T> &values) {
  HostTensor tensor = *HostTensor::create(type, std::move(shape));
  std::span<const std::byte> bytes = std::as_bytes(std::span(values));
  assert(bytes.size() == tensor.getBytes().size());
  std::copy(bytes.begin(), bytes.end(), tensor.getBytes().begin());
  return tensor;
}

inline std::vector<double> getValues(const HostTensor &tensor) {
  std::vector<double> values(tensor.getNumElements());
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = tensor.getAsDouble(i);
  return values;
}

} // namespace meshwright::runtime

#endif // MESHWRIGHT_UNITTESTS_TENSORIO_SUPPORT_H
