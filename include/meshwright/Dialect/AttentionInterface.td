//===- AttentionInterface.td - Both passes of attention ----*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_ATTENTIONINTERFACE_TD
#define MESHWRIGHT_DIALECT_ATTENTIONINTERFACE_TD

include "mlir/IR/OpBase.td"

def MW_AttentionOpInterface : OpInterface<"AttentionOpInterface"> {
  let cppNamespace = "::mlir::mw";
  let description = [{
    What `mw.attention` and `mw.attention_backward` have in common. The first
    three operands are the queries, the keys and the values.
  }];
  let methods = [
    InterfaceMethod<"", "::mlir::OperandRange", "getInputs">,
    InterfaceMethod<"", "::mlir::OperandRange", "getCarried">,
    InterfaceMethod<"", "::mlir::MutableOperandRange", "getCarriedMutable">,
    InterfaceMethod<"", "::mlir::Value", "getStep">,
    InterfaceMethod<"", "::mlir::MutableOperandRange", "getStepMutable">,
    InterfaceMethod<"", "::mlir::Region &", "getScores">,
    InterfaceMethod<"", "::mlir::ArrayAttr", "getIndexingMaps">,
    InterfaceMethod<"", "::std::optional<int64_t>", "getAhead">,
    InterfaceMethod<"", "::std::optional<int64_t>", "getBehind">,
    InterfaceMethod<"", "bool", "getRing">,
    InterfaceMethod<"", "void", "setRing", (ins "bool":$ring)>,
    InterfaceMethod<"", "bool", "getBalanced">,
    InterfaceMethod<"", "void", "setBalanced", (ins "bool":$balanced)>,
    InterfaceMethod<"", "::mlir::FlatSymbolRefAttr", "getMeshAttr">,
    InterfaceMethod<"", "::mlir::mw::AxesPerDimAttr", "getSplitAttr">,
    InterfaceMethod<"", "::mlir::DenseI64ArrayAttr", "getExtentsAttr">,
    InterfaceMethod<"", "void", "setExtentsAttr",
                    (ins "::mlir::DenseI64ArrayAttr":$extents)>,
    InterfaceMethod<"", "::mlir::Attribute", "getPayloadAttr">,
    InterfaceMethod<"The indexing map of each result.",
                    "::llvm::SmallVector<::mlir::AffineMap>", "getResultMaps">,
  ];
  let extraClassDeclaration = [{
    bool isBackward();

    /// The indexing map of each operand but the step.
    SmallVector<AffineMap> getOperandMaps();
    AffineMap getOutputMap();
    AffineMap getRowMap();

    AttentionRole getRole(unsigned operand);
    AttentionRole getResultRole(unsigned result);

    /// The extent of each loop in the op's own tensors.
    SmallVector<int64_t> getLoopExtents();
    /// The same before they were padded or split.
    SmallVector<int64_t> getWholeExtents();
    /// The axes that split each loop. In a ring, the keys' are the queries'.
    FactorAxes getLoopAxes();

    Band getBand() { return {getAhead(), getBehind()}; }

    /// The rule of the whole op, were it a ring or not.
    ShardingRule getRule(bool isRing);

    /// The ring that the op would make if `numDevices` split its queries. One
    /// device's op must be given its own number.
    RingPlan planRing(int64_t numDevices, bool wantsBalance);

    /// How many pairs of a query and a key the busiest of those devices sees.
    double countBusiestPairs(int64_t numDevices, bool isStriped);

    /// What either pass computes for each pair, if the loops have `extents`.
    double getFlopsPerPair(ArrayRef<int64_t> extents, bool ofBackward);
  }];
}

#endif // MESHWRIGHT_DIALECT_ATTENTIONINTERFACE_TD
