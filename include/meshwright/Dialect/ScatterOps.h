//===- ScatterOps.h - Writing at computed positions -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_SCATTEROPS_H
#define MESHWRIGHT_DIALECT_SCATTEROPS_H

#include "meshwright/Dialect/Ops.h"

#define GET_OP_CLASSES
#include "meshwright/Dialect/ScatterOps.h.inc"

#endif // MESHWRIGHT_DIALECT_SCATTEROPS_H
