//===- OpaqueOps.td - Other engines' ops -------------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_OPAQUEOPS_TD
#define MESHWRIGHT_DIALECT_OPAQUEOPS_TD

include "meshwright/Dialect/Attributes.td"
include "meshwright/Dialect/CostInterface.td"
include "meshwright/Dialect/RuleAttr.td"
include "meshwright/Dialect/ShardingInterfaces.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def MW_OpaqueOp : MW_Op<"opaque", [
    DeclareOpInterfaceMethods<ConditionallySpeculatable>,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>,
    DeclareOpInterfaceMethods<MW_CostOpInterface,
                              ["getWork", "getMovement", "getViewed"]>,
    DeclareOpInterfaceMethods<MW_ShardingRuleOpInterface, ["localize"]>,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "An op that Meshwright splits, and another engine runs";
  let description = [{
    `target` names the op, and `payload` holds whatever else its engine needs.
    Meshwright knows it only by its `rule` and its cost. Without a rule it runs
    whole.

    ```mlir
    %y = mw.opaque "aten.mm"(%x, %w)
        rule <([i, k], [k, j]) -> ([i, j]) {i = 4, k = 16 reduced, j = 8}>
        {flops = 1024.0} : (tensor<4x16xf32>, tensor<16x8xf32>) -> tensor<4x8xf32>
    ```

    `mw-partition` gives the op local types, and adds the axes of each factor,
    as in `split @mesh [{"x"}, {}, {} ]`. The rule and the cost go on describing
    the whole op. Where a split is uneven, the engine must leave the padding out.

    | Attribute | Meaning |
    | --- | --- |
    | `flops` | Two for each multiply-add of a contraction. The first operand has their type. |
    | `scratch` | The bytes that the op needs only while it runs |
    | `view` | The results share the memory of the first operand. |
    | `fuses` | The op only moves or maps elements. |
    | `has_effects` | The op does more than make its results, of which it need have none. |

    The op has no gradient, and nothing lowers it to NCCL calls: it is for
    `mw-pipeline{legalize=false}`, whose output an engine reads back.
  }];
  let arguments = (ins Variadic<AnyStaticShapeTensor>:$inputs,
    StrAttr:$target, OptionalAttr<AnyAttr>:$payload,
    OptionalAttr<MW_RuleAttr>:$rule,
    OptionalAttr<FlatSymbolRefAttr>:$mesh,
    OptionalAttr<MW_AxesPerDimAttr>:$split,
    OptionalAttr<F64Attr>:$flops, OptionalAttr<F64Attr>:$scratch,
    UnitAttr:$view, UnitAttr:$fuses, UnitAttr:$has_effects);
  let results = (outs Variadic<AnyStaticShapeTensor>:$outputs);
  let assemblyFormat = [{
    $target `` `(` $inputs `)` (`rule` $rule^)? (`split` $mesh^ $split)?
    attr-dict `:` functional-type($inputs, $outputs)
  }];
  let extraClassDeclaration = [{
    /// The axes that split each factor of the rule, which the op must have.
    FactorAxes getFactorAxes();
  }];
  let hasVerifier = 1;
}

#endif // MESHWRIGHT_DIALECT_OPAQUEOPS_TD
