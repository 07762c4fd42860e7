//===- Import.h - Importing frameworks' IR ----------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_IMPORT_H
#define MESHWRIGHT_TRANSFORMS_IMPORT_H

#include "mlir/Pass/Pass.h"

namespace mlir::mw {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "meshwright/Transforms/Import.h.inc"

/// Adds stand-ins for the dialects that `mw-import` reads, with which their
/// generic form parses. A host that links the real ones must not call this;
/// the pass reads those as well.
void registerForeignDialects(DialectRegistry &registry);

} // namespace mlir::mw

#endif // MESHWRIGHT_TRANSFORMS_IMPORT_H
