//===- CostInterface.td - What an op takes to run ----------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_COSTINTERFACE_TD
#define MESHWRIGHT_DIALECT_COSTINTERFACE_TD

include "mlir/IR/OpBase.td"

def MW_CostOpInterface : OpInterface<"CostOpInterface"> {
  let cppNamespace = "::mlir::mw";
  let description = [{
    An op that states what it takes to run, at the shapes that it has now. The
    search, propagation, the scheduler and the report know nothing else of it.

    An op without this interface reads its operands and writes its results. If
    its rule says that it is a contraction, it also multiplies and adds once for
    each combination of its factors.
  }];
  let methods = [
    InterfaceMethod<"Its arithmetic, its traffic to memory and its scratch.",
      "::mlir::mw::OpWork", "getWork", (ins), /*methodBody=*/"",
      /*defaultImplementation=*/"return ::mlir::mw::getDefaultWork($_op);">,
    InterfaceMethod<"How its result comes from its first operand.",
      "::mlir::mw::Movement", "getMovement", (ins), /*methodBody=*/"",
      /*defaultImplementation=*/"return {};">,
    InterfaceMethod<"The operand whose memory `result` shares, or null.",
      "::mlir::Value", "getViewed", (ins "::mlir::OpResult":$result),
      /*methodBody=*/"", /*defaultImplementation=*/"return {};">,
  ];
}

#endif // MESHWRIGHT_DIALECT_COSTINTERFACE_TD
