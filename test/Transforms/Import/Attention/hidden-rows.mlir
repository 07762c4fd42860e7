// Queries have a dimension for the heads that share their keys. The first sees no
// key at all, and gives zeros as in PyTorch's scaled_dot_product_attention.

// DEFINE: %{run} = mw-run - --sequence-parallel --check
// DEFINE: %{passes} = 2>&1 | FileCheck %s --implicit-check-not=warning --implicit-check-not=nan
// RUN: %{run} --print < %s %{passes}
// RUN: sed 's/<topology .*>/<topology ulysses=4>/' %s | %{run} --print %{passes}
// With a batch of one, both dimensions that follow it are still heads.
// RUN: sed 's/tensor<2x/tensor<1x/' %s | %{run} %{passes}
// The unsharded program has no gradient for a hidden row.
// RUN: sed 's/cmpi ugt/cmpi uge/' %s | %{run} --grad %{passes}
// CHECK: check passed

// Zeroing other rows is no softmax.
// RUN: sed 's/cmpf oeq/cmpf ogt/' %s | not mw-opt --mw-sequence-parallel 2>&1 | FileCheck %s --check-prefix=NONE
// NONE: error: found no attention to split

mw.mesh @mesh = <topology cp=2, ulysses=4>

!q = tensor<2x2x2x8x3xf64>
!kv = tensor<2x2x8x3xf64>
!scores = tensor<2x2x2x8x8xf64>
!rows = tensor<2x2x2x8xi1>
#each = affine_map<(b, h, g, q, k) -> (b, h, g, q, k)>
#row = affine_map<(b, h, g, q, k) -> (b, h, g, q)>

func.func @main(%q: !q {mw.param}, %k: !kv {mw.param}, %v: !kv {mw.param}) -> tensor<f64> {
  %hidden = arith.constant 0xFFF0000000000000 : f64
  %none = arith.constant 0.0 : f64
  %noScores = arith.constant dense<0.0> : !scores
  %scores = linalg.contract indexing_maps = [affine_map<(b, h, g, q, k, d) -> (b, h, g, q, d)>,
      affine_map<(b, h, g, q, k, d) -> (b, h, k, d)>, affine_map<(b, h, g, q, k, d) -> (b, h, g, q, k)>]
      ins(%q, %k : !q, !kv) outs(%noScores : !scores) -> !scores
  %logits = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]}
      ins(%scores : !scores) outs(%noScores : !scores) {
  ^bb0(%score: f64, %unused: f64):
    %query = linalg.index 3 : index
    %key = linalg.index 4 : index
    %visible = arith.cmpi ugt, %query, %key : index
    %0 = arith.select %visible, %score, %hidden : f64
    linalg.yield %0 : f64
  } -> !scores
  %softmax = linalg.softmax dimension(4) ins(%logits : !scores) outs(%noScores : !scores) -> !scores
  %trues = arith.constant dense<true> : !rows
  %empty = linalg.generic {indexing_maps = [#each, #row], iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction"]}
      ins(%logits : !scores) outs(%trues : !rows) {
  ^bb0(%logit: f64, %all: i1):
    %0 = arith.cmpf oeq, %logit, %hidden : f64
    %1 = arith.andi %0, %all : i1
    linalg.yield %1 : i1
  } -> !rows
  %weights = linalg.generic {indexing_maps = [#each, #row, #each], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]}
      ins(%softmax, %empty : !scores, !rows) outs(%noScores : !scores) {
  ^bb0(%weight: f64, %isEmpty: i1, %unused: f64):
    %0 = arith.select %isEmpty, %none, %weight : f64
    linalg.yield %0 : f64
  } -> !scores
  %zeros = arith.constant dense<0.0> : !q
  %out = linalg.contract indexing_maps = [affine_map<(b, h, g, q, k, d) -> (b, h, g, q, k)>,
      affine_map<(b, h, g, q, k, d) -> (b, h, k, d)>, affine_map<(b, h, g, q, k, d) -> (b, h, g, q, d)>]
      ins(%weights, %v : !scores, !kv) outs(%zeros : !q) -> !q
  %terms = arith.mulf %out, %q : !q
  %zero = arith.constant dense<0.0> : tensor<f64>
  %loss = linalg.reduce { arith.addf } ins(%terms : !q) outs(%zero : tensor<f64>) dimensions = [0, 1, 2, 3, 4]
  return %loss : tensor<f64>
}
