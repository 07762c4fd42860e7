//===- Safetensors.cpp - Tensor files -------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "TensorIO/Safetensors.h"
#include "Support/OutputFile.h"
#include "meshwright/Runtime/SafetensorsHeader.h"

using namespace meshwright;
using namespace meshwright::runtime;

Status runtime::writeSafetensors(const std::string &path,
                                 const NamedTensors &tensors,
                                 std::map<std::string, std::string> metadata) {
  SafetensorsHeader header;
  header.metadata = std::move(metadata);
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
