//===- CpuSupport.h - What code for the CPU calls ---------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_LAUNCHER_CPUSUPPORT_H
#define MESHWRIGHT_LIB_LAUNCHER_CPUSUPPORT_H

#include "meshwright/Runtime/Launch.h"

extern "C" {

/// Adds `lhs * rhs` to `out` in each iteration of `numLoops` nested loops.
/// Unless it `accumulates`, `out` starts from zero, whatever it holds.
///
/// `loops` holds the extent of each loop. Then, for each of the three operands
/// in turn, it holds the offset of the first iteration's element and the stride
/// of each loop, all in elements.
void mwcpuContractF32(const float *lhs, const float *rhs, float *out,
                      int64_t numLoops, const int64_t *loops,
                      int32_t accumulates);
void mwcpuContractF64(const double *lhs, const double *rhs, double *out,
                      int64_t numLoops, const int64_t *loops,
                      int32_t accumulates);

/// Whether the calling thread has stack left for another call.
int32_t mwcpuHasStack();
}

namespace meshwright::execution {

/// All that a JIT must define to run code for the CPU on device threads.
std::vector<runtime::Symbol> getCpuSymbols();

} // namespace meshwright::execution

#endif // MESHWRIGHT_LIB_LAUNCHER_CPUSUPPORT_H
