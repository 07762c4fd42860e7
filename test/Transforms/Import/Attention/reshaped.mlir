// Batch and heads are merged and parted between the contractions, as they are in
// PyTorch's grouped-query attention and in nn.MultiheadAttention.

// DEFINE: %{sizes} =
// DEFINE: %{program} = sed 's/<topology .*>/<topology %{sizes}>/' %s
// DEFINE: %{print} = mw-opt --mw-pipeline="sequence-parallel schedule=false" --cse 2>&1
// DEFINE: %{run} = mw-run - --sequence-parallel --grad --check 2>&1 | FileCheck %s --check-prefix=SAME --implicit-check-not=warning
// SAME: check passed

// The four heads divide among four devices, though keys have only two.
// REDEFINE: %{sizes} = dp=2, ulysses=4
// RUN: %{program} | %{print} | FileCheck %s --check-prefix=ULYSSES --implicit-check-not=warning
// ULYSSES: mw.attention {{.*}} : (tensor<1x1x1x8x3xf64>, tensor<1x1x8x3xf64>, tensor<1x1x8x3xf64>)
// RUN: %{program} | %{run}

// Only those two travel round, for one sequence.
// REDEFINE: %{sizes} = dp=2, cp=3
// RUN: %{program} | %{print} | FileCheck %s --check-prefix=RING --implicit-check-not=warning --implicit-check-not=all_gather
// RING-COUNT-2: mw.permute {{.*}} shift 1 wrap : tensor<1x2x3x3xf64>
// RUN: %{program} | %{run}

// The first contraction has the finer loops.
// RUN: %{program} | sed 's/ins(%%parted, %%v : !parted, !kv) outs(%%zeros : !out) -> !out/ins(%%weights, %%values : !merged, tensor<8x8x3xf64>) outs(%%flat : tensor<8x8x3xf64>) -> tensor<8x8x3xf64>/; s/%%out = linalg.contract.*/%%out = linalg.batch_matmul/; s/^!out = .*/!out = tensor<8x8x3xf64>/; s/\[0, 1, 2, 3, 4\]/[0, 1, 2]/' | %{run}

mw.mesh @mesh = <topology cp=2>
#given = #mw.sharding<@mesh, [{"dp"}, {}, {"unified"}, {}]>

!q = tensor<2x4x8x3xf64>
!kv = tensor<2x2x8x3xf64>
!copies = tensor<2x2x2x8x3xf64>
!scores = tensor<2x4x8x8xf64>
!merged = tensor<8x8x8xf64>
!parted = tensor<2x2x2x8x8xf64>
!out = tensor<2x2x2x8x3xf64>
#each = affine_map<(n, q, k) -> (n, q, k)>

func.func @main(%q: !q {mw.param, mw.sharding = #given}, %k: !kv {mw.param, mw.sharding = #given},
                %v: !kv {mw.param, mw.sharding = #given}) -> tensor<f64> {
  %empty = tensor.empty() : !copies
  %copies = linalg.broadcast ins(%k : !kv) outs(%empty : !copies) dimensions = [2]
  %repeated = tensor.collapse_shape %copies [[0], [1, 2], [3], [4]] : !copies into !q
  %keys = math.tanh %repeated : !q
  %noScores = arith.constant dense<0.0> : !scores
  %scores = linalg.contract indexing_maps = [affine_map<(b, h, q, k, d) -> (b, h, q, d)>,
      affine_map<(b, h, q, k, d) -> (b, h, k, d)>, affine_map<(b, h, q, k, d) -> (b, h, q, k)>]
      ins(%q, %keys : !q, !q) outs(%noScores : !scores) -> !scores
  %merged = tensor.collapse_shape %scores [[0, 1], [2], [3]] : !scores into !merged
  %unused = tensor.empty() : !merged
  %logits = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%merged : !merged) outs(%unused : !merged) {
  ^bb0(%score: f64, %old: f64):
    %head = linalg.index 0 : index
    %key = linalg.index 2 : index
    %isVisible = arith.cmpi ule, %key, %head : index
    %hidden = arith.constant 0xFFF0000000000000 : f64
    %0 = arith.select %isVisible, %score, %hidden : f64
    linalg.yield %0 : f64
  } -> !merged
  %weights = linalg.softmax dimension(2) ins(%logits : !merged) outs(%unused : !merged) -> !merged
  %parted = tensor.expand_shape %weights [[0, 1, 2], [3], [4]] output_shape [2, 2, 2, 8, 8] : !merged into !parted
  %values = tensor.collapse_shape %q [[0, 1], [2], [3]] : !q into tensor<8x8x3xf64>
  %flat = arith.constant dense<0.0> : tensor<8x8x3xf64>
  %zeros = arith.constant dense<0.0> : !out
  %out = linalg.contract indexing_maps = [affine_map<(b, h, g, q, k, d) -> (b, h, g, q, k)>, affine_map<(b, h, g, q, k, d) -> (b, h, k, d)>, affine_map<(b, h, g, q, k, d) -> (b, h, g, q, d)>]
      ins(%parted, %v : !parted, !kv) outs(%zeros : !out) -> !out
  %terms = math.sin %out : !out
  %zero = arith.constant dense<0.0> : tensor<f64>
  %loss = linalg.reduce { arith.addf } ins(%terms : !out) outs(%zero : tensor<f64>) dimensions = [0, 1, 2, 3, 4]
  return %loss : tensor<f64>
}
