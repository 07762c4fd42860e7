//===- Ties.h - Results that are sharded like arguments ---------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_DIALECT_TIES_H
#define MESHWRIGHT_LIB_DIALECT_TIES_H

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::mw {

/// On a function's result, such as a gradient or a new state: the number of the
/// argument whose sharding it must have, whichever is chosen. Planning removes
/// it once both have one.
constexpr StringLiteral likeAttrName = "mw.like";

/// The argument that `result` is tied to, if there is one with its shape.
std::optional<unsigned> findTiedArgument(FunctionOpInterface function,
                                         unsigned result);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_DIALECT_TIES_H
