// A softmax that is written out, for one head and a sequence that does not divide.
// Each run changes one line of it.

// DEFINE: %{check} = mw-run - --sequence-parallel --grad --check 2>&1
// DEFINE: %{splits} = %{check} | FileCheck %s --implicit-check-not=warning
// DEFINE: %{stays} = not mw-opt --mw-sequence-parallel 2>&1 | FileCheck %s --check-prefix=NONE
// CHECK: check passed
// NONE: error: found no attention to split

// The batch passes for the heads, and "dp" still splits it.
// RUN: mw-opt %s --mw-pipeline="sequence-parallel schedule=false" | FileCheck %s --check-prefix=RING --implicit-check-not=all_gather
// RING: mw.permute {{.*}} shift 1 wrap : tensor<1x3x4xf64>
// RUN: cat %s | %{splits}

// Clamped scores, and a maximum that is taken off twice.
// RUN: sed 's/arith.addf %%score, %%half/arith.minimumf %%score, %%half/' %s | %{splits}
// RUN: sed 's/math.exp %%shifted/math.exp %%again/' %s | %{splits}

// A mask after the exponential, on the terms or else on their sum and the weights.
// RUN: sed 's/yield %%term :/yield %%kept :/' %s | %{splits}
// RUN: sed 's/addf %%sum, %%term/addf %%sum, %%kept/; s/yield %%share :/yield %%keptShare :/' %s | %{splits}
// Masking only one of those two is something else.
// RUN: sed 's/addf %%sum, %%term/addf %%sum, %%kept/' %s | %{stays}

// A divisor's padding does not spoil the gradients.
// RUN: sed 's/arith.addf %%score, %%half/arith.divf %%score, %%norm/' %s | %{splits}

// Sums that subtract.
// RUN: sed 's/addf %%dot, /subf %%dot, /' %s | %{stays}
// RUN: sed 's/addf %%sum, /subf %%sum, /' %s | %{stays}
// RUN: sed 's/addf %%mean, /subf %%mean, /' %s | %{stays}

// Scores that are the same for all queries, or for the whole batch.
// RUN: sed 's/-> (b, q, d)>, #keys/-> (b, d)>, #keys/; s/ins(%%q, %%k : !x,/ins(%%one, %%k : tensor<2x4xf64>,/' %s | %{stays}
// RUN: sed 's/-> (b, q, d)>, #keys/-> (q, d)>, affine_map<(b, q, k, d) -> (k, d)>/; s/ins(%%q, %%k : !x, !x/ins(%%all, %%all : tensor<7x4xf64>, tensor<7x4xf64>/' %s | %{stays}

mw.mesh @mesh = <topology dp=2, cp=3>
#given = #mw.sharding<@mesh, [{"dp"}, {"cp"}, {}]>

!x = tensor<2x7x4xf64>
!scores = tensor<2x7x7xf64>
!rows = tensor<2x7xf64>
!mask = tensor<7x7xi1>
#keys = affine_map<(b, q, k, d) -> (b, k, d)>
#pairs = affine_map<(b, q, k, d) -> (b, q, k)>
#each = affine_map<(b, q, k) -> (b, q, k)>
#row = affine_map<(b, q, k) -> (b, q)>
#mask = affine_map<(b, q, k) -> (q, k)>

func.func @main(%q: !x {mw.param, mw.sharding = #given}, %k: !x {mw.param, mw.sharding = #given},
                %v: !x {mw.param, mw.sharding = #given}, %logNorms: !rows {mw.param},
                %one: tensor<2x4xf64>, %all: tensor<7x4xf64>) -> tensor<f64> {
  %none = arith.constant 0.0 : f64
  %half = arith.constant 0.5 : f64
  %noScores = arith.constant dense<0.0> : !scores
  %noRows = arith.constant dense<0.0> : !rows
  %zeros = arith.constant dense<0.0> : !x
  %norms = math.exp %logNorms : !rows
  %mask = tensor.generate {
  ^bb0(%row: index, %column: index):
    %0 = arith.cmpi uge, %row, %column : index
    tensor.yield %0 : i1
  } : !mask
  %scores = linalg.generic {indexing_maps = [affine_map<(b, q, k, d) -> (b, q, d)>, #keys, #pairs],
      iterator_types = ["parallel", "parallel", "parallel", "reduction"]}
      ins(%q, %k : !x, !x) outs(%noScores : !scores) {
  ^bb0(%query: f64, %key: f64, %dot: f64):
    %0 = arith.mulf %query, %key : f64
    %1 = arith.addf %dot, %0 : f64
    linalg.yield %1 : f64
  } -> !scores
  %maxima = linalg.reduce { arith.maximumf } ins(%scores : !scores) outs(%noRows : !rows) dimensions = [2]
  %terms = linalg.generic {indexing_maps = [#each, #row, #row, #mask, #each], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%scores, %maxima, %norms, %mask : !scores, !rows, !rows, !mask) outs(%noScores : !scores) {
  ^bb0(%score: f64, %maximum: f64, %norm: f64, %isVisible: i1, %unused: f64):
    %logit = arith.addf %score, %half : f64
    %shifted = arith.subf %logit, %maximum : f64
    %again = arith.subf %shifted, %maximum : f64
    %term = math.exp %shifted : f64
    %kept = arith.select %isVisible, %term, %none : f64
    linalg.yield %term : f64
  } -> !scores
  %sums = linalg.generic {indexing_maps = [#each, #mask, #row], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%terms, %mask : !scores, !mask) outs(%noRows : !rows) {
  ^bb0(%term: f64, %isVisible: i1, %sum: f64):
    %kept = arith.select %isVisible, %term, %none : f64
    %0 = arith.addf %sum, %term : f64
    linalg.yield %0 : f64
  } -> !rows
  %weights = linalg.generic {indexing_maps = [#each, #row, #mask, #each], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%terms, %sums, %mask : !scores, !rows, !mask) outs(%noScores : !scores) {
  ^bb0(%term: f64, %total: f64, %isVisible: i1, %unused: f64):
    %share = arith.divf %term, %total : f64
    %keptShare = arith.select %isVisible, %share, %none : f64
    linalg.yield %share : f64
  } -> !scores
  %out = linalg.generic {indexing_maps = [#pairs, #keys, affine_map<(b, q, k, d) -> (b, q, d)>],
      iterator_types = ["parallel", "parallel", "reduction", "parallel"]}
      ins(%weights, %v : !scores, !x) outs(%zeros : !x) {
  ^bb0(%weight: f64, %value: f64, %mean: f64):
    %0 = arith.mulf %weight, %value : f64
    %1 = arith.addf %mean, %0 : f64
    linalg.yield %1 : f64
  } -> !x
  %products = arith.mulf %out, %q : !x
  %zero = arith.constant dense<0.0> : tensor<f64>
  %loss = linalg.reduce { arith.addf } ins(%products : !x) outs(%zero : tensor<f64>) dimensions = [0, 1, 2]
  return %loss : tensor<f64>
}
