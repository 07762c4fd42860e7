//===- RaggedOps.h - Exchanges of run-time size -----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_RAGGEDOPS_H
#define MESHWRIGHT_DIALECT_RAGGEDOPS_H

#include "meshwright/Dialect/Ops.h"

#define GET_OP_CLASSES
#include "meshwright/Dialect/RaggedOps.h.inc"

#endif // MESHWRIGHT_DIALECT_RAGGEDOPS_H
