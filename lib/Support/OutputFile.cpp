//===- OutputFile.cpp - Writing a file whole or not at all ----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/OutputFile.h"
#include "Support/Streams.h"

#include <atomic>
#include <charconv>
#include <fcntl.h>
#include <filesystem>
#include <optional>
#include <sys/stat.h>
#include <unistd.h>

using namespace meshwright;
namespace fs = std::filesystem;

using Pieces = std::span<const std::span<const std::byte>>;

static std::error_code getLastError() {
  return {errno, std::generic_category()};
}

static std::error_code writeAndClose(int fd, Pieces pieces) {
  std::error_code error = writeAll(fd, pieces);
  if (close(fd) != 0 && !error)
    return getLastError();
  return error;
}

/// Writes a temporary file beside `path`, and renames it.
static std::error_code replaceFile(const fs::path &path, Pieces pieces,
                                   fs::file_status existing) {
  static std::atomic<unsigned> counter;
  fs::path temporary;
  int fd;
  // Unlike mkstemp, this leaves a new file's permissions to the umask.
  do {
    temporary =
        path.parent_path() / (".meshwright-" + std::to_string(getpid()) + "-" +
                              std::to_string(counter++));
    fd = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (fd < 0 && errno == EEXIST);
  if (fd < 0)
    return getLastError();
  if (fs::exists(existing))
    fchmod(fd, static_cast<mode_t>(existing.permissions()));

  std::error_code error = writeAndClose(fd, pieces);
  if (!error)
    fs::rename(temporary, path, error);
  if (error)
    unlink(temporary.c_str());
  return error;
}

/// The descriptor that `path` names, if it is an entry of /dev/fd.
static std::optional<int> getDescriptor(const fs::path &path) {
  std::error_code ignored;
  if (!fs::equivalent(path.parent_path(), "/dev/fd", ignored))
    return std::nullopt;
  std::string name = path.filename();
  int fd = -1;
  std::from_chars(name.data(), name.data() + name.size(), fd);
  return fd;
}

static std::error_code writeTo(fs::path path, Pieces pieces) {
  // Links are followed one by one, because /dev/stdout leads through a
  // descriptor to a file that a shell has opened, and that must not be
  // replaced.
  constexpr int maxLinks = 40;
  for (int i = 0; i < maxLinks; ++i) {
    if (std::optional<int> fd = getDescriptor(path))
      return writeAll(*fd, pieces);
    std::error_code error;
    fs::file_status status = fs::symlink_status(path, error);
    if (!fs::exists(status) || fs::is_regular_file(status))
      return replaceFile(path, pieces, status);
    if (!fs::is_symlink(status)) {
      int fd = open(path.c_str(), O_WRONLY | O_CLOEXEC);
      return fd < 0 ? getLastError() : writeAndClose(fd, pieces);
    }
    path = path.parent_path() / fs::read_symlink(path, error);
    if (error)
      return error;
  }
  return std::make_error_code(std::errc::too_many_symbolic_link_levels);
}

Status meshwright::writeFile(const std::string &path, Pieces pieces) {
  if (std::error_code error = writeTo(path, pieces))
    return Error{path + ": cannot write: " + error.message()};
  return ok();
}

Status meshwright::writeFile(const std::string &path, std::string_view text) {
  std::span<const std::byte> piece = std::as_bytes(std::span(text));
  return writeFile(path, Pieces(&piece, 1));
}
