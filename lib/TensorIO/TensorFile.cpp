//===- TensorFile.cpp - Reading parts of tensors --------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "TensorIO/TensorFile.h"
#include "Support/Streams.h"

#include <algorithm>
#include <cstring>
#include <sys/stat.h>
#include <unistd.h>

using namespace meshwright;
using namespace meshwright::runtime;

Status TensorFile::load(FILE *file) {
  Result<SafetensorsHeader> header = SafetensorsHeader::read(file);
  if (!header)
    return header.getError();
  metadata = std::move(header->metadata);
  for (const Entry &entry : header->entries) {
    entries.emplace(entry.name, entry);
    if (isRegular())
      continue;
    Result<HostTensor> data = HostTensor::create(
        ElementType::U8, {static_cast<int64_t>(entry.end - entry.begin)});
    if (!data)
      return data.getError();
    if (Status status =
            readExactly(file, data->getBytes().data(), data->getBytes().size(),
                        "tensor '" + entry.name + "'");
        !status)
      return status;
    contents.emplace(entry.name, std::move(*data));
  }
  if (!isRegular() && std::fgetc(file) != EOF)
    return Error{"the file continues after its last tensor"};
  return ok();
}

Result<TensorFile> TensorFile::open(const std::string &path) {
  FILE *opened = std::fopen(path.c_str(), "rbe");
  if (!opened)
    return Error{path + ": cannot read: " + std::strerror(errno)};
  std::shared_ptr<FILE> stream(opened, std::fclose);
  TensorFile file;
  file.path = path;
  if (struct stat info;
      fstat(fileno(opened), &info) == 0 && S_ISREG(info.st_mode))
    file.stream = stream;
  if (Status status = file.load(opened); !status)
    return Error{path + ": " + status.getError().message};
  return file;
}

std::string TensorFile::listNames() const {
  constexpr size_t maxListed = 8;
  std::string text;
  size_t count = 0;
  for (const auto &[name, entry] : entries) {
    if (count == maxListed)
      return text + " and " + std::to_string(entries.size() - count) + " more";
    text += (count++ == 0 ? "'" : ", '") + name + "'";
  }
  return count == 0 ? "none" : text;
}

Status TensorFile::read(const Entry &entry, uint64_t offset,
                        std::span<std::byte> target) const {
  if (!isRegular())
    std::ranges::copy(
        contents.at(entry.name).getBytes().subspan(offset, target.size()),
        target.begin());
  for (size_t done = 0; isRegular() && done < target.size();) {
    ssize_t count =
        pread(fileno(stream.get()), &target[done], target.size() - done,
              static_cast<off_t>(entry.begin + offset + done));
    if (count <= 0)
      return Error{path + ": cannot read tensor '" + entry.name + "': " +
                   (count == 0 ? "the file has shrunk" : std::strerror(errno))};
    done += count;
  }
  // Compiled code reads only the lowest bit.
  if (entry.type == ElementType::Bool)
    for (std::byte &element : target)
      element = std::byte(element != std::byte{0});
  return ok();
}
