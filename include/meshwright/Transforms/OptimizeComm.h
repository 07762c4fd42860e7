//===- OptimizeComm.h - Cheaper communication -------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_OPTIMIZECOMM_H
#define MESHWRIGHT_TRANSFORMS_OPTIMIZECOMM_H

#include "mlir/Pass/Pass.h"

namespace mlir::mw {

/// About one layer of a large model, and milliseconds on any link.
constexpr uint64_t defaultBucketBytes = uint64_t(512) << 20;
/// Room for a few buckets in flight, and 5% of an 80 GiB device.
constexpr uint64_t defaultOverlapBytes = uint64_t(4) << 30;
constexpr uint64_t noMemoryLimit = UINT64_MAX;

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "meshwright/Transforms/OptimizeComm.h.inc"

} // namespace mlir::mw

#endif // MESHWRIGHT_TRANSFORMS_OPTIMIZECOMM_H
