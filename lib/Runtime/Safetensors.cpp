//===- Safetensors.cpp - Tensor files -------------------------------------===//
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

#include "meshwright/Runtime/Safetensors.h"
#include "meshwright/Runtime/OutputFile.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <memory>
#include <nlohmann/json.hpp>
#include <sys/stat.h>

using namespace meshwright;
using namespace meshwright::runtime;
using nlohmann::json;

static_assert(std::endian::native == std::endian::little,
              "tensor data is copied without swapping bytes");

/// The limit of the reference implementation.
static constexpr uint64_t maxHeaderSize = 100'000'000;
static constexpr std::string_view metadataKey = "__metadata__";
/// In the order of `ElementType`.
static constexpr std::array<std::string_view, 13> dtypeNames = {
    "BOOL", "I8",  "I16", "I32",  "I64", "U8", "U16",
    "U32",  "U64", "F16", "BF16", "F32", "F64"};

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

namespace {
struct Entry {
  std::string name;
  ElementType type;
  Shape shape;
  uint64_t begin, end;
};
} // namespace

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
  const auto *found = std::ranges::find(dtypeNames, dtypeName);
  if (found == dtypeNames.end())
    return Error{"unsupported dtype '" + dtypeName + "'"};
  auto type = static_cast<ElementType>(found - dtypeNames.begin());

  Result<Shape> shape = parseSizes(entry, "shape");
  if (!shape)
    return shape.getError();
  Result<uint64_t> size = getByteSize(type, *shape);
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
                 " bytes, but " + formatTensorType(type, *shape) + " takes " +
                 std::to_string(*size)};
  return Entry{name, type, std::move(*shape), begin, end};
}

/// Returns the entries in the order of their data.
static Result<std::vector<Entry>> parseHeader(const std::string &text) {
  json header = json::parse(text, /*cb=*/nullptr, /*allow_exceptions=*/false);
  if (!header.is_object())
    return Error{"not a safetensors file: its header is not a JSON object"};

  std::vector<Entry> entries;
  for (const auto &[name, value] : header.items()) {
    if (name == metadataKey)
      continue;
    Result<Entry> entry = parseEntry(name, value);
    if (!entry)
      return inTensor(name, entry.getError().message);
    entries.push_back(std::move(*entry));
  }

  std::ranges::sort(entries, {}, [](const Entry &entry) {
    return std::pair(entry.begin, entry.end);
  });
  uint64_t offset = 0;
  for (const Entry &entry : entries) {
    if (entry.begin != offset)
      return inTensor(entry.name, "data begins at offset " +
                                      std::to_string(entry.begin) +
                                      ", but the data before it ends at " +
                                      std::to_string(offset));
    offset = entry.end;
  }
  return entries;
}

static Error getSystemError() {
  return {"cannot read: " + std::generic_category().message(errno)};
}

static Status readExactly(FILE *file, void *data, size_t size,
                          const std::string &what) {
  if (size == 0 || std::fread(data, 1, size, file) == size)
    return ok();
  if (std::ferror(file))
    return getSystemError();
  return Error{"the file is truncated in " + what};
}

static Result<HostTensor> readTensor(FILE *file, const Entry &entry,
                                     uint64_t dataOffset) {
  // Where the length is known, do not allocate for data that is not there.
  std::string what = "tensor '" + entry.name + "'";
  struct stat info;
  if (fstat(fileno(file), &info) == 0 && S_ISREG(info.st_mode) &&
      static_cast<uint64_t>(info.st_size) < dataOffset + entry.end)
    return Error{"the file is truncated in " + what + ", which ends at byte " +
                 std::to_string(dataOffset + entry.end) + " of " +
                 std::to_string(info.st_size)};

  Result<HostTensor> tensor = HostTensor::create(entry.type, entry.shape);
  if (!tensor)
    return inTensor(entry.name, tensor.getError().message);
  std::span<std::byte> bytes = tensor->getBytes();
  if (Status status = readExactly(file, bytes.data(), bytes.size(), what);
      !status)
    return status.getError();
  // Compiled code reads only the lowest bit.
  if (entry.type == ElementType::Bool)
    for (std::byte &element : bytes)
      element = std::byte(element != std::byte{0});
  return tensor;
}

static Result<NamedTensors> readTensors(FILE *file) {
  uint64_t headerSize = 0;
  if (Status status =
          readExactly(file, &headerSize, sizeof(headerSize), "its header");
      !status)
    return status.getError();
  if (headerSize > maxHeaderSize)
    return Error{"not a safetensors file: it claims a header of " +
                 std::to_string(headerSize) + " bytes"};
  std::string header(headerSize, '\0');
  if (Status status =
          readExactly(file, header.data(), headerSize, "its header");
      !status)
    return status.getError();
  Result<std::vector<Entry>> entries = parseHeader(header);
  if (!entries)
    return entries.getError();

  NamedTensors tensors;
  for (const Entry &entry : *entries) {
    Result<HostTensor> tensor =
        readTensor(file, entry, sizeof(headerSize) + headerSize);
    if (!tensor)
      return tensor.getError();
    tensors.emplace(entry.name, std::move(*tensor));
  }
  if (std::fgetc(file) != EOF)
    return Error{"the file continues after its last tensor"};
  return tensors;
}

Result<NamedTensors> runtime::readSafetensors(const std::string &path) {
  std::unique_ptr<FILE, int (*)(FILE *)> file(std::fopen(path.c_str(), "rb"),
                                              std::fclose);
  Result<NamedTensors> tensors =
      file ? readTensors(file.get()) : getSystemError();
  if (!tensors)
    return Error{path + ": " + tensors.getError().message};
  return tensors;
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

Status runtime::writeSafetensors(const std::string &path,
                                 const NamedTensors &tensors) {
  if (tensors.contains(metadataKey))
    return Error{path + ": the name '" + std::string(metadataKey) +
                 "' is reserved"};

  // With the widest types first, every tensor is aligned for a reader that maps
  // the file.
  std::multimap<size_t, const NamedTensors::value_type *, std::greater<>>
      byWidth;
  for (const auto &entry : tensors)
    byWidth.emplace(getByteWidth(entry.second.getElementType()), &entry);

  json header = json::object();
  // The first two pieces will be the header's length and its text.
  std::vector<std::span<const std::byte>> pieces(2);
  uint64_t offset = 0;
  for (auto [width, entry] : byWidth) {
    const auto &[name, tensor] = *entry;
    uint64_t end = offset + tensor.getBytes().size();
    header[name] = {
        {"dtype", dtypeNames[static_cast<size_t>(tensor.getElementType())]},
        {"shape", tensor.getShape()},
        {"data_offsets", {offset, end}}};
    pieces.push_back(tensor.getBytes());
    offset = end;
  }

  std::string text;
  try {
    text = header.dump();
  } catch (const json::type_error &) {
    return Error{path + ": a tensor's name is not valid UTF-8"};
  }
  uint64_t headerSize = (text.size() + 7) / 8 * 8;
  text.resize(headerSize, ' ');
  pieces[0] = std::as_bytes(std::span(&headerSize, 1));
  pieces[1] = std::as_bytes(std::span(text));
  return writeFile(path, pieces);
}
