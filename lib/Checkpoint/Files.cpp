//===- Files.cpp - Descriptors, and waiting for the disk ------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Checkpoint/Files.h"
#include "Support/Streams.h"

#include <algorithm>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

using namespace meshwright;
using namespace meshwright::checkpoint;

Error checkpoint::getFileError(const std::string &path, std::string_view action,
                               std::error_code error) {
  return {path + ": cannot " + std::string(action) + ": " + error.message()};
}

Error checkpoint::getSystemError(const std::string &path,
                                 std::string_view action) {
  return getFileError(path, action, {errno, std::generic_category()});
}

Result<File> File::open(const std::string &path, int flags) {
  // Without O_NONBLOCK, opening a pipe would wait for its other end.
  int fd = ::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666);
  if (fd < 0)
    return getSystemError(path,
                          (flags & O_ACCMODE) == O_RDONLY ? "read" : "write");
  return File(path, fd);
}

Result<File> File::create(const std::string &path) {
  std::error_code error;
  fs::create_directories(fs::path(path).parent_path(), error);
  if (error)
    return getFileError(path, "write", error);
  return open(path, O_WRONLY | O_CREAT | O_EXCL);
}

Result<File> File::openRegular(const std::string &path) {
  Result<File> file = open(path, O_RDONLY);
  struct stat info;
  if (file && (fstat(file->fd, &info) != 0 || !S_ISREG(info.st_mode)))
    return Error{path + ": not a regular file"};
  return file;
}

File::~File() {
  if (fd >= 0)
    ::close(fd);
}

FileIdentity File::getIdentity() const {
  struct stat info{};
  fstat(fd, &info);
  std::chrono::nanoseconds modified =
      std::chrono::seconds(info.st_mtim.tv_sec % INT32_MAX) +
      std::chrono::nanoseconds(info.st_mtim.tv_nsec);
  return {info.st_ino, info.st_size, modified.count()};
}

Status File::append(std::span<const std::byte> bytes) {
  if (std::error_code error = writeAll(fd, {&bytes, 1}))
    return getFileError(path, "write", error);
  constexpr size_t minWorthStarting = 1 << 16;
  if (bytes.size() >= minWorthStarting)
    sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
  return ok();
}

Status File::close() {
  if (::close(std::exchange(fd, -1)) != 0)
    return getSystemError(path, "write");
  return ok();
}

Status checkpoint::syncPath(const std::string &path) {
  Result<File> file = File::open(path, O_RDONLY);
  if (!file)
    return file.getError();
  // Some file systems have no way to sync a directory.
  if (fsync(file->get()) != 0 && errno != EINVAL)
    return getSystemError(path, "write");
  return ok();
}

/// Calls `visit` on the files and directories under `root`.
template <typename Fn>
static Status walk(const std::string &root, Fn visit) {
  std::error_code error;
  fs::path last = root;
  for (fs::recursive_directory_iterator entry(
           root, fs::directory_options::follow_directory_symlink, error);
       !error && entry != fs::end(entry); entry.increment(error)) {
    last = entry->path();
    bool isDirectory = entry->is_directory(error);
    if (error)
      break;
    if (Status status = visit(last, isDirectory); !status)
      return status;
  }
  return error ? Status(getFileError(last, "read", error)) : ok();
}

Status checkpoint::syncTree(const std::string &path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored))
    if (Status status = walk(
            path, [](const fs::path &entry, bool) { return syncPath(entry); });
        !status)
      return status;
  return syncPath(path);
}

Result<std::vector<std::string>>
checkpoint::listFiles(const std::string &directory) {
  std::vector<std::string> files;
  Status status = walk(directory, [&](const fs::path &entry, bool isDirectory) {
    if (!isDirectory)
      files.push_back(entry.lexically_relative(directory));
    return ok();
  });
  if (!status)
    return status.getError();
  std::ranges::sort(files);
  return files;
}
