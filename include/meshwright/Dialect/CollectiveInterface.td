//===- CollectiveInterface.td - Ops over device groups -----*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_COLLECTIVEINTERFACE_TD
#define MESHWRIGHT_DIALECT_COLLECTIVEINTERFACE_TD

include "mlir/IR/OpBase.td"

def MW_CollectiveOpInterface : OpInterface<"CollectiveOpInterface"> {
  let cppNamespace = "::mlir::mw";
  let description = [{
    An op of one device's program that changes how a value lies on a group of
    devices. Its first operand is that value, and it has one result. Some, such
    as `mw.local_slice`, communicate only when differentiated.
  }];
  let methods = [
    InterfaceMethod<"The name of the mesh.",
      "::mlir::FlatSymbolRefAttr", "getMeshAttr">,
    InterfaceMethod<"The axes of the group, in the order that ranks it.",
      "::mlir::mw::AxisListAttr", "getGroupAxes">,
    InterfaceMethod<"The layouts before and after, or null if not known.",
      "::mlir::mw::TransitionAttr", "getTransitionAttr">,
  ];
}

def MW_NcclOpInterface : OpInterface<"NcclOpInterface"> {
  let cppNamespace = "::mlir::mw";
  let description = [{
    A collective from one contiguous buffer into another, which do not overlap.
    Only the order of the elements matters, not the shapes.
  }];
  let methods = [
    InterfaceMethod<"The buffer that is read.",
      "::mlir::TypedValue<::mlir::MemRefType>", "getSend">,
    InterfaceMethod<"The buffer that is written.",
      "::mlir::TypedValue<::mlir::MemRefType>", "getRecv">,
    InterfaceMethod<"The name of the mesh.",
      "::mlir::FlatSymbolRefAttr", "getMeshAttr">,
    InterfaceMethod<"The axes of the group, in the order that ranks it.",
      "::mlir::mw::AxisListAttr", "getAxes">,
  ];
}

#endif // MESHWRIGHT_DIALECT_COLLECTIVEINTERFACE_TD
