//===- Check.h - What --check does ------------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_LAUNCHER_CHECK_H
#define MESHWRIGHT_LIB_LAUNCHER_CHECK_H

#include "Launcher/DeviceRun.h"

namespace meshwright::execution {

/// Runs the reference of `bundle` by `runLocally`, compares `sharded` with it,
/// and prints the verdicts. The run itself has compared the replicas. `sharded`
/// ends as it was.
Status
check(const Bundle &bundle, const Inputs &inputs, const RunOptions &options,
      Outcome &sharded,
      const std::function<Result<Outcome>(const DeviceRun &)> &runLocally);

} // namespace meshwright::execution

#endif // MESHWRIGHT_LIB_LAUNCHER_CHECK_H
