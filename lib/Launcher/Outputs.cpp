//===- Outputs.cpp - Checking a run's outputs beforehand ------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launcher/Outputs.h"
#include "Checkpoint/OtherFiles.h"
#include "Checkpoint/StagedOutput.h"
#include "Launcher/Dataset.h"
#include "Support/OutputFile.h"
#include "meshwright/Checkpoint/Writer.h"

#include <filesystem>
#include <map>

using namespace meshwright;
using namespace meshwright::checkpoint;
using namespace meshwright::execution;

/// A checkpoint's directory may have other files too. `file` is canonical.
static bool isPartOfCheckpoint(const fs::path &file,
                               const std::string &directory) {
  if (directory.empty())
    return false;
  std::error_code ignored;
  fs::path name = file.lexically_relative(
      fs::weakly_canonical(fs::absolute(directory, ignored), ignored));
  return name == "." || classifyFile(name) != FileKind::Other;
}

static Status checkSave(const RunOptions &options) {
  if (options.savePath.empty())
    return ok();
  Result<std::string> hidden = StagedOutput::getHiddenPath(options.savePath);
  if (std::error_code ignored;
      hidden && fs::equivalent(*hidden, options.loadPath, ignored))
    return Error{"saving " + options.savePath + " would remove " +
                 options.loadPath + "; give that another name first"};
  Result<CheckpointWriter> writer =
      CheckpointWriter::begin(options.savePath, options.overwrite);
  return writer ? ok() : writer.getError();
}

Status execution::checkOutputs(const RunOptions &options,
                               std::span<const std::string> sources) {
  std::map<std::string, std::string> owners;
  for (const std::string &source : sources)
    if (std::optional<std::string> file = getReplacedFile(source))
      owners.emplace(*file, "the program");
  // Training goes on from its output, so --output alone may replace --inputs.
  if (std::optional<std::string> file = getReplacedFile(options.inputsPath);
      file && file != getReplacedFile(options.outputPath))
    owners.emplace(*file, "--inputs");

  for (const auto &[flag, path] : {std::pair("--output", options.outputPath),
                                   {"--traffic", options.trafficPath},
                                   {"--timeline", options.timelinePath}}) {
    if (path.empty())
      continue;
    if (std::optional<std::string> file = getReplacedFile(path)) {
      bool isSaved = isPartOfCheckpoint(*file, options.savePath);
      if (isSaved || isPartOfCheckpoint(*file, options.loadPath))
        return Error{path + ": " + flag +
                     " names a part of the checkpoint that " +
                     (isSaved ? "--save writes" : "--load reads")};
      if (!options.dataPath.empty() &&
          (Dataset::includes(options.dataPath, path) ||
           Dataset::includes(options.dataPath, *file)))
        return Error{path + ": " + flag + " names a part of --data"};
      if (auto [first, isNew] = owners.emplace(*file, flag); !isNew)
        return Error{path + ": " + first->second + " and " + flag +
                     " name the same file"};
    }
    if (Status status = checkWritable(path); !status)
      return status;
  }
  return checkSave(options);
}
