//===- SafetensorsHeader.cpp - Safetensors headers ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A file is a 64-bit length, a JSON header of that length, and the tensors'
// data with no gaps. The header maps each name to a dtype, a shape and the
// range of its data. Everything is little-endian.
//
//===----------------------------------------------------------------------===//

#include "meshwright/Runtime/SafetensorsHeader.h"
#include "Support/Streams.h"

#include <algorithm>
#include <array>
#include <bit>
#include <nlohmann/json.hpp>
#include <sys/stat.h>

using namespace meshwright;
using namespace meshwright::runtime;
using nlohmann::json;
using Entry = SafetensorsHeader::Entry;

static_assert(std::endian::native == std::endian::little,
              "tensor data is copied without swapping bytes");

/// The limit of the reference implementation.
static constexpr uint64_t maxHeaderSize = 100'000'000;
static constexpr std::string_view metadataKey = "__metadata__";

//===----------------------------------------------------------------------===//
// DataType
//===----------------------------------------------------------------------===//

namespace {
struct DataTypeInfo {
  std::string_view name;
  /// The type itself, or one that is as wide.
  ElementType storage;
  /// Set only for a type that is no `ElementType`.
  std::string_view mlirName = {};
};
} // namespace

/// Begins with every `ElementType`, in order.
static constexpr auto dataTypes = std::to_array<DataTypeInfo>({
    {"BOOL", ElementType::Bool},
    {"I8", ElementType::I8},
    {"I16", ElementType::I16},
    {"I32", ElementType::I32},
    {"I64", ElementType::I64},
    {"U8", ElementType::U8},
    {"U16", ElementType::U16},
    {"U32", ElementType::U32},
    {"U64", ElementType::U64},
    {"F16", ElementType::F16},
    {"BF16", ElementType::BF16},
    {"F32", ElementType::F32},
    {"F64", ElementType::F64},
    {"F8_E4M3", ElementType::F8E4M3FN},
    {"F8_E4M3FNUZ", ElementType::F8E4M3FNUZ},
    {"F8_E5M2", ElementType::F8E5M2},
    {"F8_E5M2FNUZ", ElementType::F8E5M2FNUZ},
    {"F8_E8M0", ElementType::F8E8M0FNU},
    {"C64", ElementType::U64, "complex<f32>"},
});

std::optional<DataType> DataType::parse(std::string_view name) {
  const auto *found = std::ranges::find(dataTypes, name, &DataTypeInfo::name);
  if (found == dataTypes.end())
    return std::nullopt;
  DataType type(found->storage);
  type.index = found - dataTypes.begin();
  return type;
}

std::string_view DataType::getName() const { return dataTypes[index].name; }

size_t DataType::getByteWidth() const {
  return runtime::getByteWidth(dataTypes[index].storage);
}

std::optional<ElementType> DataType::getElementType() const {
  if (!dataTypes[index].mlirName.empty())
    return std::nullopt;
  return dataTypes[index].storage;
}

Result<uint64_t> DataType::getByteSize(ShapeSpan shape) const {
  return runtime::getByteSize(dataTypes[index].storage, shape);
}

std::string DataType::formatTensorType(ShapeSpan shape) const {
  const DataTypeInfo &info = dataTypes[index];
  std::string text = runtime::formatTensorType(info.storage, shape);
  size_t length = runtime::getName(info.storage).size();
  if (!info.mlirName.empty())
    text.replace(text.size() - 1 - length, length, info.mlirName);
  return text;
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

static Error inTensor(const std::string &name, const std::string &message) {
  return {"tensor '" + name + "': " + message};
}

static Result<std::vector<int64_t>> parseSizes(const json &entry,
                                               const std::string &key) {
  auto list = entry.find(key);
  auto isSize = [](const json &value) {
    return value.is_number_unsigned() && value.get<uint64_t>() <= INT64_MAX;
  };
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), isSize))
    return Error{"'" + key + "' must be a list of non-negative integers"};
  return list->get<std::vector<int64_t>>();
}

static Result<Entry> parseEntry(const std::string &name, const json &entry) {
  auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string())
    return Error{"'dtype' must be a string"};
  auto dtypeName = dtype->get<std::string>();
  std::optional<DataType> type = DataType::parse(dtypeName);
  if (!type)
    return Error{"unsupported dtype '" + dtypeName + "'"};

  Result<Shape> shape = parseSizes(entry, "shape");
  if (!shape)
    return shape.getError();
  Result<uint64_t> size = type->getByteSize(*shape);
  if (!size)
    return size.getError();

  Result<std::vector<int64_t>> offsets = parseSizes(entry, "data_offsets");
  if (!offsets)
    return offsets.getError();
  if (offsets->size() != 2 || offsets->front() > offsets->back())
    return Error{"'data_offsets' must be a begin and an end, in that order"};
  uint64_t begin = offsets->front(), end = offsets->back();
  if (end - begin != *size)
    return Error{"'data_offsets' span " + std::to_string(end - begin) +
                 " bytes, but " + type->formatTensorType(*shape) + " takes " +
                 std::to_string(*size)};
  return Entry{name, *type, std::move(*shape), begin, end};
}

static Result<SafetensorsHeader> parseHeader(const std::string &text) {
  json root = json::parse(text, /*cb=*/nullptr, /*allow_exceptions=*/false);
  if (!root.is_object())
    return Error{"not a safetensors file: its header is not a JSON object"};

  SafetensorsHeader header;
  for (const auto &[name, value] : root.items()) {
    if (name == metadataKey) {
      for (const auto &[key, item] : value.items())
        if (item.is_string())
          header.metadata[key] = item.get<std::string>();
      continue;
    }
    Result<Entry> entry = parseEntry(name, value);
    if (!entry)
      return inTensor(name, entry.getError().message);
    header.entries.push_back(std::move(*entry));
  }

  std::ranges::sort(header.entries, {}, [](const Entry &entry) {
    return std::pair(entry.begin, entry.end);
  });
  uint64_t offset = 0, dataStart = sizeof(uint64_t) + text.size();
  for (Entry &entry : header.entries) {
    if (entry.begin != offset)
      return inTensor(entry.name, "data begins at offset " +
                                      std::to_string(entry.begin) +
                                      ", but the data before it ends at " +
                                      std::to_string(offset));
    offset = entry.end;
    entry.begin += dataStart;
    entry.end += dataStart;
  }
  return header;
}

Result<SafetensorsHeader> SafetensorsHeader::read(FILE *file) {
  uint64_t size = 0;
  if (Status status = readExactly(file, &size, sizeof(size), "its header");
      !status)
    return status.getError();
  if (size > maxHeaderSize)
    return Error{"not a safetensors file: it claims a header of " +
                 std::to_string(size) + " bytes"};

  // Where the length is known, nothing is allocated for data that is not there.
  struct stat info;
  bool hasLength = fstat(fileno(file), &info) == 0 && S_ISREG(info.st_mode);
  uint64_t length = hasLength ? info.st_size : UINT64_MAX;
  uint64_t end = sizeof(size) + size;
  if (end > length)
    return Error{"the file is truncated in its header"};
  std::string text(size, '\0');
  if (Status status = readExactly(file, text.data(), size, "its header");
      !status)
    return status.getError();
  Result<SafetensorsHeader> header = parseHeader(text);
  if (!header || !hasLength)
    return header;

  for (const Entry &entry : header->entries) {
    end = entry.end;
    if (end > length)
      return Error{"the file is truncated in tensor '" + entry.name +
                   "', which ends at byte " + std::to_string(end) + " of " +
                   std::to_string(length)};
  }
  if (end < length)
    return Error{"the file continues after its last tensor"};
  return header;
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

Result<std::string> SafetensorsHeader::encode() {
  // With the widest types first, every tensor is aligned for a reader that maps
  // the file.
  std::ranges::sort(entries, {}, [](const Entry &entry) {
    return std::pair(-static_cast<int>(entry.type.getByteWidth()),
                     std::string_view(entry.name));
  });

  json root = json::object();
  uint64_t offset = 0;
  for (Entry &entry : entries) {
    if (entry.name == metadataKey)
      return Error{"the name '" + entry.name + "' is reserved"};
    Result<uint64_t> size = entry.type.getByteSize(entry.shape);
    if (!size)
      return inTensor(entry.name, size.getError().message);
    entry.begin = offset;
    entry.end = offset += *size;
    root[entry.name] = {{"dtype", entry.type.getName()},
                        {"shape", entry.shape},
                        {"data_offsets", {entry.begin, entry.end}}};
  }
  if (!metadata.empty())
    root[std::string(metadataKey)] = metadata;

  std::string text;
  try {
    text = root.dump();
  } catch (const json::type_error &) {
    return Error{"a tensor's name is not valid UTF-8"};
  }
  uint64_t size = (text.size() + 7) / 8 * 8;
  text.resize(size, ' ');
  text.insert(0, reinterpret_cast<const char *>(&size), sizeof(size));
  for (Entry &entry : entries) {
    entry.begin += text.size();
    entry.end += text.size();
  }
  return text;
}
