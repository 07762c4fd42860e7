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

namespace {
/// Where a path leads, once its links are followed.
struct Destination {
  fs::path path;
  fs::file_status status;
  /// Set if the path names a descriptor that is open already.
  std::optional<int> descriptor = std::nullopt;

  bool isReplaced() const {
    return !descriptor && (!fs::exists(status) || fs::is_regular_file(status));
  }
};
} // namespace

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

/// Links are followed one by one, because /dev/stdout leads through a
/// descriptor to a file that a shell has opened, and that must not be replaced.
static std::error_code follow(fs::path path, Destination &destination) {
  if (path.empty())
    return std::make_error_code(std::errc::no_such_file_or_directory);
  constexpr int maxLinks = 40;
  for (int i = 0; i < maxLinks; ++i) {
    std::error_code error;
    destination = {path, fs::symlink_status(path, error), getDescriptor(path)};
    if (!fs::status_known(destination.status))
      return error;
    if (destination.descriptor || !fs::is_symlink(destination.status))
      return {};
    path = path.parent_path() / fs::read_symlink(path, error);
    if (error)
      return error;
  }
  return std::make_error_code(std::errc::too_many_symbolic_link_levels);
}

/// Renaming ignores a file's permissions, so they are checked here.
static std::error_code checkAccess(const Destination &destination) {
  if (destination.descriptor) {
    int flags = fcntl(*destination.descriptor, F_GETFL);
    if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY)
      return std::make_error_code(std::errc::bad_file_descriptor);
    return {};
  }
  if (fs::is_directory(destination.status))
    return std::make_error_code(std::errc::is_a_directory);
  if (fs::exists(destination.status) &&
      faccessat(AT_FDCWD, destination.path.c_str(), W_OK, AT_EACCESS) != 0)
    return getLastError();
  return {};
}

/// Creates a hidden file beside `path`, and returns its descriptor or -1.
static int openTemporary(const fs::path &path, fs::path &temporary) {
  static std::atomic<unsigned> counter;
  int fd;
  // Unlike mkstemp, this leaves a new file's permissions to the umask.
  do {
    temporary =
        path.parent_path() / (".meshwright-" + std::to_string(getpid()) + "-" +
                              std::to_string(counter++));
    fd = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (fd < 0 && errno == EEXIST);
  return fd;
}

bool meshwright::isMountPoint(const std::string &path) {
  // STATX_ATTR_MOUNT_ROOT, which headers before Linux 5.8 lack.
  constexpr unsigned mountRoot = 0x2000;
  struct statx facts{};
  return statx(AT_FDCWD, path.c_str(), 0, 0, &facts) == 0 &&
         (facts.stx_attributes & mountRoot);
}

static std::error_code checkReplaceable(const fs::path &path) {
  // A container may have a single file mounted, which nothing can replace.
  if (isMountPoint(path))
    return std::make_error_code(std::errc::device_or_resource_busy);
  fs::path temporary;
  int fd = openTemporary(path, temporary);
  if (fd < 0)
    return getLastError();
  // One byte finds a disk that is full already.
  std::byte probe{};
  std::span<const std::byte> piece(&probe, 1);
  std::error_code error = writeAll(fd, Pieces(&piece, 1));
  close(fd);
  unlink(temporary.c_str());
  return error;
}

static std::error_code replaceFile(const Destination &destination,
                                   Pieces pieces) {
  fs::path temporary;
  int fd = openTemporary(destination.path, temporary);
  if (fd < 0)
    return getLastError();
  if (fs::exists(destination.status))
    fchmod(fd, static_cast<mode_t>(destination.status.permissions()));

  std::error_code error = writeAll(fd, pieces);
  // Otherwise the new name could reach the disk before the data do.
  if (!error && fsync(fd) != 0 && errno != EINVAL)
    error = getLastError();
  if (close(fd) != 0 && !error)
    error = getLastError();
  if (!error)
    fs::rename(temporary, destination.path, error);
  if (error)
    unlink(temporary.c_str());
  return error;
}

static std::error_code writeTo(const Destination &destination, Pieces pieces) {
  if (destination.descriptor)
    return writeAll(*destination.descriptor, pieces);
  if (destination.isReplaced())
    return replaceFile(destination, pieces);
  int fd = open(destination.path.c_str(), O_WRONLY | O_CLOEXEC);
  if (fd < 0)
    return getLastError();
  std::error_code error = writeAll(fd, pieces);
  return close(fd) != 0 && !error ? getLastError() : error;
}

/// Calls `action` with the destination of `path`, if that may be written.
template <typename Action>
static Status withDestination(const std::string &path, Action action) {
  Destination destination;
  std::error_code error = follow(path, destination);
  if (!error)
    error = checkAccess(destination);
  if (!error)
    error = action(destination);
  return error ? Error{path + ": cannot write: " + error.message()} : ok();
}

Status meshwright::checkWritable(const std::string &path) {
  return withDestination(path, [](const Destination &destination) {
    return destination.isReplaced() ? checkReplaceable(destination.path)
                                    : std::error_code();
  });
}

std::optional<std::string>
meshwright::getReplacedFile(const std::string &path) {
  Destination destination;
  if (follow(path, destination) || !destination.isReplaced())
    return std::nullopt;
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(destination.path, ignored), ignored);
}

Status meshwright::writeFile(const std::string &path, Pieces pieces) {
  return withDestination(path, [&](const Destination &destination) {
    return writeTo(destination, pieces);
  });
}

Status meshwright::writeFile(const std::string &path, std::string_view text) {
  std::span<const std::byte> piece = std::as_bytes(std::span(text));
  return writeFile(path, Pieces(&piece, 1));
}
