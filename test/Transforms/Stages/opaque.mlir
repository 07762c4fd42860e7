// A front end's own loop, with a counter, a pinned cut and a tied weight.
// RUN: mw-opt %s --mw-pipeline="legalize=false stages=pp schedule=zb-h1 zero=1" | mw-opt | FileCheck %s
// RUN: printf '0F1,0F0,0B0,0B1\n1F0,1B0,1F1,1B1\n' > %t.csv
// RUN: not mw-opt %s --mw-pipeline="stages=pp schedule=%t.csv" 2>&1 | grep "forward passes in their order"

// CHECK-LABEL: func.func private @main.rank0
// CHECK:         mw.all_gather
// CHECK:         mw.pipeline
// CHECK:           mw.pass forward 0 {{.*}} receives 0 sends 1
// CHECK-NEXT:      mw.pass input_gradient 0 {{.*}} receives 1 sends 0
// CHECK-NEXT:      mw.pass weight_gradient 0
// CHECK:         mw.reduce_scatter
// CHECK-LABEL: func.func private @main.stage0.forward
// CHECK-DAG:     mw.opaque "take"
// CHECK-DAG:     mw.opaque "increment"
// CHECK-LABEL: func.func private @main.rank1
// CHECK:         mw.pass input_gradient 1 {{.*}} receives 0 sends 1
// CHECK-LABEL: func.func private @main.stage1.forward
// CHECK-DAG:     mw.opaque "take"
// CHECK-DAG:     mw.opaque "increment"
// CHECK-LABEL: func.func private @main.stage1.weight_gradient
// CHECK:         mw.opaque "t_mm"

mw.mesh @mesh = <["pp"=2, "dp"=2]>
!w = tensor<8x8xf32>
!x = tensor<4x8xf32>
!batch = tensor<8x8xf32>
!loss = tensor<f32>
!count = tensor<i64>
#one = affine_map<() -> ()>
#all = affine_map<(i, j) -> (i, j)>
#rows = #mw.sharding<@mesh, [{"dp"}, {}]>
#take = #mw.rule<([i * m, j], []) -> ([i, j]) {i = 4, m = 2 whole, j = 8}>
#mm = #mw.rule<([i, k], [k, j]) -> ([i, j]) {i = 4, k = 8 reduced, j = 8}>
#mm_t = #mw.rule<([i, j], [k, j]) -> ([i, k]) {i = 4, j = 8 reduced, k = 8}>
#t_mm = #mw.rule<([i, k], [i, j]) -> ([k, j]) {i = 4 reduced, k = 8, j = 8}>
func.func @main(%w: !w {mw.param}, %xs: !batch {mw.sharding = #rows}, %ys: !batch {mw.sharding = #rows})
    -> (!loss, !w {mw.like = 0}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %first = arith.constant dense<0> : !count
  %zero = arith.constant dense<0.0> : !loss
  %zeros = arith.constant dense<0.0> : !w
  %sums:3 = scf.for %m = %c0 to %c2 step %c1 iter_args(%trip = %first, %loss = %zero, %total = %zeros)
      -> (!count, !loss, !w) {
    %weight = mw.barrier %w : !w
    %x = mw.opaque "take"(%xs, %trip) rule #take : (!batch, !count) -> !x
    %y = mw.opaque "take"(%ys, %trip) rule #take : (!batch, !count) -> !x
    %made = mw.opaque "mm"(%x, %weight) rule #mm {flops = 1.0e9} : (!x, !w) -> !x
    %h = mw.barrier %made {mw.cut} : !x
    %out = mw.opaque "mm"(%h, %weight) rule #mm {flops = 1.0e9} : (!x, !w) -> !x
    %own = mw.opaque "dot"(%out, %y) rule <([i, j], [i, j]) -> ([]) {i = 4 reduced, j = 8 reduced}> : (!x, !x) -> !loss
    %line = mw.barrier %own : !loss
    %dw1 = mw.opaque "t_mm"(%h, %y) rule #t_mm {flops = 1.0e9} : (!x, !x) -> !w
    %dh = mw.opaque "mm_t"(%y, %weight) rule #mm_t {flops = 1.0e9} : (!x, !w) -> !x
    %dw0 = mw.opaque "t_mm"(%x, %dh) rule #t_mm {flops = 1.0e9} : (!x, !x) -> !w
    %dw = mw.opaque "add"(%dw0, %dw1) rule <([i, j], [i, j]) -> ([i, j]) {i = 8, j = 8} linear [0, 1]> : (!w, !w) -> !w
    %nextLoss = linalg.generic {indexing_maps = [#one, #one], iterator_types = []}
        ins(%line : !loss) outs(%loss : !loss) {
    ^bb0(%term: f32, %old: f32):
      %new = arith.addf %old, %term : f32
      linalg.yield %new : f32
    } -> !loss
    %next = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
        ins(%dw : !w) outs(%total : !w) {
    ^bb0(%term: f32, %old: f32):
      %new = arith.addf %old, %term : f32
      linalg.yield %new : f32
    } -> !w
    %nextTrip = mw.opaque "increment"(%trip) rule <([]) -> ([]) {}> : (!count) -> !count
    scf.yield %nextTrip, %nextLoss, %next : !count, !loss, !w
  } {mw.microbatches}
  return %sums#1, %sums#2 : !loss, !w
}
