// Causal attention, as the op, with four heads of queries for one of keys.

// DEFINE: %{edit} =
// DEFINE: %{program} = sed '%{edit}' %s
// DEFINE: %{print} = %{program} | mw-opt --mw-pipeline="grad schedule=false legalize=false"
// DEFINE: %{run} = %{program} | mw-run - --grad --check

// RUN: %{print} | FileCheck %s --implicit-check-not=all_gather --implicit-check-not=all_to_all
// CHECK-COUNT-2: mw.permute {{.*}} shift 1 wrap : tensor<16x4xf32>
// CHECK:         mw.attention {{.*}} step %c0
// CHECK:         scf.for %[[STEP:.*]] = %c1{{.*}} to %c3
// CHECK-COUNT-2:   mw.permute
// CHECK:           mw.attention {{.*}} onto({{.*}}) step %[[STEP]]
// CHECK:         mw.attention {{.*}} step %c3
// CHECK:         mw.attention_backward {{.*}} step %c1
// CHECK:         mw.attention_backward {{.*}} step %c0
// RUN: %{run}

// The backward pass deals out only the cotangent, and takes back three gradients.
// REDEFINE: %{edit} = s/{ring,/{ring, balanced,/
// RUN: %{print} | FileCheck %s --check-prefix=BALANCED --implicit-check-not=mw.all_to_all
// BALANCED-COUNT-8: mw.all_to_all
// RUN: %{run}

// Of 64 x 65 / 2 pairs, the last device would have 16 x 56.5, and now has a quarter.
// RUN: mw-opt %s --mw-pipeline --mw-report=file=%t.plain.json -o /dev/null
// RUN: mw-opt %s --mw-pipeline=machine=%S/../Import/Attention/Inputs/slow.json --mw-report=file=%t.balanced.json -o /dev/null
// RUN: cat %t.plain.json %t.balanced.json | FileCheck %s --check-prefix=WORK
// WORK-DAG: "matmul_flops": 57856
// WORK-DAG: "matmul_flops": 33280
// WORK-DAG: passes the keys of mw.attention
// WORK-DAG: deals out positions along

// A window reaches only the device before, from which the gradients go straight home.
// REDEFINE: %{edit} = s/ahead 0/& behind 16/
// RUN: %{print} | FileCheck %s --check-prefix=WINDOW --implicit-check-not=mw.permute --implicit-check-not=scf.for
// WINDOW-COUNT-2: mw.permute {{.*}} shift 1 wrap
// WINDOW-COUNT-2: mw.permute {{.*}} shift 3 wrap
// RUN: %{run}

// Otherwise keys and values are gathered.
// REDEFINE: %{edit} = s/{ring,/{/
// RUN: %{print} | FileCheck %s --check-prefix=GATHERED --implicit-check-not=mw.permute
// GATHERED-COUNT-2: mw.all_gather
// RUN: %{run}

// The search leaves that, unless a ring pays: by its balance, or by the steps that a window spares.
// RUN: %{program} | mw-opt --mw-pipeline="grad auto" | FileCheck %s --check-prefix=NO-RING
// NO-RING-NOT: mw.permute
// REDEFINE: %{edit} = s/{ring,/{/; s/x4x4xf32/x1x4xf32/; s/<4x64xf32/<1x64xf32/
// RUN: %{program} | mw-opt --mw-pipeline="grad auto machine=%S/../Import/Attention/Inputs/slow.json" | FileCheck %s --check-prefix=SEARCHED
// SEARCHED: mw.attention {{.*}} step {{.*}} {balanced,
// RUN: %{run} --auto --machine=%S/../Import/Attention/Inputs/slow.json

// Tiles beyond the diagonal are left out.
// RUN: mw-opt %s --mw-strip-shardings --mw-lower-attention=tile-size=8 --canonicalize | FileCheck %s --check-prefix=TILES --implicit-check-not=x64x64x
// TILES: scf.for %{{.*}} = %c0 to %c64 step %c8
// TILES:   %[[END:.*]] = arith.minsi
// TILES:   scf.for %{{.*}} = %c0 to %[[END]] step %c8
// TILES:     math.exp
// TILES:     -> tensor<4x8x8xf32>

mw.mesh @mesh = <["x"=4]>

#q = affine_map<(q, k, h, g, d, e) -> (q, g, d)>
#k = affine_map<(q, k, h, g, d, e) -> (k, d)>
#v = affine_map<(q, k, h, g, d, e) -> (k, e)>
#out = affine_map<(q, k, h, g, d, e) -> (q, g, e)>
#rows = affine_map<(q, k, h, g, d, e) -> (g, q)>
#queries = #mw.sharding<@mesh, [{"x"}, {}, {}]>
#keys = #mw.sharding<@mesh, [{"x"}, {}]>
!q = tensor<64x4x4xf32>
!kv = tensor<64x4xf32>
!rows = tensor<4x64xf32>

func.func @main(%q: !q {mw.param, mw.sharding = #queries}, %k: !kv {mw.param, mw.sharding = #keys},
                %v: !kv {mw.param, mw.sharding = #keys}) -> tensor<f32> {
  %output, %maxima, %sums = mw.attention %q, %k, %v ahead 0 {ring, indexing_maps = [#q, #k, #v, #out, #rows]}
      : (!q, !kv, !kv) -> (!q, !rows, !rows)
  %terms = arith.mulf %output, %q : !q
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%terms : !q) outs(%zero : tensor<f32>) dimensions = [0, 1, 2]
  return %loss : tensor<f32>
}
