//===- Provenance.h - Notes in locations ------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_PROVENANCE_H
#define MESHWRIGHT_DIALECT_PROVENANCE_H

#include "meshwright/Dialect/Dialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/BuiltinTypes.h"

#include "meshwright/Dialect/ProvenanceEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "meshwright/Dialect/Provenance.h.inc"

namespace mlir::mw {

/// `loc` with a decision or a cause. Diagnostics still show `loc`.
inline Location withNote(Location loc, Attribute note) {
  return FusedLoc::get(loc.getContext(), loc, note);
}

/// The name of the module's attribute that holds the machine's name.
constexpr StringLiteral machineAttrName = "mw.machine";

/// The preset or machine file for which `module` was compiled.
StringRef getMachineName(ModuleOp module);
void setMachineName(ModuleOp module, StringRef name);

} // namespace mlir::mw

#endif // MESHWRIGHT_DIALECT_PROVENANCE_H
