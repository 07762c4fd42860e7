// Causal attention with eight heads of queries and two of keys, as JAX writes it.

// DEFINE: %{sizes} =
// DEFINE: %{length} = 16
// DEFINE: %{program} = sed 's/<topology .*>/<topology %{sizes}>/; s/LENGTH/%{length}/g' %s
// DEFINE: %{print} = %{program} | mw-opt --mw-pipeline="sequence-parallel schedule=false" --cse
// DEFINE: %{run} = %{program} | mw-run - --sequence-parallel --grad --check

// Each of the two heads of keys goes to two of the four devices, not to all.
// REDEFINE: %{sizes} = dp=2, ulysses=4
// RUN: %{print} | FileCheck %s --check-prefix=ULYSSES --implicit-check-not=all_gather --implicit-check-not=mw.all_to_all
// ULYSSES: mw.all_to_all {{.*}} moves <[2, 16, 2, 4, 4] {{.*}} -> <@mesh, [{"dp"}, {}, {"ulysses":(2)2}, {"ulysses":(1)2}, {}]>>
// ULYSSES: mw.all_to_all {{.*}} moves <[2, 16, 2, 4]
// ULYSSES: mw.all_gather {{.*}} -> <@mesh, [{"dp"}, {}, {"ulysses":(2)2}, {}]>>
// ULYSSES: mw.all_to_all {{.*}} moves <[2, 16, 2, 4]
// ULYSSES: mw.all_gather {{.*}} -> <@mesh, [{"dp"}, {}, {"ulysses":(2)2}, {}]>>
// ULYSSES: mw.attention {{.*}} ahead 0
// ULYSSES: mw.all_to_all {{.*}} moves <[2, 16, 2, 4, 4] {{.*}} -> <@mesh, [{"dp"}, {"ulysses"}, {}, {}, {}]>>
// RUN: %{run}

// Blocks of two heads travel, and no tensor has all scores or the whole mask.
// REDEFINE: %{sizes} = cp=4
// RUN: %{print} | FileCheck %s --check-prefix=RING --implicit-check-not=all_gather --implicit-check-not=x16xf64 --implicit-check-not=x16xi1
// RING:         scf.for
// RING-COUNT-2: mw.permute {{.*}} {"cp"} to {"cp"} shift 1 wrap : tensor<2x4x2x4xf64>
// RING:         scf.yield
// RUN: %{run}

// "tp" has split the heads of keys, so both devices of "ulysses" need the same one.
// REDEFINE: %{sizes} = dp=2, cp=2, ulysses=2, tp=2
// RUN: %{print} | FileCheck %s --check-prefix=BOTH --implicit-check-not=all_gather
// BOTH: mw.all_to_all
// BOTH-COUNT-2: mw.all_gather {{.*}} @mesh [{}, {"ulysses"}, {}, {}]
// BOTH: mw.permute {{.*}} : tensor<1x8x1x4xf64>
// BOTH: mw.all_to_all
// RUN: %{run}

// Sequences and heads that do not divide. Some devices have only padding.
// REDEFINE: %{length} = 13
// REDEFINE: %{sizes} = ulysses=3
// RUN: %{run}
// REDEFINE: %{sizes} = cp=3, ulysses=2
// RUN: %{print} | FileCheck %s --check-prefix=UNEVEN --implicit-check-not=all_gather
// UNEVEN: mw.permute {{.*}} : tensor<2x6x1x4xf64>
// RUN: %{run}
// REDEFINE: %{length} = 5
// REDEFINE: %{sizes} = cp=4
// RUN: %{run}

mw.mesh @mesh = <topology cp=2>
#given = #mw.sharding<@mesh, [{"dp"}, {"unified"}, {?}, {}]>

!q = tensor<2xLENGTHx8x4xf64>
!kv = tensor<2xLENGTHx2x4xf64>
!copies = tensor<2xLENGTHx2x4x4xf64>
!scores = tensor<2x8xLENGTHxLENGTHxf64>
!mask = tensor<LENGTHxLENGTHxi1>
#each = affine_map<(b, h, q, k) -> (b, h, q, k)>

func.func private @repeat(%x: !kv) -> !q {
  %empty = tensor.empty() : !copies
  %copies = linalg.broadcast ins(%x : !kv) outs(%empty : !copies) dimensions = [3]
  %all = tensor.collapse_shape %copies [[0], [1], [2, 3], [4]] : !copies into !q
  return %all : !q
}

func.func @main(%q: !q {mw.param, mw.sharding = #given}, %k: !kv {mw.param, mw.sharding = #given},
                %v: !kv {mw.param, mw.sharding = #given}) -> tensor<f64> {
  %keys = call @repeat(%k) : (!kv) -> !q
  %values = call @repeat(%v) : (!kv) -> !q
  %noScores = arith.constant dense<0.0> : !scores
  %scores = linalg.contract indexing_maps = [affine_map<(b, h, q, k, d) -> (b, q, h, d)>,
      affine_map<(b, h, q, k, d) -> (b, k, h, d)>, affine_map<(b, h, q, k, d) -> (b, h, q, k)>]
      ins(%q, %keys : !q, !q) outs(%noScores : !scores) -> !scores
  %halves = arith.constant dense<0.5> : !scores
  %scaled = arith.mulf %scores, %halves : !scores
  %mask = tensor.generate {
  ^bb0(%row: index, %column: index):
    %visible = arith.cmpi uge, %row, %column : index
    tensor.yield %visible : i1
  } : !mask
  %masked = linalg.generic {indexing_maps = [#each, affine_map<(b, h, q, k) -> (q, k)>, #each],
      iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      ins(%scaled, %mask : !scores, !mask) outs(%noScores : !scores) {
  ^bb0(%score: f64, %visible: i1, %unused: f64):
    %lowest = arith.constant 0xFFF0000000000000 : f64
    %0 = arith.select %visible, %score, %lowest : f64
    linalg.yield %0 : f64
  } -> !scores
  %weights = linalg.softmax dimension(3) ins(%masked : !scores) outs(%noScores : !scores) -> !scores
  %zeros = arith.constant dense<0.0> : !q
  %out = linalg.contract indexing_maps = [affine_map<(b, h, q, k, d) -> (b, h, q, k)>,
      affine_map<(b, h, q, k, d) -> (b, k, h, d)>, affine_map<(b, h, q, k, d) -> (b, q, h, d)>]
      ins(%weights, %values : !scores, !q) outs(%zeros : !q) -> !q
  %terms = arith.mulf %out, %q : !q
  %zero = arith.constant dense<0.0> : tensor<f64>
  %loss = linalg.reduce { arith.addf } ins(%terms : !q) outs(%zero : tensor<f64>) dimensions = [0, 1, 2, 3]
  return %loss : tensor<f64>
}
