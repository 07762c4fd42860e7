//===- Dialect.h - The mw dialect -------------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_DIALECT_H
#define MESHWRIGHT_DIALECT_DIALECT_H

#include "meshwright/Sharding/Layout.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Dialect.h"

namespace mlir::mw {
using meshwright::AxisList;
using meshwright::AxisRef;
using meshwright::AxisSpan;
using meshwright::Combiner;
using meshwright::Layout;
using meshwright::Mesh;
} // namespace mlir::mw

#include "meshwright/Dialect/Dialect.h.inc"
#include "meshwright/Dialect/Enums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "meshwright/Dialect/Attributes.h.inc"

namespace mlir::mw {

/// Joins the lists of all dimensions, in dimension order.
AxisListAttr flatten(AxesPerDimAttr dims);

} // namespace mlir::mw

#endif // MESHWRIGHT_DIALECT_DIALECT_H
