//===- PrivateNetwork.h - A network of loopback alone -----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RUNTIME_PROCESS_PRIVATENETWORK_H
#define MESHWRIGHT_LIB_RUNTIME_PROCESS_PRIVATENETWORK_H

#include "Runtime/Process/Socket.h"

namespace meshwright::runtime {

/// Moves this process to a new network namespace with loopback up. For a child
/// between `fork` and `exec`. A failure sets `errno`, and may leave the process
/// with no network at all.
bool enterPrivateNetwork();

/// Tries it in a child process.
bool canEnterPrivateNetwork();

/// For where namespaces are forbidden: a program that preloads this library
/// binds loopback when it asks for every interface. The library is a file in
/// this process's memory, so that mw-launch needs no other file beside it.
struct LoopbackLibrary {
  /// Fails unless child processes can load it, since the loader would only
  /// warn.
  static Result<LoopbackLibrary> create();

  Descriptor file;
  /// For LD_PRELOAD. It is valid while `file` is open.
  std::string path;
};

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_RUNTIME_PROCESS_PRIVATENETWORK_H
