//===- HostTensor.h - A dense tensor in host memory -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_RUNTIME_HOSTTENSOR_H
#define MESHWRIGHT_RUNTIME_HOSTTENSOR_H

#include "meshwright/Sharding/Layout.h"

#include <cstddef>
#include <optional>

namespace meshwright::runtime {

/// A `Bool` takes one byte, which is 0 or 1.
enum class ElementType : uint8_t {
  Bool,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F16,
  BF16,
  F32,
  F64,
  F8E4M3FN,
  F8E4M3FNUZ,
  F8E5M2,
  F8E5M2FNUZ,
  F8E8M0FNU
};

/// As MLIR spells the type: `i1`, `i32`, `ui8`, `bf16`.
std::string_view getName(ElementType type);
std::optional<ElementType> parseElementType(std::string_view name);
size_t getByteWidth(ElementType type);
bool isFloat(ElementType type);

/// For example `tensor<4x8xf32>`.
std::string formatTensorType(ElementType type, ShapeSpan shape);

/// The size of a dense tensor. Fails for a negative extent and for overflow.
Result<uint64_t> getByteSize(ElementType type, ShapeSpan shape);

/// A row-major tensor that owns its elements.
class HostTensor {
public:
  /// Returns a tensor of zeros. Fails if it would not fit in the host's memory.
  static Result<HostTensor> create(ElementType type, Shape shape);

  /// Returns the same tensor for a seed on every platform. Floats are uniform
  /// in
  /// [-1, 1]. Integers, which often index a table, are in [0, integerBound).
  static Result<HostTensor> createRandom(ElementType type, Shape shape,
                                         uint64_t seed,
                                         uint64_t integerBound = 4);

  ElementType getElementType() const { return type; }
  const Shape &getShape() const { return shape; }
  size_t getNumElements() const { return bytes.size() / getByteWidth(type); }
  /// For example `tensor<4x8xf32>`.
  std::string formatType() const { return formatTensorType(type, shape); }

  /// Aligned for any element type. An empty tensor's pointer may be null.
  std::span<std::byte> getBytes() { return bytes; }
  std::span<const std::byte> getBytes() const { return bytes; }

  /// The element at row-major `index`. Large 64-bit integers are rounded.
  double getAsDouble(size_t index) const;
  /// The element at row-major `index`, with enough digits to tell it apart.
  std::string formatElement(size_t index) const;

  /// Equal types, shapes and bits.
  bool operator==(const HostTensor &) const = default;

private:
  HostTensor(ElementType type, Shape shape, size_t size)
      : type(type), shape(std::move(shape)), bytes(size) {}

  ElementType type;
  Shape shape;
  std::vector<std::byte> bytes;
};

} // namespace meshwright::runtime

#endif // MESHWRIGHT_RUNTIME_HOSTTENSOR_H
