//===- OpaqueOps.h - Other engines' ops -------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_OPAQUEOPS_H
#define MESHWRIGHT_DIALECT_OPAQUEOPS_H

#include "meshwright/Dialect/CostInterface.h"
#include "meshwright/Dialect/ShardingInterfaces.h"

namespace mlir::mw {
// An attribute's storage needs these two.
inline bool operator==(const Factor &lhs, const Factor &rhs) {
  return lhs.size == rhs.size && lhs.kind == rhs.kind &&
         lhs.evenOnly == rhs.evenOnly;
}
// NOLINTNEXTLINE(readability-identifier-naming)
inline llvm::hash_code hash_value(const Factor &factor) {
  return llvm::hash_combine(factor.size, factor.kind, factor.evenOnly);
}

/// The name that users know `op` by: for a `mw.opaque`, its target.
StringAttr getDisplayName(Operation *op);
} // namespace mlir::mw

#define GET_ATTRDEF_CLASSES
#include "meshwright/Dialect/RuleAttr.h.inc"

#define GET_OP_CLASSES
#include "meshwright/Dialect/OpaqueOps.h.inc"

#endif // MESHWRIGHT_DIALECT_OPAQUEOPS_H
