//===- Wrapping.h - StableHLO's ops as mw.opaque ----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RULES_STABLEHLO_WRAPPING_H
#define MESHWRIGHT_LIB_RULES_STABLEHLO_WRAPPING_H

#include "Rules/StableHlo/Family.h"

namespace mlir::mw::hlo {

/// In the payload of an op with effects: it is the whole program's, so only one
/// device may run it.
constexpr StringLiteral onceKey = "mw.once";

/// Builds the `mw.opaque` that stands for `op`, with its rule and its cost. The
/// op's tensors must be static, and its regions must capture nothing. Reports
/// an error if the op is malformed.
FailureOr<OpaqueOp> wrap(OpBuilder &builder, Operation *op);

/// Builds one device's StableHLO for such an op, on `operands`, and returns
/// what stands for its results. Reports an error if the op is another engine's.
FailureOr<SmallVector<Value>> unwrap(Builder &builder, OpaqueOp opaque,
                                     ValueRange operands,
                                     LocalOp::IndexFn getIndex);

} // namespace mlir::mw::hlo

#endif // MESHWRIGHT_LIB_RULES_STABLEHLO_WRAPPING_H
