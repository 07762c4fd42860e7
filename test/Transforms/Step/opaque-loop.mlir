// Another engine's step, with the loop over micro-batches that it has built.
// RUN: mw-opt %s --mw-pipeline="legalize=false schedule=false zero=1" | FileCheck %s --check-prefixes=CHECK,ONE
// RUN: mw-opt %s --mw-pipeline="legalize=false schedule=false zero=2" | FileCheck %s --check-prefixes=CHECK,TWO
// RUN: mw-opt %s --mw-pipeline="legalize=false schedule=false zero=3" | FileCheck %s --check-prefixes=CHECK,THREE
// RUN: mw-opt %s --mw-pipeline="legalize=false schedule=false auto zero=1" | FileCheck %s --check-prefixes=CHECK,ONE
// An annotation that leaves the parameter whole does not leave the sum of its gradients so.
// RUN: sed 's/!w {mw.param}/!w {mw.param, mw.sharding = #mw.sharding<@mesh, [{}, {}]>}/' %s \
// RUN:   | mw-opt --mw-pipeline="legalize=false schedule=false zero=2" | FileCheck %s --check-prefixes=CHECK,TWO
// RUN: mw-opt %s --mw-pipeline="legalize=false zero=1" | mw-opt --mw-verify-spmd

// Of 256 bytes of bf16, a device has 64. Their master copy and two moments take
// six times that, and the frozen parameter has none.
// RUN: mw-opt %s --mw-pipeline="legalize=false zero=2 optimizer-state=2 master-weights=f32" \
// RUN:   --mw-report -o /dev/null 2>&1 | FileCheck %s --check-prefix=STATE
// STATE: and state 384 B
// STATE: updating
// RUN: mw-opt %s --mw-pipeline="legalize=false zero=2 accumulate gradient-type=bf16" \
// RUN:   --mw-report -o /dev/null 2>&1 | FileCheck %s --check-prefix=SUM
// SUM: and state 64 B

// CHECK-LABEL: @main(%arg0: tensor<4x8xbf16>

// ONE:     linalg.fill {{.*}} -> tensor<16x8xf32>
// ONE:     scf.for
// ONE-NOT: mw.all_gather
// ONE:     ins({{.*}} : tensor<16x8xbf16>) outs({{.*}} : tensor<16x8xf32>)
// ONE:     } {mw.microbatches}
// ONE:     mw.reduce_scatter {{.*}} tensor<16x8xbf16> -> tensor<4x8xbf16>

// TWO:     mw.all_gather %arg0
// TWO:     scf.for
// TWO-NOT: mw.all_gather
// TWO:     mw.reduce_scatter
// TWO:     } {mw.microbatches}

// THREE:   scf.for
// THREE:   mw.all_gather %arg0
// THREE:   %[[LINE:.*]]:2 = mw.barrier
// THREE:   %[[LATE:.*]]:2 = mw.barrier %arg0
// THREE:   mw.all_gather %[[LATE]]#0
// THREE:   mw.reduce_scatter
// THREE:   } {mw.microbatches}

mw.mesh @mesh = <["dp"=4]>
!w = tensor<16x8xbf16>
!x = tensor<4096x16xbf16>
!y = tensor<4096x8xbf16>
!sum = tensor<16x8xf32>
#one = affine_map<() -> ()>
#all = affine_map<(i, j) -> (i, j)>
#forward = #mw.rule<([i, k], [k, j]) -> ([i, j]) {i = 4096, k = 16 reduced, j = 8}>
func.func @main(%w: !w {mw.param}, %frozen: tensor<8xbf16> {mw.param},
                %x: !x {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}]>}, %seed: tensor<f32>)
    -> (tensor<f32>, !sum {mw.like = 0}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %zero = arith.constant dense<0.0> : tensor<f32>
  %zeros = arith.constant dense<0.0> : !sum
  %sums:2 = scf.for %m = %c0 to %c4 step %c1 iter_args(%loss = %zero, %total = %zeros) -> (tensor<f32>, !sum) {
    %weight = mw.barrier %w : !w
    %y = mw.opaque "mm"(%x, %weight) rule #forward {flops = 1.0e12} : (!x, !w) -> !y
    %own = mw.opaque "square_sum"(%y) rule <([i, j]) -> ([]) {i = 4096 reduced, j = 8 reduced}> : (!y) -> tensor<f32>
    %line:2 = mw.barrier %own, %seed : tensor<f32>, tensor<f32>
    %dy = mw.opaque "scale"(%y, %line#1) rule <([i, j], []) -> ([i, j]) {i = 4096, j = 8}> : (!y, tensor<f32>) -> !y
    %dx = mw.opaque "mm_t"(%dy, %weight) rule <([i, j], [k, j]) -> ([i, k]) {i = 4096, j = 8 reduced, k = 16}>
        {flops = 1.0e12} : (!y, !w) -> !x
    %dw = mw.opaque "t_mm"(%dx, %dy) rule <([i, k], [i, j]) -> ([k, j]) {i = 4096 reduced, k = 16, j = 8}>
        {flops = 1.0e12} : (!x, !y) -> !w
    %nextLoss = linalg.generic {indexing_maps = [#one, #one], iterator_types = []}
        ins(%line#0 : tensor<f32>) outs(%loss : tensor<f32>) {
    ^bb0(%term: f32, %old: f32):
      %new = arith.addf %old, %term : f32
      linalg.yield %new : f32
    } -> tensor<f32>
    %next = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
        ins(%dw : !w) outs(%total : !sum) {
    ^bb0(%term: bf16, %old: f32):
      %wide = arith.extf %term : bf16 to f32
      %new = arith.addf %old, %wide : f32
      linalg.yield %new : f32
    } -> !sum
    scf.yield %nextLoss, %next : tensor<f32>, !sum
  } {mw.microbatches}
  return %sums#0, %sums#1 : tensor<f32>, !sum
}
