//===- Ties.cpp - Results that are sharded like arguments -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Ties.h"

using namespace mlir;

std::optional<unsigned> mw::findTiedArgument(FunctionOpInterface function,
                                             unsigned result) {
  auto number = function.getResultAttrOfType<IntegerAttr>(result, likeAttrName);
  if (!number || number.getValue().uge(function.getNumArguments()))
    return std::nullopt;
  unsigned argument = number.getValue().getZExtValue();
  auto own = dyn_cast<RankedTensorType>(function.getResultTypes()[result]);
  auto other =
      dyn_cast<RankedTensorType>(function.getArgumentTypes()[argument]);
  if (!own || !other || own.getShape() != other.getShape())
    return std::nullopt;
  return argument;
}
