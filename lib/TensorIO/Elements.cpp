//===- Elements.cpp - Operations on raw tensor elements -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "TensorIO/Elements.h"

#include <algorithm>

using namespace meshwright;
using namespace meshwright::runtime;

Status runtime::checkCombiner(ElementType type, Combiner combiner) {
  using enum Combiner;
  if (combiner == Sum || combiner == Product || combiner == Max ||
      combiner == Min)
    return ok();
  if (isFloat(type) == (combiner == MaxNum || combiner == MinNum))
    return ok();
  return Error{"cannot combine " + std::string(getName(type)) +
               " elements by " + std::string(getName(combiner))};
}

/// Restates a combiner of one-bit integers as one of bytes that are 0 or 1. As
/// a signed number, true is -1.
static Combiner getStorageCombiner(ElementType type, Combiner combiner) {
  if (type != ElementType::Bool)
    return combiner;
  switch (combiner) {
  case Combiner::Sum:
  case Combiner::Xor:
    return Combiner::Xor;
  case Combiner::Min:
  case Combiner::UnsignedMax:
  case Combiner::Or:
    return Combiner::Or;
  default:
    return Combiner::Product;
  }
}

namespace {
/// Each `visit` calls `fn(operation, neutralElement)` for `combiner` on T.
/// Choosing the operation outside the loop over elements lets that vectorize.
template <typename T>
struct Monoid {
  using Wide = std::conditional_t<std::same_as<T, double>, double, float>;

  template <typename Fn>
  static void visit(Combiner combiner, Fn fn) {
    switch (combiner) {
    case Combiner::Sum:
      return fn([](Wide a, Wide b) { return a + b; }, T(-0.0f));
    case Combiner::Product:
      return fn([](Wide a, Wide b) { return a * b; }, T(1.0f));
    case Combiner::Max:
      return fn(
          [](Wide a, Wide b) { return std::isnan(a) || isBelow(b, a) ? a : b; },
          T(-getHighest()));
    case Combiner::Min:
      return fn(
          [](Wide a, Wide b) { return std::isnan(a) || isBelow(a, b) ? a : b; },
          T(getHighest()));
    case Combiner::MaxNum:
      return fn([](Wide a, Wide b) { return std::fmax(a, b); }, T(NAN));
    case Combiner::MinNum:
      return fn([](Wide a, Wide b) { return std::fmin(a, b); }, T(NAN));
    default:
      assert(false && "combiner does not apply to floats");
    }
  }

  static float getHighest() {
    if constexpr (requires { T::getHighest(); })
      return T::getHighest();
    return INFINITY;
  }

  /// `a < b`, with -0 below +0.
  static bool isBelow(Wide a, Wide b) {
    return a < b || (a == b && std::signbit(a));
  }
};

template <std::integral T>
struct Monoid<T> {
  using Signed = std::make_signed_t<T>;
  using Unsigned = std::make_unsigned_t<T>;

  template <typename Fn>
  static void visit(Combiner combiner, Fn fn) {
    switch (combiner) {
    case Combiner::Sum:
      return fn([](uint64_t a, uint64_t b) { return a + b; }, T(0));
    case Combiner::Product:
      return fn([](uint64_t a, uint64_t b) { return a * b; }, T(1));
    case Combiner::Max:
      return fn([](Signed a, Signed b) { return std::max(a, b); },
                T(std::numeric_limits<Signed>::min()));
    case Combiner::Min:
      return fn([](Signed a, Signed b) { return std::min(a, b); },
                T(std::numeric_limits<Signed>::max()));
    case Combiner::UnsignedMax:
      return fn([](Unsigned a, Unsigned b) { return std::max(a, b); }, T(0));
    case Combiner::UnsignedMin:
      return fn([](Unsigned a, Unsigned b) { return std::min(a, b); }, T(-1));
    case Combiner::And:
      return fn([](T a, T b) { return a & b; }, T(-1));
    case Combiner::Or:
      return fn([](T a, T b) { return a | b; }, T(0));
    case Combiner::Xor:
      return fn([](T a, T b) { return a ^ b; }, T(0));
    default:
      assert(false && "combiner does not apply to integers");
    }
  }
};
} // namespace

void runtime::combineElements(ElementType type, Combiner combiner,
                              std::byte *accumulator, const std::byte *operand,
                              size_t count) {
  dispatch(type, [&]<typename T>(T) {
    Monoid<T>::visit(getStorageCombiner(type, combiner), [=](auto combine, T) {
      for (size_t i = 0; i < count; ++i) {
        auto result =
            combine(loadElement<T>(accumulator, i), loadElement<T>(operand, i));
        storeElement(accumulator, i, static_cast<T>(result));
      }
    });
  });
}

void runtime::fillNeutral(ElementType type, Combiner combiner, std::byte *data,
                          size_t count) {
  dispatch(type, [&]<typename T>(T) {
    Monoid<T>::visit(getStorageCombiner(type, combiner), [=](auto, T neutral) {
      for (size_t i = 0; i < count; ++i)
        storeElement(data, i, neutral);
    });
  });
}

void runtime::fillPoison(HostTensor &tensor) {
  // All ones is a NaN of every float type with a signed zero. The integer is
  // large and positive, so it shows in a sum or a maximum and is out of range
  // as an index.
  ElementType type = tensor.getElementType();
  bool hasUnsignedZero =
      type == ElementType::F8E4M3FNUZ || type == ElementType::F8E5M2FNUZ;
  int nan = hasUnsignedZero ? 0x80 : 0xFF;
  int pattern = isFloat(type) ? nan : type == ElementType::Bool ? 1 : 0x6B;
  std::ranges::fill(tensor.getBytes(), std::byte(pattern));
}

Shape runtime::delinearize(size_t index, ShapeSpan shape) {
  Shape coordinates(shape.size());
  for (size_t dim = shape.size(); dim-- > 0; index /= shape[dim])
    coordinates[dim] = static_cast<int64_t>(index % shape[dim]);
  return coordinates;
}

std::string runtime::formatCoordinates(ShapeSpan coordinates) {
  std::string text;
  for (int64_t coordinate : coordinates)
    text += (text.empty() ? "" : ", ") + std::to_string(coordinate);
  return "[" + text + "]";
}
