//===- Run.h - Running a program as the flags say ---------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_LAUNCHER_RUN_H
#define MESHWRIGHT_LIB_LAUNCHER_RUN_H

#include "Launcher/Program.h"
#include "Launcher/RunOptions.h"

namespace meshwright::execution {

/// How this process takes part in a run.
struct Role {
  runtime::Backend backend = runtime::Backend::Threads;
  /// Set if a launcher has started it as one rank.
  std::optional<runtime::Placement> placement;

  /// Whether it has to start the ranks itself.
  bool startsRanks() const {
    return backend != runtime::Backend::Threads && !placement;
  }
  /// Whether all devices are on this host.
  bool isLocal() const { return !placement || placement->isLocal; }
};

/// Chooses the back end for code that is compiled for `target`, and loads it.
/// A flag that would have no effect is an error.
Result<Role> findRole(Target target, const RunOptions &options);

/// Runs `bundle` on threads or as one rank, so `role` must not start ranks. The
/// process of device 0 prints, checks and writes the results.
Status runBundle(const Bundle &bundle, const Role &role, RunOptions options);

/// Runs the program in `folder`. To start ranks, it runs `launcher`, the path
/// of mw-launch. `onLoaded` is called if this process goes on without the
/// folder.
Status runFolder(const std::string &folder, const std::string &launcher,
                 const RunOptions &options,
                 const std::function<void()> &onLoaded = {});

/// Reports a failure unless that has been done, and returns the exit status.
int finishTool(const Status &status);

} // namespace meshwright::execution

#endif // MESHWRIGHT_LIB_LAUNCHER_RUN_H
