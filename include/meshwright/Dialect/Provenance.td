//===- Provenance.td - Notes in locations ------------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// These attributes are the metadata of fused locations. There they follow an op
// through every rewrite and stay out of the printed IR. Only reports and
// diagnostics read them, so dropping locations never changes a program.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_PROVENANCE_TD
#define MESHWRIGHT_DIALECT_PROVENANCE_TD

include "meshwright/Dialect/Dialect.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"

class MW_Note<string name, string attrMnemonic> : AttrDef<MW_Dialect, name> {
  let mnemonic = attrMnemonic;
  let assemblyFormat = "`<` struct(params) `>`";
}

def MW_OriginAttr : MW_Note<"Origin", "origin"> {
  let summary = "the annotation from which a mesh axis spread";
  let parameters = (ins
    AttrParameter<"StringAttr", "the name of the axis">:$axis,
    AttrParameter<"StringAttr", "what was annotated">:$name,
    AttrParameter<"ShardingAttr", "the annotation as written">:$sharding,
    "LocationAttr":$location);
}

def MW_DecisionAttr : MW_Note<"Decision", "decision"> {
  let summary = "the sharding that a value was given, and where it came from";
  let description = [{
    `mw-propagate` puts this on the location of each tensor that depends on an
    argument. It still describes the whole tensor after partitioning. An axis
    with no origin was chosen by cost alone.
  }];
  let parameters = (ins
    AttrParameter<"StringAttr", "the op's name, or the argument in words">:$name,
    "bool":$is_argument,
    "RankedTensorType":$tensor_type,
    "ShardingAttr":$sharding,
    AttrParameter<"ArrayAttr", "a #mw.origin for each axis">:$origins);
  let genVerifyDecl = 1;
}

def MW_CauseKind : I32Enum<"CauseKind", "why devices communicate", [
    // An op needs an operand in another layout; one with no rule, whole.
    I32EnumCase<"Operand", 0, "operand">,
    I32EnumCase<"NoRule", 1, "no_rule">,
    // A layout is asked for: in the body, of a result, or by control flow.
    I32EnumCase<"Constraint", 2, "constraint">,
    I32EnumCase<"Result", 3, "result">,
    I32EnumCase<"ControlFlow", 4, "control_flow">,
    // An op reads past the edge of its shard.
    I32EnumCase<"Window", 5, "window">,
    // A comm action, of either placement.
    I32EnumCase<"Hook", 6, "hook">,
    I32EnumCase<"Before", 7, "before">,
    // The backward pass transposes or repeats what the inner cause explains.
    I32EnumCase<"Transpose", 8, "transpose">,
    I32EnumCase<"Repeat", 9, "repeat">,
    // As `before`, for an operand of size one where its op is split.
    I32EnumCase<"Stretched", 10, "stretched">,
    // Attention passes a tensor round, or deals it out for that.
    I32EnumCase<"Ring", 11, "ring">]> {
  let cppNamespace = "::mlir::mw";
}

def MW_CauseAttr : MW_Note<"Cause", "cause"> {
  let summary = "why a reshard, comm action or collective exists";
  let description = [{
    The location that this is fused with is that of the op which needed the
    communication. A collective that stands for several has their locations
    fused, and so all their causes.
  }];
  let parameters = (ins
    EnumParameter<MW_CauseKind>:$kind,
    OptionalParameter<"StringAttr", "the name of the op in need">:$user,
    OptionalParameter<"LocationAttr", "that of the value in question">:$value,
    DefaultValuedParameter<"unsigned", "0", "its operand number">:$index);
}

#endif // MESHWRIGHT_DIALECT_PROVENANCE_TD
