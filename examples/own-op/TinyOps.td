//===- TinyOps.td - A dialect of one op --------------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

include "meshwright/Dialect/GradientInterface.td"
include "meshwright/Dialect/ShardingInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tiny_Dialect : Dialect {
  let name = "tiny";
  let cppNamespace = "::tiny";
  // The gradient is made of their ops.
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect"];
}

def Tiny_Matrix : StaticShapeTensorOf<[F32]>;

def Tiny_LinearOp : Op<Tiny_Dialect, "linear", [
    Pure,
    DeclareOpInterfaceMethods<MW_ShardingRuleOpInterface>,
    DeclareOpInterfaceMethods<MW_GradientOpInterface>]> {
  let summary = "A linear layer: the input times the transposed weight";
  let arguments = (ins Tiny_Matrix:$input, Tiny_Matrix:$weight);
  let results = (outs Tiny_Matrix:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}
