//===- HostTensor.cpp - A dense tensor in host memory ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Runtime/HostTensor.h"
#include "Support/HostMemory.h"
#include "TensorIO/Elements.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <random>

using namespace meshwright;
using namespace meshwright::runtime;

static constexpr auto typeNames = std::to_array<std::string_view>(
    {"i1", "i8", "i16", "i32", "i64", "ui8", "ui16", "ui32", "ui64", "f16",
     "bf16", "f32", "f64", "f8E4M3FN", "f8E4M3FNUZ", "f8E5M2", "f8E5M2FNUZ",
     "f8E8M0FNU"});

std::string_view runtime::getName(ElementType type) {
  return typeNames[static_cast<size_t>(type)];
}

std::optional<ElementType> runtime::parseElementType(std::string_view name) {
  const auto *found = std::ranges::find(typeNames, name);
  if (found == typeNames.end())
    return std::nullopt;
  return static_cast<ElementType>(found - typeNames.begin());
}

size_t runtime::getByteWidth(ElementType type) {
  return dispatch(type, [](auto element) { return sizeof(element); });
}

bool runtime::isFloat(ElementType type) {
  return dispatch(type, []<typename T>(T) { return !std::integral<T>; });
}

std::string runtime::formatTensorType(ElementType type, ShapeSpan shape) {
  std::string text = "tensor<";
  for (int64_t extent : shape)
    text += (extent == dynamicExtent ? "?" : std::to_string(extent)) + "x";
  return text.append(getName(type)) + ">";
}

Result<uint64_t> runtime::getByteSize(ElementType type, ShapeSpan shape) {
  // Zeros are left out of the product, so that an empty tensor's strides cannot
  // overflow either.
  auto size = static_cast<int64_t>(getByteWidth(type));
  for (int64_t extent : shape) {
    if (extent < 0)
      return Error{formatTensorType(type, shape) +
                   " has an unknown or negative extent"};
    if (__builtin_mul_overflow(size, std::max<int64_t>(extent, 1), &size))
      return Error{"the size of " + formatTensorType(type, shape) +
                   " overflows"};
  }
  return std::ranges::count(shape, 0) != 0 ? 0 : size;
}

Result<HostTensor> HostTensor::create(ElementType type, Shape shape) {
  Result<uint64_t> size = getByteSize(type, shape);
  if (!size)
    return size.getError();
  auto outOfMemory = [&] {
    return Error{"out of memory: " + formatTensorType(type, shape) + " needs " +
                 std::to_string(*size) + " bytes"};
  };
  if (*size > getHostMemorySize())
    return outOfMemory();
  try {
    return HostTensor(type, shape, *size);
  } catch (const std::bad_alloc &) {
    return outOfMemory();
  }
}

Result<HostTensor> HostTensor::createRandom(ElementType type, Shape shape,
                                            uint64_t seed,
                                            uint64_t integerBound) {
  assert(integerBound > 0 && "no integer is below the bound");
  Result<HostTensor> tensor = create(type, std::move(shape));
  if (!tensor)
    return tensor;
  if (type == ElementType::Bool)
    integerBound = 2;
  // The standard fixes this engine's output, but not that of its distributions.
  std::mt19937_64 engine(seed);
  std::byte *data = tensor->bytes.data();
  dispatch(type, [&]<typename T>(T) {
    for (size_t i = 0, e = tensor->getNumElements(); i < e; ++i) {
      if constexpr (std::integral<T>) {
        storeElement(data, i, static_cast<T>(engine() % integerBound));
      } else {
        double value = static_cast<double>(engine() >> 11) * 0x1p-52 - 1;
        if constexpr (std::same_as<T, Float8E8M0FNU>)
          value = std::fabs(value);
        storeElement(data, i, static_cast<T>(value));
      }
    }
  });
  return tensor;
}

double HostTensor::getAsDouble(size_t index) const {
  assert(index < getNumElements() && "index out of range");
  return dispatch(type, [&]<typename T>(T) {
    return static_cast<double>(loadElement<T>(bytes.data(), index));
  });
}

std::string HostTensor::formatElement(size_t index) const {
  assert(index < getNumElements() && "index out of range");
  if (std::isnan(getAsDouble(index)))
    return "nan";
  return dispatch(type, [&]<typename T>(T) {
    // Unary plus turns the narrow floats into float.
    auto value = +loadElement<T>(bytes.data(), index);
    char text[32];
    return std::string(text, std::to_chars(text, std::end(text), value).ptr);
  });
}
