//===- AsyncOps.h - Collectives in flight -----------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_ASYNCOPS_H
#define MESHWRIGHT_DIALECT_ASYNCOPS_H

#include "meshwright/Dialect/Ops.h"

#define GET_OP_CLASSES
#include "meshwright/Dialect/AsyncOps.h.inc"

#endif // MESHWRIGHT_DIALECT_ASYNCOPS_H
