//===- Elements.h - Operations on raw tensor elements -----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TENSORIO_ELEMENTS_H
#define MESHWRIGHT_LIB_TENSORIO_ELEMENTS_H

#include "TensorIO/Float8.h"
#include "TensorIO/Half.h"
#include "meshwright/Runtime/HostTensor.h"

#include <concepts>
#include <cstring>

namespace meshwright::runtime {

/// Returns `fn(T{})`, where T stores one element of `type`. A `Bool` is a byte.
template <typename Fn>
auto dispatch(ElementType type, Fn &&fn) {
  switch (type) {
  case ElementType::I8:
    return fn(int8_t{});
  case ElementType::I16:
    return fn(int16_t{});
  case ElementType::I32:
    return fn(int32_t{});
  case ElementType::I64:
    return fn(int64_t{});
  case ElementType::Bool:
  case ElementType::U8:
    return fn(uint8_t{});
  case ElementType::U16:
    return fn(uint16_t{});
  case ElementType::U32:
    return fn(uint32_t{});
  case ElementType::U64:
    return fn(uint64_t{});
  case ElementType::F16:
    return fn(Float16{});
  case ElementType::BF16:
    return fn(BFloat16{});
  case ElementType::F32:
    return fn(float{});
  case ElementType::F64:
    return fn(double{});
  case ElementType::F8E4M3FN:
    return fn(Float8E4M3FN{});
  case ElementType::F8E4M3FNUZ:
    return fn(Float8E4M3FNUZ{});
  case ElementType::F8E5M2:
    return fn(Float8E5M2{});
  case ElementType::F8E5M2FNUZ:
    return fn(Float8E5M2FNUZ{});
  case ElementType::F8E8M0FNU:
    return fn(Float8E8M0FNU{});
  }
  __builtin_unreachable();
}

template <typename T>
T loadElement(const std::byte *data, size_t index) {
  T value;
  std::memcpy(&value, data + index * sizeof(T), sizeof(T));
  return value;
}

template <typename T>
void storeElement(std::byte *data, size_t index, T value) {
  std::memcpy(data + index * sizeof(T), &value, sizeof(T));
}

/// Fails for a bitwise or unsigned combiner on floats, and for a combiner that
/// is about NaN on integers.
Status checkCombiner(ElementType type, Combiner combiner);

/// Combines `count` elements of `operand` into `accumulator`, rounding each
/// result to `type`. Integers wrap, and take their sign from the combiner.
void combineElements(ElementType type, Combiner combiner,
                     std::byte *accumulator, const std::byte *operand,
                     size_t count);

/// Stores `count` times the element that `combiner` ignores.
void fillNeutral(ElementType type, Combiner combiner, std::byte *data,
                 size_t count);

/// Fills `tensor` with NaN, or with an integer that is unlikely to be harmless.
void fillPoison(HostTensor &tensor);

/// The coordinates of the element at row-major `index`.
Shape delinearize(size_t index, ShapeSpan shape);

/// For example `[1, 2]`.
std::string formatCoordinates(ShapeSpan coordinates);

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_TENSORIO_ELEMENTS_H
