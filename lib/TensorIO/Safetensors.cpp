//===- Safetensors.cpp - Tensor files -------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "TensorIO/Safetensors.h"
#include "Support/OutputFile.h"
#include "Support/Streams.h"
#include "meshwright/Runtime/SafetensorsHeader.h"

#include <memory>

using namespace meshwright;
using namespace meshwright::runtime;

static Result<HostTensor> readTensor(FILE *file,
                                     const SafetensorsHeader::Entry &entry) {
  std::string what = "tensor '" + entry.name + "'";
  std::optional<ElementType> type = entry.type.getElementType();
  if (!type)
    return Error{what + ": unsupported dtype '" +
                 std::string(entry.type.getName()) + "'"};
  Result<HostTensor> tensor = HostTensor::create(*type, entry.shape);
  if (!tensor)
    return Error{what + ": " + tensor.getError().message};
  std::span<std::byte> bytes = tensor->getBytes();
  if (Status status = readExactly(file, bytes.data(), bytes.size(), what);
      !status)
    return status.getError();
  // Compiled code reads only the lowest bit.
  if (type == ElementType::Bool)
    for (std::byte &element : bytes)
      element = std::byte(element != std::byte{0});
  return tensor;
}

static Result<NamedTensors> readTensors(FILE *file) {
  Result<SafetensorsHeader> header = SafetensorsHeader::read(file);
  if (!header)
    return header.getError();
  NamedTensors tensors;
  for (const SafetensorsHeader::Entry &entry : header->entries) {
    Result<HostTensor> tensor = readTensor(file, entry);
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
  if (!file)
    return Error{path +
                 ": cannot read: " + std::generic_category().message(errno)};
  Result<NamedTensors> tensors = readTensors(file.get());
  if (!tensors)
    return Error{path + ": " + tensors.getError().message};
  return tensors;
}

Status runtime::writeSafetensors(const std::string &path,
                                 const NamedTensors &tensors) {
  SafetensorsHeader header;
  for (const auto &[name, tensor] : tensors)
    header.entries.push_back(
        {name, tensor.getElementType(), tensor.getShape()});
  Result<std::string> text = header.encode();
  if (!text)
    return Error{path + ": " + text.getError().message};
  std::vector<std::span<const std::byte>> pieces = {
      std::as_bytes(std::span(*text))};
  for (const SafetensorsHeader::Entry &entry : header.entries)
    pieces.push_back(tensors.at(entry.name).getBytes());
  return writeFile(path, pieces);
}
