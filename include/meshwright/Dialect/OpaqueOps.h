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

/// A dimension of `extent` elements that its factor reads through a window.
struct OperandWindow {
  unsigned operand, dim;
  int64_t extent;
  Window window;

  auto getFields() const {
    return std::tie(operand, dim, extent, window.stride, window.offset,
                    window.span, window.dilation);
  }
  bool operator==(const OperandWindow &other) const {
    return getFields() == other.getFields();
  }
};
// NOLINTNEXTLINE(readability-identifier-naming)
inline llvm::hash_code hash_value(const OperandWindow &window) {
  return llvm::hash_value(window.getFields());
}

/// The name that users know `op` by: for a `mw.opaque`, its target.
StringAttr getDisplayName(Operation *op);
} // namespace mlir::mw

#define GET_ATTRDEF_CLASSES
#include "meshwright/Dialect/RuleAttr.h.inc"

#define GET_OP_CLASSES
#include "meshwright/Dialect/OpaqueOps.h.inc"

#endif // MESHWRIGHT_DIALECT_OPAQUEOPS_H
