//===- RuleAttr.td - A sharding rule as an attribute -------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_RULEATTR_TD
#define MESHWRIGHT_DIALECT_RULEATTR_TD

include "meshwright/Dialect/Dialect.td"
include "mlir/IR/AttrTypeBase.td"

def MW_RuleAttr : AttrDef<MW_Dialect, "Rule"> {
  let mnemonic = "rule";
  let summary = "how an op can be split";
  let description = [{
    Names the op's *factors*, the directions in which its work divides, and says
    which dimensions of its operands and results carry each.

    ```mlir
    // A matrix product.
    <([i, k], [k, j]) -> ([i, j]) {i = 4, k = 16 reduced, j = 8}>
    // A reshape of 4x6 to 24, which can also work on the terms of a sum.
    <([i, j]) -> ([i * j]) {i = 4, j = 6} linear [0]>
    // The maximum of every second three elements, with one of padding.
    <([i<of 16, stride 2, offset -1, span 3>]) -> ([i]) {i = 8}>
    ```

    A dimension written `*` is never split. One with several factors lists the
    major one first. After a factor's size may follow:

    | Word | Meaning |
    | --- | --- |
    | `reduced` | Splitting it leaves the results that lack it unreduced, by `sum` or by the combiner that ends the rule, as in `by max`. |
    | `indexed` | The same, for a table's dimension that is read at computed positions. |
    | `whole` | It is never split. |
    | `even` | It is split only into equal blocks. |

    An operand's dimension may be read through a *window*. It then has the extent
    after `of`, and position `i` of its factor reads `span` elements from
    `stride * i + offset` on, as if they were `dilation` apart. One device's op
    gets just the range that it reads, of which what lies outside the whole
    operand is undefined.

    Constraints:
    - A window is on one factor, with a positive `stride`, `span` and `dilation`.
    - A factor has a name of its own and a size of at least zero, and appears at
      most once in a tensor.
    - Some operand has each factor that is `reduced` or `indexed`.
    - `linear` lists operands, and goes with no combiner but `sum`.
  }];
  let parameters = (ins
    ArrayRefParameter<"Factor">:$factors,
    ArrayRefParameter<"ArrayAttr",
        "for each dimension of each, an array of factors">:$operands,
    ArrayRefParameter<"ArrayAttr", "the same">:$results,
    ArrayRefParameter<"OperandWindow">:$windows,
    ArrayRefParameter<"int64_t">:$linear,
    "Combiner":$combiner);
  let extraClassDeclaration = [{
    /// The window on a dimension of an operand, or null.
    const OperandWindow *findWindow(unsigned operand, unsigned dim) const;

    /// Checks that the rule describes the whole tensors of `op`, or with
    /// `numBlocks` for each factor, one device's.
    LogicalResult verifyShapes(Operation *op, ArrayRef<int64_t> numBlocks) const;

    /// The rule of `op`, whose shapes must agree with it.
    ShardingRule bind(Operation *op) const;
  }];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

#endif // MESHWRIGHT_DIALECT_RULEATTR_TD
