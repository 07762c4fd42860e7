//===- GradientInterface.td - Reverse mode -----------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_GRADIENTINTERFACE_TD
#define MESHWRIGHT_DIALECT_GRADIENTINTERFACE_TD

include "mlir/IR/OpBase.td"

def MW_GradientOpInterface : OpInterface<"GradientOpInterface"> {
  let cppNamespace = "::mlir::mw";
  let description = [{
    An op that `mw-grad` can differentiate, on whole tensors and on shards
    alike. An op without this interface is an error if it lies between a
    parameter and the loss.
  }];
  let methods = [
    InterfaceMethod<[{
        Says along which paths gradients flow. By default, every result depends
        on every operand and on all that the regions take from above.
      }],
      "void", "addDependencies", (ins "::mlir::mw::DependencyGraph &":$graph),
      /*methodBody=*/"",
      /*defaultImplementation=*/"graph.addOpaque($_op);">,
    InterfaceMethod<[{
        Takes the cotangents of the results from `sweep`, and adds to those of
        the active values that they depend on. Called only if some result has a
        cotangent. Emits an error if it fails.
      }],
      "::llvm::LogicalResult", "buildGradient",
      (ins "::mlir::mw::ReverseSweep &":$sweep)>,
  ];
}

#endif // MESHWRIGHT_DIALECT_GRADIENTINTERFACE_TD
