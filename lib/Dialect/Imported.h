//===- Imported.h - The mark on a framework's functions ---------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_DIALECT_IMPORTED_H
#define MESHWRIGHT_LIB_DIALECT_IMPORTED_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::mw {

/// On a function that a framework has lowered. Its IR shows neither stopped
/// gradients nor custom derivatives, so `mw-grad` refuses it. As a string it
/// names the front end that exports the framework's own gradients.
constexpr StringLiteral importedAttrName = "mw.imported";

/// The frameworks' dialects, which are read by name and never linked.
constexpr StringLiteral foreignDialects[] = {"sdy",  "stablehlo", "chlo",
                                             "mhlo", "tm_tensor", "torch"};

/// Whether an op or attribute of that name belongs to one of them.
bool isForeignName(StringRef name);

/// The name of an attribute or op which shows that a framework has lowered
/// `module`, if there is one.
std::optional<StringRef> findFrameworkMark(ModuleOp module);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_DIALECT_IMPORTED_H
