//===- Read.cpp - Reading slices from shards ------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Checkpoint/Read.h"
#include "Checkpoint/Checksums.h"

#include <algorithm>
#include <array>
#include <climits>
#include <sys/uio.h>

using namespace meshwright;
using namespace meshwright::checkpoint;

Error checkpoint::inTensor(const std::string &name, const Error &error) {
  return {"tensor '" + name + "': " + error.message};
}

Shape checkpoint::getOffsetsIn(ArrayOrigin origin, const Tile &tile,
                               const Tile &part) {
  Shape offsets = part.offsets;
  for (size_t dim = 0; dim < offsets.size(); ++dim)
    offsets[dim] += origin.offsets[dim] - tile.offsets[dim];
  return offsets;
}

namespace {
/// Reads ranges of a file, given in order, straight to where each belongs. The
/// ranges of a slice of columns are short and close, so they share system
/// calls.
class ScatterReader {
public:
  ScatterReader(int fd, const std::string &path) : fd(fd), path(path) {}

  void add(uint64_t offset, std::byte *target, size_t size) {
    if (vectors.size() + 2 > IOV_MAX || offset - end > gap.size())
      flush();
    if (vectors.empty())
      begin = offset;
    else if (offset > end)
      vectors.push_back({gap.data(), offset - end});
    vectors.push_back({target, size});
    end = offset + size;
  }

  Status finish() {
    flush();
    return status;
  }

private:
  void flush();

  int fd;
  const std::string &path;
  Status status = ok();
  std::vector<iovec> vectors;
  uint64_t begin = 0, end = 0;
  /// Takes what lies between two ranges. The disk reads whole pages anyway.
  std::array<std::byte, 4096> gap;
};
} // namespace

void ScatterReader::flush() {
  std::span<iovec> rest = vectors;
  while (status && !rest.empty()) {
    ssize_t count = preadv(fd, rest.data(), static_cast<int>(rest.size()),
                           static_cast<off_t>(begin));
    if (count == 0)
      status = Error{path + ": the file is truncated"};
    else if (count < 0 && errno != EINTR)
      status = getSystemError(path, "read");
    for (size_t left = std::max<ssize_t>(count, 0); left > 0;) {
      iovec &first = rest.front();
      size_t done = std::min(left, first.iov_len);
      first = {static_cast<std::byte *>(first.iov_base) + done,
               first.iov_len - done};
      begin += done;
      left -= done;
      if (first.iov_len == 0)
        rest = rest.subspan(1);
    }
  }
  vectors.clear();
}

Status checkpoint::readPiece(const StoredTensor &tensor,
                             const StoredTensor::Piece &piece, std::byte *data,
                             ArrayOrigin origin) {
  const StoredShard &shard = tensor.shards[piece.shard];
  Result<File> file = File::openRegular(shard.path);
  if (!file)
    return inTensor(tensor.name, file.getError());
  if (file->getIdentity() != shard.identity)
    return inTensor(
        tensor.name,
        {shard.path + ": the file has changed since it was opened"});
  size_t width = tensor.type.getByteWidth();
  ScatterReader reader(file->get(), shard.path);
  // The header counts too: it says what the bytes mean.
  Status status = shard.checksums
                      ? shard.checksums->check(*file, 0, shard.dataOffset)
                      : ok();
  forEachRun(piece.slice.global.extents,
             {shard.slices.shape, piece.slice.localOffsets}, origin,
             [&](size_t from, size_t to, size_t count) {
               uint64_t offset = shard.dataOffset + from * width;
               if (status && shard.checksums)
                 status = shard.checksums->check(*file, offset,
                                                 offset + count * width);
               if (status)
                 reader.add(offset, data + to * width, count * width);
             });
  if (status)
    status = reader.finish();
  return status ? status : inTensor(tensor.name, status.getError());
}

Status StoredTensor::read(const Tile &tile, std::byte *data,
                          ArrayOrigin origin) const {
  for (const Piece &piece : pieces) {
    std::optional<SlicePair> part = restrictTo(piece.slice, tile);
    if (!part)
      continue;
    Shape offsets = getOffsetsIn(origin, tile, part->global);
    if (Status status = readPiece(*this, {piece.shard, *part}, data,
                                  {origin.shape, offsets});
        !status)
      return status;
  }
  return ok();
}

Status checkpoint::forEachBlock(
    ShapeSpan shape, size_t byteWidth,
    const std::function<Status(const Tile &, size_t)> &visit) {
  if (std::ranges::count(shape, 0) != 0)
    return ok();
  constexpr int64_t maxBytes = 4 << 20;
  Shape extents(shape.size());
  auto size = static_cast<int64_t>(byteWidth);
  bool isWholeSoFar = true;
  for (size_t dim = shape.size(); dim-- > 0;) {
    extents[dim] = isWholeSoFar ? std::min(shape[dim], maxBytes / size) : 1;
    isWholeSoFar &= extents[dim] == shape[dim];
    size *= extents[dim];
  }

  Tile block{Shape(shape.size()), extents};
  while (true) {
    size_t bytes = byteWidth;
    for (size_t dim = 0; dim < shape.size(); ++dim)
      bytes *= block.extents[dim] =
          std::min(extents[dim], shape[dim] - block.offsets[dim]);
    if (Status status = visit(block, bytes); !status)
      return status;
    size_t dim = shape.size();
    while (dim > 0 &&
           (block.offsets[dim - 1] += block.extents[dim - 1]) == shape[dim - 1])
      block.offsets[--dim] = 0;
    if (dim == 0)
      return ok();
  }
}
