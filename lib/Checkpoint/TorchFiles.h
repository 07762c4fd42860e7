//===- TorchFiles.h - nanotron's optimizer and scheduler files --*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_CHECKPOINT_TORCHFILES_H
#define MESHWRIGHT_LIB_CHECKPOINT_TORCHFILES_H

#include "meshwright/Checkpoint/Checkpoint.h"

namespace meshwright::checkpoint {

/// Whether `path`, relative to a checkpoint, belongs to that state.
bool isTorchFile(std::string_view path);

/// Whether it is one that `torch.save` writes, and not their configuration.
bool isTorchArchive(std::string_view path);

/// Checks that every rank's file is there, ends as an archive does, and matches
/// its checksum if it was saved with one.
Status checkTorchFiles(const Checkpoint &checkpoint);

/// Tells the Python package what the files are called: a line of JSON for the
/// ranks that wrote `source`, and one for those of `target`.
Result<std::string> formatTorchGrids(const Checkpoint &source,
                                     const Parallelism &target);

} // namespace meshwright::checkpoint

#endif // MESHWRIGHT_LIB_CHECKPOINT_TORCHFILES_H
