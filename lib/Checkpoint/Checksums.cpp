//===- Checksums.cpp - Finding damaged and foreign files ------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A file's checksums are the 64-bit XXH3 hashes of its blocks of 4 MiB, header
// included. They are kept in the checkpoint's metadata, because nanotron
// refuses a shard whose own metadata has a key that it does not know.
//
//===----------------------------------------------------------------------===//

#include "Checkpoint/Checksums.h"

#include <algorithm>
#include <array>
#include <cinttypes>
#include <fstream>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

using namespace meshwright;
using namespace meshwright::checkpoint;

static constexpr uint64_t blockSize = 4 << 20;
static constexpr size_t numDigits = 16;
static constexpr std::string_view advice =
    "; 'mw-ckpt reshard --salvage' copies the checkpoint as it is";

static std::string formatHash(uint64_t hash) {
  std::array<char, numDigits + 1> digits;
  std::snprintf(digits.data(), digits.size(), "%016" PRIx64, hash);
  return digits.data();
}

//===----------------------------------------------------------------------===//
// Computing
//===----------------------------------------------------------------------===//

struct ChecksumWriter::State : XXH3_state_t {};

ChecksumWriter::ChecksumWriter() : state(std::make_unique<State>()) {
  XXH3_64bits_reset(state.get());
}

ChecksumWriter::~ChecksumWriter() = default;

void ChecksumWriter::add(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    size_t size = std::min(bytes.size(), blockSize - blockBytes);
    XXH3_64bits_update(state.get(), bytes.data(), size);
    bytes = bytes.subspan(size);
    blockBytes += size;
    if (blockBytes == blockSize)
      endBlock();
  }
}

void ChecksumWriter::endBlock() {
  text += formatHash(XXH3_64bits_digest(state.get()));
  XXH3_64bits_reset(state.get());
  blockBytes = 0;
}

std::string ChecksumWriter::finish() {
  if (blockBytes > 0)
    endBlock();
  return std::exchange(text, {});
}

/// Reads from `begin`, where a block starts, up to `end` or the file's end.
static Result<std::string> computeChecksums(const File &file, uint64_t begin,
                                            uint64_t end) {
  ChecksumWriter writer;
  std::array<std::byte, 1 << 16> buffer;
  while (begin < end) {
    ssize_t count =
        pread(file.get(), buffer.data(), std::min(buffer.size(), end - begin),
              static_cast<off_t>(begin));
    if (count == 0)
      break;
    if (count < 0 && errno == EINTR)
      continue;
    if (count < 0)
      return getSystemError(file.getPath(), "read");
    writer.add(std::span(buffer).first(count));
    begin += count;
  }
  return writer.finish();
}

std::string checkpoint::computeSaveId(const ChecksumList &list,
                                      std::string_view record) {
  std::string lines;
  for (const auto &[path, text] : list)
    lines.append(path).append(" ").append(text).append("\n");
  lines.append(record);
  return formatHash(XXH3_64bits(lines.data(), lines.size()));
}

//===----------------------------------------------------------------------===//
// Checking
//===----------------------------------------------------------------------===//

static Error getMismatchError(const File &file) {
  return {file.getPath() +
          ": does not match its checksum, so it is damaged or belongs to "
          "another save" +
          std::string(advice)};
}

Error checkpoint::getForeignFileError(const std::string &path) {
  return {path +
          ": the checkpoint has no checksum for it, so it belongs to another "
          "save" +
          std::string(advice)};
}

FileChecksums::FileChecksums(std::string text)
    : text(std::move(text)), isChecked(this->text.size() / numDigits) {}

Status FileChecksums::check(const File &file, uint64_t begin, uint64_t end) {
  for (uint64_t block = begin / blockSize; block * blockSize < end; ++block) {
    if (block >= isChecked.size())
      return getMismatchError(file);
    if (isChecked[block].load(std::memory_order_relaxed))
      continue;
    Result<std::string> actual =
        computeChecksums(file, block * blockSize, (block + 1) * blockSize);
    if (!actual)
      return actual.getError();
    if (text.compare(block * numDigits, numDigits, *actual) != 0)
      return getMismatchError(file);
    isChecked[block].store(true, std::memory_order_relaxed);
  }
  return ok();
}

Status FileChecksums::checkAll(const std::string &path) {
  Result<File> file = File::openRegular(path);
  if (!file)
    return file.getError();
  return check(*file, 0,
               std::max<uint64_t>(file->getIdentity().size,
                                  isChecked.size() * blockSize));
}

//===----------------------------------------------------------------------===//
// From the ranks that write to the one that commits
//===----------------------------------------------------------------------===//

/// A hidden name that is no longer than a shard's.
static fs::path getNotePath(const fs::path &path) {
  return path.parent_path() / ("." + path.stem().string() + ".xxh3");
}

Status checkpoint::leaveChecksums(const fs::path &shard,
                                  std::string_view text) {
  Result<File> file = File::create(getNotePath(shard));
  Status status = file ? file->append(text) : file.getError();
  return status ? file->close() : status;
}

Result<std::string> checkpoint::takeChecksums(const fs::path &path) {
  fs::path note = getNotePath(path);
  if (std::string text; std::ifstream(note) >> text) {
    std::error_code error;
    if (!fs::remove(note, error))
      return getFileError(note, "remove", error);
    return text;
  }
  Result<File> file = File::openRegular(path);
  return file ? computeChecksums(*file, 0, UINT64_MAX) : file.getError();
}
