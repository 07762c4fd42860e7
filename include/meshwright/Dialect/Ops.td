//===- Ops.td - All ops of the mw dialect ------------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_OPS_TD
#define MESHWRIGHT_DIALECT_OPS_TD

include "meshwright/Dialect/GlobalOps.td"
include "meshwright/Dialect/DeviceOps.td"
include "meshwright/Dialect/GradientOps.td"
include "meshwright/Dialect/NcclOps.td"

#endif // MESHWRIGHT_DIALECT_OPS_TD
