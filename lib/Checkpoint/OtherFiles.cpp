//===- OtherFiles.cpp - Files that are no part of the format --------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Checkpoint/OtherFiles.h"
#include "Checkpoint/Metadata.h"
#include "Checkpoint/SliceText.h"
#include "Checkpoint/TorchFiles.h"
#include "Checkpoint/Write.h"

using namespace meshwright;
using namespace meshwright::checkpoint;

bool checkpoint::isObjectFolder(std::string_view name) {
  return name == getName(ObjectType::Model) ||
         name == getName(ObjectType::Optimizer) ||
         name == getName(ObjectType::Scheduler);
}

static bool isInObject(std::string_view path) {
  return isObjectFolder(path.substr(0, path.find('/')));
}

FileKind checkpoint::classifyFile(const std::string &path) {
  if (path == metadataFileName)
    return FileKind::Metadata;
  if (!isInObject(path))
    return FileKind::Other;
  // Copies from macOS have a hidden twin of every file.
  if (path.find("/.") != path.npos)
    return FileKind::Debris;
  if (path.ends_with(".safetensors"))
    return FileKind::Shard;
  return isTorchFile(path) ? FileKind::Torch : FileKind::Other;
}

static Status copyFile(const fs::path &from, const fs::path &to) {
  Result<File> input = File::openRegular(from);
  Result<File> output = input ? File::create(to) : input.getError();
  if (!output)
    return output.getError();
  // A private file stays private. Not every file system has permissions.
  std::error_code ignored;
  fs::permissions(to, fs::status(from, ignored).permissions() & fs::perms::all,
                  ignored);
  // A file is a tensor of bytes that is its own only shard.
  Shape shape = {input->getIdentity().size};
  ShardSlices slices = getWholeSlices(shape);
  StoredTensor bytes{ObjectType::Model,
                     from.filename(),
                     runtime::ElementType::U8,
                     shape,
                     {{from, std::nullopt, slices, 0, input->getIdentity()}},
                     {{0, slices.pairs.front()}}};
  Status status = appendSlices(*output, slices, 1,
                               std::bind_front(&StoredTensor::read, &bytes));
  return status ? output->close() : status;
}

Status checkpoint::copyOtherFiles(const Checkpoint &source,
                                  const fs::path &directory,
                                  const fs::path &target) {
  // The output may be a folder of the source, or the source itself.
  auto isInOutput = [&](fs::path name) {
    std::error_code ignored;
    do {
      name = name.parent_path();
      for (const fs::path &output : {directory, target})
        if (fs::equivalent(source.path / name, output, ignored))
          return true;
    } while (!name.empty());
    return false;
  };
  for (const std::string &name : source.otherFiles)
    if (!isInOutput(name))
      if (Status status =
              copyFile(fs::path(source.path) / name, directory / name);
          !status)
        return status;
  return ok();
}

/// A hard link costs nothing, and a log that is still open goes on growing.
static Status keepFile(const fs::path &from, const fs::path &to) {
  std::error_code error;
  if (fs::is_symlink(from, error)) {
    fs::copy_symlink(from, to, error);
    return error ? Status(getFileError(from, "keep", error)) : ok();
  }
  fs::create_hard_link(from, to, error);
  if (!error)
    return ok();
  Status status = copyFile(from, to);
  return status ? syncPath(to) : status;
}

/// Keeps what is in the folder `name` of `old`. Links are not followed.
static Status keepFolder(const fs::path &old, const fs::path &directory,
                         const fs::path &name) {
  std::error_code error, ignored;
  bool isChanged = false;
  for (fs::directory_iterator entry(old / name, error);
       !error && entry != fs::end(entry); entry.increment(error)) {
    fs::path path = name / entry->path().filename(), to = directory / path;
    bool isFolder = fs::is_directory(entry->symlink_status(ignored));
    fs::file_status existing = fs::symlink_status(to, ignored);
    if (fs::exists(existing) && !(isFolder && fs::is_directory(existing)))
      continue;
    Status status = ok();
    if (isFolder) {
      bool isNew = fs::create_directory(to, error);
      if (error)
        return getFileError(to, "write", error);
      status = keepFolder(old, directory, path);
      // The folder of a tensor that is gone goes too, since it is empty.
      if (isNew && isInObject(path.native()))
        isNew = !fs::remove(to, ignored);
      if (isNew)
        fs::permissions(to, entry->status(ignored).permissions(), ignored);
      isChanged |= isNew;
    } else if (classifyFile(path) == FileKind::Other &&
               !(isInObject(path.native()) && entry->is_directory(ignored))) {
      status = keepFile(entry->path(), to);
      isChanged = true;
    }
    if (!status)
      return status;
  }
  if (error)
    return getFileError(old / name, "read", error);
  return isChanged ? syncPath(directory / name) : ok();
}

Status checkpoint::keepOtherFiles(const fs::path &old,
                                  const fs::path &directory) {
  return keepFolder(old, directory, {});
}
