//===- AllAttributes.td - Input for the parser -------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// One parser has to know every attribute of the dialect, though they are
// declared in separate headers.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_ALLATTRIBUTES_TD
#define MESHWRIGHT_DIALECT_ALLATTRIBUTES_TD

include "meshwright/Dialect/Attributes.td"
include "meshwright/Dialect/Provenance.td"
include "meshwright/Dialect/RuleAttr.td"

#endif // MESHWRIGHT_DIALECT_ALLATTRIBUTES_TD
