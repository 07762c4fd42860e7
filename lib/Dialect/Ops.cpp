//===- Ops.cpp - Generated definitions of the ops -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Dialect/Ops.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

#include "meshwright/Dialect/CollectiveInterface.cpp.inc"

#define GET_OP_CLASSES
#include "meshwright/Dialect/Ops.cpp.inc"
