//===- SafetensorsHeader.h - Safetensors headers ----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_RUNTIME_SAFETENSORSHEADER_H
#define MESHWRIGHT_RUNTIME_SAFETENSORSHEADER_H

#include "meshwright/Runtime/HostTensor.h"

#include <cstdio>
#include <map>

namespace meshwright::runtime {

/// An element type of a tensor file. Some, such as complex numbers, can be
/// stored and copied but not computed with.
class DataType {
public:
  DataType(ElementType type) : index(static_cast<uint8_t>(type)) {}
  static std::optional<DataType> parse(std::string_view name);

  /// As safetensors spells it: `F32`, `F8_E4M3`.
  std::string_view getName() const;
  size_t getByteWidth() const;
  std::optional<ElementType> getElementType() const;
  /// Fails for a negative extent and for overflow.
  Result<uint64_t> getByteSize(ShapeSpan shape) const;
  /// For example `tensor<4x8xf32>`.
  std::string formatTensorType(ShapeSpan shape) const;

  bool operator==(const DataType &) const = default;

private:
  uint8_t index;
};

/// What a safetensors file says before its data.
struct SafetensorsHeader {
  struct Entry {
    std::string name;
    DataType type;
    Shape shape;
    /// Where the data lies, in bytes from the start of the file.
    uint64_t begin = 0, end = 0;
  };

  /// Reads from the start of `file`, and stops at the data. Unless the file is
  /// a pipe, this also checks that all the data is there.
  static Result<SafetensorsHeader> read(FILE *file);

  /// Puts the entries in the order in which their data must follow, and returns
  /// the bytes that precede it.
  Result<std::string> encode();

  /// In the order of their data.
  std::vector<Entry> entries;
  std::map<std::string, std::string> metadata;
};

} // namespace meshwright::runtime

#endif // MESHWRIGHT_RUNTIME_SAFETENSORSHEADER_H
