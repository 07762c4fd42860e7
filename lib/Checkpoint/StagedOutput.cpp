//===- StagedOutput.cpp - Output that appears all at once -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Checkpoint/StagedOutput.h"
#include "Checkpoint/Metadata.h"
#include "Checkpoint/OtherFiles.h"
#include "Support/OutputFile.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

using namespace meshwright;
using namespace meshwright::checkpoint;
using Kind = StagedOutput::Kind;

/// Follows links, so that what they point to is replaced, on its file system.
static Result<fs::path> resolve(const std::string &path) {
  if (path.empty())
    return Error{"the output's path is empty"};
  std::error_code error;
  fs::path target = fs::absolute(path, error);
  if (!error)
    target = fs::weakly_canonical(target, error);
  if (error)
    return Error{path + ": cannot write: " + error.message()};
  return target.has_filename() ? target : target.parent_path();
}

static std::string getHiddenName(const fs::path &target) {
  return target.parent_path() / ("." + target.filename().string() + ".partial");
}

Result<std::string> StagedOutput::getHiddenPath(const std::string &path) {
  Result<fs::path> target = resolve(path);
  if (!target)
    return target.getError();
  return getHiddenName(*target);
}

/// Whether there is something at `target` to replace. Fails if that may not be.
static Result<bool> checkTarget(const std::string &target, Kind kind,
                                bool overwrite) {
  std::error_code ignored;
  fs::file_status status = fs::symlink_status(target, ignored);
  if (!fs::exists(status))
    return false;
  if (kind == Kind::File && !fs::is_regular_file(status))
    return Error{target + ": exists and is not a regular file"};
  if (kind == Kind::Directory) {
    if (fs::is_directory(status) && fs::is_empty(target, ignored))
      return false;
    if (!fs::exists(fs::path(target) / metadataFileName, ignored))
      return Error{
          target +
          ": exists and is not a checkpoint, so it is never overwritten"};
  }
  if (!overwrite)
    return Error{target + ": exists; pass --overwrite to replace it"};
  return true;
}

/// Fails for a place at which an output would do harm, or could never be put.
static Status checkPlace(const fs::path &target) {
  std::error_code ignored;
  if (target.filename() == metadataFileName)
    return Error{target.string() +
                 ": that is the name of a checkpoint's metadata"};
  for (fs::path folder = target; folder.has_relative_path();
       folder = folder.parent_path())
    if (isObjectFolder(folder.filename().native()) &&
        fs::exists(folder.parent_path() / metadataFileName, ignored))
      return Error{target.string() +
                   ": would lie among the shards of the checkpoint " +
                   folder.parent_path().string()};
  if (isMountPoint(target))
    return Error{target.string() +
                 ": a mount point cannot be replaced all at once; name a path "
                 "inside a mounted directory"};
  return ok();
}

/// Whether `target` is a directory that has files, but none of a checkpoint.
static bool hasOnlyOtherFiles(const fs::path &target) {
  std::error_code error;
  bool isEmpty = true;
  for (fs::directory_iterator entry(target, error);
       !error && entry != fs::end(entry); entry.increment(error)) {
    std::string name = entry->path().filename();
    if (name == metadataFileName || isObjectFolder(name))
      return false;
    isEmpty = false;
  }
  return !error && !isEmpty && !fs::is_symlink(target, error);
}

/// Takes the lock that a writer holds on all that it may remove.
static Result<File> openLocked(const std::string &path, int flags) {
  Result<File> file = File::open(path, flags | O_NOFOLLOW);
  if (!file)
    return file;
  // Not every file system has locks. The last owner may also have renamed the
  // file before it let go.
  struct stat info;
  if ((flock(file->get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
      lstat(path.c_str(), &info) != 0 ||
      info.st_ino != file->getIdentity().inode)
    return Error{path + ": another process is writing this output"};
  return file;
}

/// The metadata goes first, so that no remnant opens as a checkpoint.
static Status clearDirectory(const std::string &path) {
  std::error_code error;
  fs::remove(fs::path(path) / metadataFileName, error);
  for (fs::directory_iterator entry(path, error);
       !error && entry != fs::end(entry);) {
    fs::remove_all(entry->path(), error);
    if (!error)
      entry.increment(error);
  }
  if (error)
    return Error{path + ": cannot remove: " + error.message()};
  return ok();
}

static void removeOutput(const std::string &path, Kind kind) {
  std::error_code ignored;
  if (kind == Kind::File || clearDirectory(path))
    fs::remove(path, ignored);
}

Result<std::unique_ptr<StagedOutput>>
StagedOutput::begin(const std::string &path, Kind kind, bool overwrite) {
  Result<fs::path> target = resolve(path);
  if (!target)
    return target.getError();
  if (Result<bool> exists = checkTarget(*target, kind, overwrite); !exists)
    return exists.getError();
  if (Status status = checkPlace(*target); !status)
    return status.getError();

  std::string hidden = getHiddenName(*target);
  std::error_code error;
  fs::create_directories(
      kind == Kind::File ? target->parent_path() : fs::path(hidden), error);
  if (error)
    return Error{hidden + ": cannot write: " + error.message()};
  Result<File> lock = openLocked(
      hidden, kind == Kind::File ? O_WRONLY | O_CREAT : O_RDONLY | O_DIRECTORY);
  if (!lock)
    return lock.getError();
  if (kind == Kind::File) {
    if (ftruncate(lock->get(), 0) != 0)
      return getSystemError(hidden, "write");
  } else if (Status status = clearDirectory(hidden); !status) {
    return status.getError();
  }
  return std::make_unique<StagedOutput>(*target, hidden, kind, overwrite,
                                        std::move(*lock));
}

StagedOutput::~StagedOutput() {
  if (!isCommitted)
    removeOutput(hidden, kind);
}

static bool renameWith(const std::string &from, const std::string &to,
                       unsigned flags) {
  return renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), flags) == 0;
}

Status StagedOutput::replaceDirectory() {
  Result<File> oldLock = openLocked(target, O_RDONLY | O_DIRECTORY);
  if (!oldLock)
    return oldLock.getError();
  if (Status status = keepOtherFiles(target, hidden); !status)
    return status;
  std::string old = hidden;
  if (!renameWith(hidden, target, RENAME_EXCHANGE)) {
    // NFS cannot exchange. A kill between these renames leaves the old
    // checkpoint whole, under a name that nothing cleans up.
    old = target + ".old-" + std::to_string(getpid());
    if ((errno != EINVAL && errno != ENOSYS) || !renameWith(target, old, 0))
      return getSystemError(target, "replace");
    if (!renameWith(hidden, target, 0)) {
      Error error = getSystemError(target, "replace");
      renameWith(old, target, 0);
      return error;
    }
  }
  isCommitted = true;
  Status status = syncPath(fs::path(target).parent_path());
  if (status)
    removeOutput(old, kind);
  return status;
}

Status StagedOutput::putInPlace() {
  // Something may have appeared in the meantime, such as the run's --output.
  Result<bool> exists = kind == Kind::Directory && hasOnlyOtherFiles(target)
                            ? Result<bool>(true)
                            : checkTarget(target, kind, overwrite);
  if (!exists)
    return exists.getError();
  if (struct stat info; stat(target.c_str(), &info) == 0)
    fchmod(lock.get(), info.st_mode | (kind == Kind::Directory ? S_IRWXU : 0));
  return *exists && kind == Kind::Directory ? replaceDirectory()
                                            : moveIntoPlace(*exists);
}

Status StagedOutput::commit() {
  Status status = putInPlace();
  // A checkpoint may be all that there is of a long run.
  if (!isCommitted && kind == Kind::Directory) {
    std::string spare = target + ".new-" + std::to_string(getpid());
    isCommitted = renameWith(hidden, spare, 0);
    if (isCommitted)
      status =
          Error{status.getError().message + "; the new checkpoint is " + spare};
  }
  // The next writer may replace the output while this object lives.
  if (isCommitted)
    flock(lock.get(), LOCK_UN);
  return status;
}

Status StagedOutput::moveIntoPlace(bool exists) {
  // A plain rename replaces a file, but no directory that has entries.
  bool isGuarded = kind == Kind::File && !exists;
  isCommitted = renameWith(hidden, target, isGuarded ? RENAME_NOREPLACE : 0) ||
                (errno == EINVAL && renameWith(hidden, target, 0));
  if (!isCommitted)
    return getSystemError(target, "write");
  return syncPath(fs::path(target).parent_path());
}
