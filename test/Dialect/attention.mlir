// Each run changes one thing in a valid program.

// RUN: mw-opt %s --verify-roundtrip | FileCheck %s
// CHECK: mw.attention %arg0, %arg1, %arg1 with(%arg2) ahead 0 behind 3
// CHECK: mw.attention_backward {{.*}} from(%output, %maxima, %sums) by %arg0

// RUN: mw-opt %s --mw-explain-rules 2>&1 | FileCheck %s --check-prefix=RULE
// RULE: ([i, l, m], [j, m], [j, n], [j]) -> ([i, l, n], [l, i], [l, i]) {i=8, j=8 whole, k=1 whole, l=2, m=4 whole, n=4 whole}
// In a ring, keys and values are split with the queries.
// RULE: ([i, l, m], [i, m], [i, n], [i, l, n], [l, i], [l, i], [i, l, n]) -> ([i, l, m], [i, m], [i, n]) {i=8, j=8 whole, k=1 whole, l=2 sum

// DEFINE: %{fails} = not mw-opt 2>&1 | grep
// RUN: sed 's/#v, #bias, /#v, /' %s | %{fails} 'needs an indexing map for'
// RUN: sed 's/-> (k, d)>/-> (k + q, d)>/' %s | %{fails} 'projected permutations'
// RUN: sed 's/-> (k, e)>/-> (q, e)>/' %s | %{fails} 'has loop 0 in tensors that do not suit'
// RUN: sed 's/^!bias = tensor<8/!bias = tensor<7/' %s | %{fails} 'has the extents 8 and 7 for loop 1'
// RUN: sed 's/^!bias = tensor<8/&x1/' %s | %{fails} 'has the indexing map'
// RUN: sed 's/behind 3/behind -1/' %s | %{fails} 'band of keys that is empty'
// RUN: sed 's/%%added: f32/&, %%at: i32/' %s | %{fails} "needs 'scores' to take"
// RUN: sed 's/yield %%logit : f32/yield %%logit, %%logit, %%logit : f32, f32, f32/' %s | %{fails} 'wrong number of values'
// RUN: sed 's/{ring,/{trained = array<i64: 1>,/' %s | %{fails} 'an input that it does not have'
// RUN: sed 's/{ring,/split @mesh [{"x"}] {ring,/' %s | %{fails} 'with axes and an extent for each loop'

mw.mesh @mesh = <["x"=2]>

#q = affine_map<(q, k, h, g, d, e) -> (q, g, d)>
#k = affine_map<(q, k, h, g, d, e) -> (k, d)>
#v = affine_map<(q, k, h, g, d, e) -> (k, e)>
#out = affine_map<(q, k, h, g, d, e) -> (q, g, e)>
#rows = affine_map<(q, k, h, g, d, e) -> (g, q)>
#bias = affine_map<(q, k, h, g, d, e) -> (k)>
!q = tensor<8x2x4xf32>
!kv = tensor<8x4xf32>
!rows = tensor<2x8xf32>
!bias = tensor<8xf32>

func.func @main(%q: !q, %kv: !kv, %bias: !bias) -> (!q, !kv) {
  %output, %maxima, %sums = mw.attention %q, %kv, %kv with(%bias) ahead 0 behind 3
      {indexing_maps = [#q, #k, #v, #bias, #out, #rows]} : (!q, !kv, !kv, !bias) -> (!q, !rows, !rows) scores {
  ^bb0(%score: f32, %added: f32):
    %logit = arith.addf %score, %added : f32
    mw.attention_yield %logit : f32
  }
  %gradients:3 = mw.attention_backward %q, %kv, %kv from(%output, %maxima, %sums) by %q
      {ring, indexing_maps = [#q, #k, #v, #out, #rows]} : (!q, !kv, !kv, !q, !rows, !rows, !q) -> (!q, !kv, !kv)
  return %gradients#0, %gradients#1 : !q, !kv
}
