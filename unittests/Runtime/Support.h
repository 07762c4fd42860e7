//===- Support.h - Helpers for the runtime's tests --------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_UNITTESTS_RUNTIME_SUPPORT_H
#define MESHWRIGHT_UNITTESTS_RUNTIME_SUPPORT_H

#include "../TensorIO/Support.h"
#include "meshwright-c/Runtime.h"
#include "meshwright/Runtime/HostNccl.h"
#include "meshwright/Runtime/Launch.h"

namespace meshwright::runtime {

/// What a device of `runAll` knows.
struct Rank {
  int id;
  MwNcclComm comm;
  MwNcclStream stream;

  /// Checks the status of a call, and waits for it.
  void complete(int status) const {
    mwrtCheck(status);
    mwrtWait(stream);
  }
};

/// Runs `program` on `numDevices` that share one communicator.
inline Result<RunStatistics> runAll(int64_t numDevices,
                                    const std::function<void(Rank)> &program,
                                    const LaunchOptions &options = {}) {
  return launchThreads(
      numDevices,
      [&](int64_t device) {
        MwrtMesh mesh{numDevices, nullptr};
        MwrtAxis axis{1, numDevices};
        program({static_cast<int>(device), mwrtCommunicator(&mesh, &axis, 1),
                 mwrtStream()});
      },
      options);
}

} // namespace meshwright::runtime

#endif // MESHWRIGHT_UNITTESTS_RUNTIME_SUPPORT_H
