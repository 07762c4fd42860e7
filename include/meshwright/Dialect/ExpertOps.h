//===- ExpertOps.h - Mixtures of experts ------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_EXPERTOPS_H
#define MESHWRIGHT_DIALECT_EXPERTOPS_H

#include "meshwright/Dialect/Ops.h"

#include "meshwright/Dialect/ExpertEnums.h.inc"

#define GET_TYPEDEF_CLASSES
#include "meshwright/Dialect/ExpertTypes.h.inc"

namespace mlir::mw {

/// The static sizes of one dispatch, as one device sees it.
struct DispatchSizes {
  /// All devices, and those among which the experts are divided.
  int64_t devices, peers;
  int64_t localExperts;
  /// The device's own tokens, padding included, and the choices of each.
  int64_t tokens, choices;
  /// The most tokens that one peer sends to another.
  int64_t tokensPerPeer;
  /// The rows that hold the experts' inputs.
  int64_t rows;
  /// The rows of each expert, if that is fixed.
  std::optional<int64_t> capacity;

  /// The most slots that can arrive.
  int64_t getSlots() const { return peers * tokensPerPeer * choices; }

  /// The most blocks of `block` rows, if each expert's are rounded up.
  int64_t getBlocks(int64_t block) const {
    return (rows + localExperts * (block - 1)) / block;
  }
};

} // namespace mlir::mw

#define GET_OP_CLASSES
#include "meshwright/Dialect/ExpertOps.h.inc"

#endif // MESHWRIGHT_DIALECT_EXPERTOPS_H
