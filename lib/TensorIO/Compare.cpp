//===- Compare.cpp - Comparing a result with its reference ----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "TensorIO/Compare.h"
#include "TensorIO/Elements.h"

#include <algorithm>

using namespace meshwright;
using namespace meshwright::runtime;

double runtime::getDefaultTolerance(ElementType type) {
  switch (type) {
  case ElementType::F64:
    return 1e-10;
  case ElementType::F32:
    return 1e-4;
  case ElementType::F16:
    return 1e-2;
  case ElementType::BF16:
    return 5e-2;
  // Two steps between neighbours.
  case ElementType::F8E4M3FN:
  case ElementType::F8E4M3FNUZ:
    return 0.25;
  case ElementType::F8E5M2:
  case ElementType::F8E5M2FNUZ:
    return 0.5;
  default:
    return 0;
  }
}

/// Subtracts before converting, so that 64-bit neighbours stay apart.
template <std::integral T>
static double getDistance(T lhs, T rhs) {
  return static_cast<double>(static_cast<uint64_t>(std::max(lhs, rhs)) -
                             static_cast<uint64_t>(std::min(lhs, rhs)));
}

static double getDistance(double lhs, double rhs) {
  if (lhs == rhs || (std::isnan(lhs) && std::isnan(rhs)))
    return 0;
  return std::isnan(lhs) || std::isnan(rhs) ? INFINITY : std::fabs(lhs - rhs);
}

Result<Comparison> runtime::compareTensors(const HostTensor &actual,
                                           const HostTensor &expected,
                                           std::optional<double> tolerance) {
  ElementType type = expected.getElementType();
  if (actual.getElementType() != type ||
      actual.getShape() != expected.getShape())
    return Error{"got " + actual.formatType() + ", expected " +
                 expected.formatType()};

  Comparison result;
  size_t worst = 0;
  double scale = 0;
  dispatch(type, [&]<typename T>(T) {
    for (size_t i = 0, e = expected.getNumElements(); i < e; ++i) {
      T wanted = loadElement<T>(expected.getBytes().data(), i);
      if (auto value = static_cast<double>(wanted); std::isfinite(value))
        scale = std::max(scale, std::fabs(value));
      double distance =
          getDistance(loadElement<T>(actual.getBytes().data(), i), wanted);
      if (distance > result.difference) {
        result.difference = distance;
        worst = i;
      }
    }
  });
  if (result.difference == 0)
    return result;

  result.relativeDifference = scale == 0 ? INFINITY : result.difference / scale;
  result.matches =
      isFloat(type) && result.relativeDifference <=
                           tolerance.value_or(getDefaultTolerance(type));
  result.description =
      "element " + formatCoordinates(delinearize(worst, expected.getShape())) +
      " is " + actual.formatElement(worst) + ", expected " +
      expected.formatElement(worst);
  return result;
}
