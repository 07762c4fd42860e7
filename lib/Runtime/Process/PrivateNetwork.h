//===- PrivateNetwork.h - A network of loopback alone -----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RUNTIME_PROCESS_PRIVATENETWORK_H
#define MESHWRIGHT_LIB_RUNTIME_PROCESS_PRIVATENETWORK_H

namespace meshwright::runtime {

/// Moves this process to a new network namespace with loopback up. For a child
/// between `fork` and `exec`. A failure sets `errno`, and may leave the process
/// with no network at all.
bool enterPrivateNetwork();

/// Tries it in a child process.
bool canEnterPrivateNetwork();

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_RUNTIME_PROCESS_PRIVATENETWORK_H
