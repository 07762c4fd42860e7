//===- Program.h - A compiled program and how to run it ---------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_EXECUTION_PROGRAM_H
#define MESHWRIGHT_LIB_EXECUTION_PROGRAM_H

#include "meshwright/Runtime/Launch.h"
#include "meshwright/Runtime/Shards.h"

namespace meshwright::execution {

/// An argument or result of a program, as a whole tensor.
struct Port {
  /// The key in a tensor file.
  std::string name;
  runtime::ElementType type;
  /// May hold `dynamicExtent`.
  Shape shape;
  Layout layout;
  /// Passed by value. Outside the program it is a tensor of rank 0.
  bool isScalar = false;
};

/// All that must be known of a compiled program to run it.
struct Signature {
  Mesh mesh;
  std::vector<Port> arguments;
  std::vector<Port> results;
};

/// See `mw-add-entry-point` for the layout of the words.
using EntryPoint = void(const int64_t *arguments, int64_t *results);

struct Outcome {
  std::vector<runtime::HostTensor> results;
  runtime::RunStatistics statistics;
};

/// Splits `inputs`, runs `entry` on a thread for each device, and joins the
/// results. The inputs must fit the signature.
Result<Outcome> runOnThreads(EntryPoint *entry, const Signature &signature,
                             std::span<const runtime::HostTensor> inputs,
                             const runtime::LaunchOptions &options,
                             runtime::ReplicaCheck check);

} // namespace meshwright::execution

#endif // MESHWRIGHT_LIB_EXECUTION_PROGRAM_H
