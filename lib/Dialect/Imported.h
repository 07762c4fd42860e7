//===- Imported.h - The mark on a framework's functions ---------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_DIALECT_IMPORTED_H
#define MESHWRIGHT_LIB_DIALECT_IMPORTED_H

#include "llvm/ADT/StringRef.h"

namespace mlir::mw {

/// On a function that a framework has lowered. Its IR shows neither stopped
/// gradients nor custom derivatives, so `mw-grad` warns. As a string it names
/// the front end that exports the framework's own gradients, and `mw-grad`
/// refuses.
constexpr llvm::StringLiteral importedAttrName = "mw.imported";

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_DIALECT_IMPORTED_H
