//===- Compare.h - Comparing a result with its reference --------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TENSORIO_COMPARE_H
#define MESHWRIGHT_LIB_TENSORIO_COMPARE_H

#include "meshwright/Runtime/HostTensor.h"

namespace meshwright::runtime {

/// The difference that another order of summation may cause, relative to a
/// tensor's largest magnitude. Zero for integers.
double getDefaultTolerance(ElementType type);

struct Comparison {
  bool matches = true;
  /// The largest difference of two elements; infinite where they differ and one
  /// is not finite.
  double difference = 0;
  /// `difference` over the largest finite magnitude in the expected tensor.
  double relativeDifference = 0;
  /// Where that is, as in "element [1, 2] is 0.5, expected 0.25". Empty if no
  /// element differs.
  std::string description;
};

/// NaN equals NaN, and an infinity equals itself. Integers must be equal,
/// whatever the tolerance. Fails if the types or shapes differ.
Result<Comparison>
compareTensors(const HostTensor &actual, const HostTensor &expected,
               std::optional<double> tolerance = std::nullopt);

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_TENSORIO_COMPARE_H
