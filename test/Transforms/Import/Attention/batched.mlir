// As PyTorch's exporters write it, with batch and heads merged. It attends to
// another sequence, with capped scores, a slope for each head and a padding mask.

// RUN: mw-opt %s --mw-sequence-parallel --verify-diagnostics | mw-opt | FileCheck %s --implicit-check-not=linalg.batch_matmul
// CHECK:      mw.attention {{.*}} with(%{{.*}}) {{{.*}} ring}
// CHECK-NEXT: ^bb0(%{{.*}}: f64, %{{.*}}: f64, %{{.*}}: index, %[[KEY:.*]]: index, %[[HEAD:.*]]: index):
// CHECK:        math.tanh
// CHECK:        arith.muli %[[HEAD]], %[[KEY]]
// RUN: mw-run %s --sequence-parallel --grad --check 2>&1 | FileCheck %s --check-prefix=SAME --implicit-check-not=warning
// SAME: check passed

// One sequence, in half precision.
// RUN: sed 's/<2x/<1x/g; s/<8x/<4x/g; s/\[2, 4,/[1, 4,/; s/f64/bf16/g' %s > %t
// RUN: mw-run %t --sequence-parallel --grad --check 2>&1 | FileCheck %s --check-prefix=SAME --implicit-check-not=warning

// A trained bias, any function of the scores, and dropout.
// DEFINE: %{passes} = mw-run - --sequence-parallel --grad --check 2>&1 | FileCheck %s --check-prefix=SAME --implicit-check-not=warning
// RUN: sed 's/%%padding: !padding/& {mw.param}/; s/math.tanh/math.sin/; s/tensor.cast %%softmax : !scores to/arith.mulf %%softmax, %%dropout :/' %s | %{passes}

// RUN: sed 's/tensor.cast %%softmax : !scores to/math.sqrt %%softmax :/' %s | not mw-opt --mw-sequence-parallel 2>&1 | FileCheck %s --check-prefix=NONE
// RUN: sed 's/dimension(3)/dimension(2)/' %s | not mw-opt --mw-sequence-parallel 2>&1 | FileCheck %s --check-prefix=NONE
// NONE: error: found no attention to split
// RUN: sed 's/ins(%%terms : !q) outs(%%zero/ins(%%softmax : !scores) outs(%%zero/; s/return %%loss/%%both = linalg.reduce { arith.addf } ins(%%terms : !q) outs(%%loss : tensor<f64>) dimensions = [0, 1, 2, 3] return %%both/' %s \
// RUN:   | not mw-opt --mw-sequence-parallel 2>&1 | FileCheck %s --check-prefix=USED
// USED: warning: this attention is left as it is, since its scores or weights have other uses

// Another keyed layout, and other names.
// RUN: mw-opt %s --mw-sequence-parallel="mesh=wide ulysses=x ring=" 2>&1 | FileCheck %s --check-prefix=IDLE
// IDLE: warning: this attention has 4 heads for 6 devices, so some are idle
// RUN: mw-opt %s --mw-sequence-parallel="mesh=wide ring=x" | mw-run - --grad --check
// RUN: not mw-opt %s --mw-sequence-parallel=mesh=wide 2> %t
// RUN: not mw-opt %s --mw-sequence-parallel=mesh=none 2>> %t
// RUN: not mw-opt %s --mw-sequence-parallel=ring=none 2>> %t
// RUN: not mw-opt %s --mw-sequence-parallel=ring=unified 2>> %t
// RUN: FileCheck %s --check-prefix=NAMES < %t
// NAMES: error: mesh @wide has no axis or group "ulysses" or "cp"
// NAMES: error: there is no mesh @none
// NAMES: error: mesh @mesh has no axis or group "none"
// NAMES: error: mesh @mesh cannot use "ulysses" for two of

mw.mesh @mesh = <topology cp=3, ulysses=2>
mw.mesh @wide = <["x"=6]>

!q = tensor<2x4x6x3xf64>
!kv = tensor<2x4x11x3xf64>
!scores = tensor<2x4x6x11xf64>
!padding = tensor<2x11xf64>
#each = affine_map<(b, h, q, k) -> (b, h, q, k)>

func.func @main(%q: !q {mw.param}, %k: !kv {mw.param}, %v: !kv {mw.param},
                %padding: !padding, %dropout: !scores) -> tensor<f64> {
  %emptyKeys = tensor.empty() : tensor<2x4x3x11xf64>
  %turned = linalg.transpose ins(%k : !kv) outs(%emptyKeys : tensor<2x4x3x11xf64>) permutation = [0, 1, 3, 2]
  %queries = tensor.collapse_shape %q [[0, 1], [2], [3]] : !q into tensor<8x6x3xf64>
  %keys = tensor.collapse_shape %turned [[0, 1], [2], [3]] : tensor<2x4x3x11xf64> into tensor<8x3x11xf64>
  %noScores = arith.constant dense<0.0> : tensor<8x6x11xf64>
  %products = linalg.batch_matmul ins(%queries, %keys : tensor<8x6x3xf64>, tensor<8x3x11xf64>)
      outs(%noScores : tensor<8x6x11xf64>) -> tensor<8x6x11xf64>
  %scores = tensor.expand_shape %products [[0, 1], [2], [3]] output_shape [2, 4, 6, 11] : tensor<8x6x11xf64> into !scores
  %empty = tensor.empty() : !scores
  %logits = linalg.generic {indexing_maps = [#each, affine_map<(b, h, q, k) -> (b, k)>, #each],
      iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      ins(%scores, %padding : !scores, !padding) outs(%empty : !scores) {
  ^bb0(%score: f64, %bias: f64, %unused: f64):
    %cap = arith.constant 2.0 : f64
    %small = arith.divf %score, %cap : f64
    %bent = math.tanh %small : f64
    %capped = arith.mulf %cap, %bent : f64
    %head = linalg.index 1 : index
    %key = linalg.index 3 : index
    %distance = arith.muli %head, %key : index
    %integer = arith.index_cast %distance : index to i32
    %real = arith.sitofp %integer : i32 to f64
    %step = arith.constant 0.0625 : f64
    %penalty = arith.mulf %real, %step : f64
    %sloped = arith.subf %capped, %penalty : f64
    %logit = arith.addf %sloped, %bias : f64
    linalg.yield %logit : f64
  } -> !scores
  %softmax = linalg.softmax dimension(3) ins(%logits : !scores) outs(%empty : !scores) -> !scores
  %kept = tensor.cast %softmax : !scores to !scores
  %weights = tensor.collapse_shape %kept [[0, 1], [2], [3]] : !scores into tensor<8x6x11xf64>
  %values = tensor.collapse_shape %v [[0, 1], [2], [3]] : !kv into tensor<8x11x3xf64>
  %zeros = arith.constant dense<0.0> : tensor<8x6x3xf64>
  %sums = linalg.batch_matmul ins(%weights, %values : tensor<8x6x11xf64>, tensor<8x11x3xf64>)
      outs(%zeros : tensor<8x6x3xf64>) -> tensor<8x6x3xf64>
  %out = tensor.expand_shape %sums [[0, 1], [2], [3]] output_shape [2, 4, 6, 3] : tensor<8x6x3xf64> into !q
  %terms = arith.mulf %out, %q : !q
  %zero = arith.constant dense<0.0> : tensor<f64>
  %loss = linalg.reduce { arith.addf } ins(%terms : !q) outs(%zero : tensor<f64>) dimensions = [0, 1, 2, 3]
  return %loss : tensor<f64>
}
