//===- Transfer.h - The data movement of matched calls ----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RUNTIME_THREADS_TRANSFER_H
#define MESHWRIGHT_LIB_RUNTIME_THREADS_TRANSFER_H

#include "Runtime/Call.h"

namespace meshwright::runtime {

/// Moves the data of one collective, given every rank's call in rank order, or
/// of one message, given its send and then its receive. The calls must agree.
void transfer(std::span<const Call *const> calls);

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_RUNTIME_THREADS_TRANSFER_H
