//===- Checkpoints.h - Loading and saving in a run --------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_LAUNCHER_CHECKPOINTS_H
#define MESHWRIGHT_LIB_LAUNCHER_CHECKPOINTS_H

#include "Launcher/Dataset.h"
#include "Launcher/RunOptions.h"
#include "TensorIO/TensorFile.h"
#include "meshwright/Checkpoint/Writer.h"

#include <shared_mutex>

namespace meshwright::execution {

/// The checkpoint of `--load`, matched by name with `Program::getInputs`.
class LoadedCheckpoint {
public:
  /// Fails unless it has every parameter, and all of the state or none. It
  /// also supplies the other arguments that it has, and `given` and `data` do
  /// not. Unless `options` allow it, no state is left behind, and no value of
  /// the run that saved it becomes a random one.
  static Result<LoadedCheckpoint> open(const Program &program,
                                       const RunOptions &options,
                                       const runtime::TensorFile *given,
                                       const Dataset *data);

  const checkpoint::Checkpoint &get() const { return stored; }
  bool has(size_t input) const { return isLoaded[input]; }
  /// Names tensors that the program does not take, and random arguments that
  /// the checkpoint knows nothing of.
  void warnOfUnmatched(const Program &program, const RunOptions &options) const;

  /// Reads only the files that hold a part of the device's tile.
  Result<runtime::HostTensor> readTile(const Port &port, const Mesh &mesh,
                                       int64_t device) const;

private:
  checkpoint::Checkpoint stored;
  std::vector<bool> isLoaded;
  /// The arguments of `main` that neither it nor the data supplies.
  std::vector<Port> others;
};

/// The checkpoint of `--save`. Every process of a run has one, and that of
/// device 0 also begins and commits it.
class SavedCheckpoint {
public:
  /// Finds what would keep the run from saving before it has done its work.
  /// Arguments that `origin` has are saved even if they are no parameters. The
  /// others that `data` lacks are random if there is a `seed`, and else come
  /// from a file.
  static Result<SavedCheckpoint> create(const Program &program,
                                        const std::string &path,
                                        const LoadedCheckpoint *origin,
                                        const Dataset *data,
                                        std::optional<uint64_t> seed);
  Status begin(bool overwrite);

  /// Gets the index in `Program::getInputs` of a tensor that is saved.
  using TileGetter = std::function<Result<runtime::HostTensor>(size_t)>;

  /// Writes the tiles of `device` that are not replicas. It is thread-safe.
  Status saveTiles(int64_t device, const TileGetter &getTile) const;

  /// All devices must have saved their tiles.
  Status commit(int64_t step, int64_t nextBatch,
                const LoadedCheckpoint *origin);

  /// Removes what has been written, for a process that fails and ends without
  /// running destructors. Other threads may be in `saveTiles`.
  void abandon();
  /// Removes what a writer that no longer lives has left for `path`.
  static void removeRemains(const std::string &path);

private:
  std::string path;
  Mesh mesh;
  std::vector<size_t> inputs;
  /// For each of those.
  std::vector<Port> ports;
  std::vector<checkpoint::TensorSpec> specs;
  checkpoint::UnsavedInputs unsaved;
  std::optional<checkpoint::CheckpointWriter> writer;
  /// Shared while a tile is written.
  std::unique_ptr<std::shared_mutex> mutex =
      std::make_unique<std::shared_mutex>();
  bool isAbandoned = false;
};

} // namespace meshwright::execution

#endif // MESHWRIGHT_LIB_LAUNCHER_CHECKPOINTS_H
