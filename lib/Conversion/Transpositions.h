//===- Transpositions.h - Transpositions that undo each other ---*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_CONVERSION_TRANSPOSITIONS_H
#define MESHWRIGHT_LIB_CONVERSION_TRANSPOSITIONS_H

#include "mlir/IR/Block.h"

namespace mlir::mw {

/// Replaces each transposition in `block` by a reshape, if it brings elements
/// back to the order that they had before earlier ones, across any reshapes.
void cancelTranspositions(Block &block);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_CONVERSION_TRANSPOSITIONS_H
