//===- AttentionOps.td - Attention -------------------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_ATTENTIONOPS_TD
#define MESHWRIGHT_DIALECT_ATTENTIONOPS_TD

include "meshwright/Dialect/AttentionInterface.td"
include "meshwright/Dialect/Attributes.td"
include "meshwright/Dialect/CostInterface.td"
include "meshwright/Dialect/ShardingInterfaces.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def MW_FloatTensor : StaticShapeTensorOf<[AnyFloat]>;
def MW_RowTensor : StaticShapeTensorOf<[F32, F64]>;

class MW_AttentionOpBase<string mnemonic> : MW_Op<mnemonic, [
    AttrSizedOperandSegments, IsolatedFromAbove, Pure,
    DeclareOpInterfaceMethods<MW_CostOpInterface, ["getWork"]>,
    DeclareOpInterfaceMethods<MW_ShardingRuleOpInterface, ["localize"]>,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>,
    MW_AttentionOpInterface]> {
  dag leadingArguments = (ins MW_FloatTensor:$query, MW_FloatTensor:$key,
    MW_FloatTensor:$value, Variadic<AnyStaticShapeTensor>:$inputs);
  dag trailingArguments = (ins
    Variadic<MW_RowTensor>:$carried, Optional<Index>:$step,
    AffineMapArrayAttr:$indexing_maps,
    OptionalAttr<SI64Attr>:$ahead, OptionalAttr<SI64Attr>:$behind,
    UnitAttr:$ring, UnitAttr:$balanced,
    OptionalAttr<FlatSymbolRefAttr>:$mesh,
    OptionalAttr<MW_AxesPerDimAttr>:$split,
    OptionalAttr<DenseI64ArrayAttr>:$extents, OptionalAttr<AnyAttr>:$payload);
  string leadingFormat =
      "$query `,` $key `,` $value (`with` `(` $inputs^ `)`)? ";
  string trailingFormat = [{
    (`onto` `(` $carried^ `)`)? (`step` $step^)?
    (`ahead` $ahead^)? (`behind` $behind^)? (`split` $mesh^ $split)?
    attr-dict `:` functional-type(operands, results) (`scores` $scores^)?
  }];
  let extraClassDeclaration = "SmallVector<AffineMap> getResultMaps();";
  let hasRegionVerifier = 1;
}

def MW_AttentionOp : MW_AttentionOpBase<"attention"> {
  let summary = "Softmax attention, without the matrix of scores";
  let description = [{
    Each query's output is the mean of the values, weighted by the softmax of
    its *scores*, which are its dot products with the keys.

    ```mlir
    // Causal, with two heads of keys that four heads of queries share each.
    %output, %maxima, %sums = mw.attention %q, %k, %v ahead 0 {indexing_maps = [
        affine_map<(q, k, h, g, d, e) -> (q, h, g, d)>,
        affine_map<(q, k, h, g, d, e) -> (k, h, d)>,
        affine_map<(q, k, h, g, d, e) -> (k, h, e)>,
        affine_map<(q, k, h, g, d, e) -> (q, h, g, e)>,
        affine_map<(q, k, h, g, d, e) -> (h, g, q)>]}
        : (tensor<512x2x4x64xf32>, tensor<512x2x64xf32>, tensor<512x2x64xf32>)
        -> (tensor<512x2x4x64xf32>, tensor<2x4x512xf32>, tensor<2x4x512xf32>)
        scores {
    ^bb0(%score: f32):
      %scale = arith.constant 0.125 : f32
      %logit = arith.mulf %score, %scale : f32
      mw.attention_yield %logit : f32
    }
    ```

    `indexing_maps` are projected permutations: for the queries, the keys, the
    values, each tensor after `with`, the output, and the last two results. The
    first four loops run over the positions of queries, those of keys, the heads
    of keys, and the heads of queries that share one. The last two of those may
    be in no map. Any further loops are batches and features.

    `scores` gets a score, an element of each tensor after `with`, and the
    positions along as many of the loops as it has further arguments. It yields
    the logit, and may also yield a factor for the weight, as for dropout. So it
    holds scales, caps, biases, and masks such as those of packed documents.

    The query at position `i` sees only the keys from `i - behind` to
    `i + ahead`, and no work is spent on the others. A query that sees no key, or
    only logits of minus infinity, gives zeros; with `nan_if_blind`, NaN.

    A query's log-sum-exp is `maxima + log(sums)`. It comes in two parts, since
    their sum loses the second where a large constant masks a whole row. Neither
    has a gradient.

    | Attribute | Meaning |
    | --- | --- |
    | `ring` | Keys and values are split along the sequence as the queries are, and travel round. Otherwise each device needs all of their sequence. |
    | `balanced` | A causal ring deals out positions to its devices in turn, even where the machine's rates say that it does not pay. |
    | `extents` | The extent of each loop without padding, over all devices |
    | `payload` | Another engine runs the op, and knows by this what it does to the scores. |

    `mw-raise-attention` and the PyTorch front end make the op. `mw-partition`
    adds the axes of each loop as `split`. `mw-form-rings` makes a copy for each
    `step` of a ring, which sees the keys of the device that many places back,
    and continues from the results after `onto`. `mw-lower-attention` removes it.
  }];
  let arguments =
      !con(leadingArguments, trailingArguments, (ins UnitAttr:$nan_if_blind));
  let results = (outs MW_FloatTensor:$output, MW_RowTensor:$maxima,
                      MW_RowTensor:$sums);
  let regions = (region MaxSizedRegion<1>:$scores);
  let assemblyFormat = leadingFormat # trailingFormat;
  let builders = [OpBuilder<(ins "Type":$outputType, "Type":$rowType,
      "ValueRange":$operands, "ArrayRef<AffineMap>":$maps, "Band":$band)>];
}

def MW_AttentionBackwardOp : MW_AttentionOpBase<"attention_backward"> {
  let summary = "The gradients of mw.attention";
  let description = [{
    Takes the operands, attributes and `scores` of a `mw.attention`, its results
    after `from`, and its output's cotangent after `by`. Gives the cotangents of
    the queries, the keys, the values, and of the tensors after `with` whose
    numbers `trained` lists. It computes the scores again.

    `gradient` is the derivative of `scores`. It gets the cotangents of the logit
    and of the weight's factor, and then what `scores` does. It yields the
    cotangents of the score and of the trained elements.

    `mw-grad` makes this op, and so does whatever makes a `mw.attention` in a
    program that holds its own backward pass.
  }];
  let arguments = !con(leadingArguments,
      (ins MW_FloatTensor:$output, MW_RowTensor:$maxima, MW_RowTensor:$sums,
           MW_FloatTensor:$cotangent),
      trailingArguments,
      (ins DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">:$trained));
  let results = (outs Variadic<MW_FloatTensor>:$gradients);
  let regions = (region MaxSizedRegion<1>:$scores, MaxSizedRegion<1>:$gradient);
  let assemblyFormat = leadingFormat #
      "`from` `(` $output `,` $maxima `,` $sums `)` `by` $cotangent" #
      trailingFormat # "(`gradient` $gradient^)?";
  let builders = [
    // Leaves `gradient` empty.
    OpBuilder<(ins "AttentionOp":$forward, "Value":$cotangent,
                   "ArrayRef<int64_t>":$trained)>];
}

def MW_AttentionYieldOp : MW_Op<"attention_yield", [
    Pure, Terminator, ParentOneOf<["AttentionOp", "AttentionBackwardOp"]>]> {
  let summary = "Ends a region of mw.attention or mw.attention_backward";
  let arguments = (ins Variadic<AnyFloat>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

#endif // MESHWRIGHT_DIALECT_ATTENTIONOPS_TD
