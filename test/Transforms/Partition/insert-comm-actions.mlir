// RUN: mw-opt %s --mw-prepare --mw-propagate --mw-insert-reshards --mw-insert-comm-actions | FileCheck %s
// A second run finds every action in place.
// RUN: mw-opt %s --mw-prepare --mw-propagate --mw-insert-reshards --mw-insert-comm-actions --mw-insert-comm-actions | FileCheck %s

mw.mesh @mesh = <["dp"=2, "tp"=2]>
#batch = #mw.sharding<@mesh, [{"dp"}, {}]>
#whole = #mw.sharding<@mesh, [{}, {}]>
!matrix = tensor<8x8xf32>

func.func private @times(%a: !matrix, %b: !matrix) -> !matrix {
  %zeros = arith.constant dense<0.0> : !matrix
  %0 = linalg.matmul ins(%a, %b : !matrix, !matrix) outs(%zeros : !matrix) -> !matrix
  return %0 : !matrix
}

// CHECK-LABEL: @column_parallel
// CHECK-NEXT: %[[W:.*]] = mw.identity_fwd_allreduce_bwd hook %arg1 @mesh {"dp"}
// CHECK: %[[X:.*]] = mw.identity_fwd_allreduce_bwd before %arg0 @mesh {"tp"}
// CHECK-NEXT: linalg.matmul {{.*}} ins(%[[X]], %[[W]] :
func.func @column_parallel(%x: !matrix {mw.sharding = #batch}, %w: !matrix {mw.param, mw.sharding = #mw.sharding<@mesh, [{}, {"tp"}]>}) -> !matrix {
  %0 = call @times(%x, %w) : (!matrix, !matrix) -> !matrix
  return %0 : !matrix
}

// CHECK-LABEL: @a_weight_and_its_view_share_a_hook
// CHECK-NEXT: %[[W:.*]] = mw.identity_fwd_allreduce_bwd hook %arg1 @mesh {"dp"}
// CHECK-NOT: mw.identity_fwd_allreduce_bwd
// CHECK: tensor.collapse_shape %[[W]]
// CHECK-NOT: mw.identity_fwd_allreduce_bwd
// CHECK: return
func.func @a_weight_and_its_view_share_a_hook(%x: !matrix {mw.sharding = #batch}, %w: !matrix {mw.param, mw.sharding = #whole}) -> (!matrix, tensor<8x64xf32>) {
  %flat = tensor.collapse_shape %w [[0, 1]] : !matrix into tensor<64xf32>
  %0 = call @times(%x, %w) : (!matrix, !matrix) -> !matrix
  %empty = tensor.empty() : tensor<8x64xf32>
  %1 = linalg.broadcast ins(%flat : tensor<64xf32>) outs(%empty : tensor<8x64xf32>) dimensions = [0] {mw.sharding = #batch}
  return %0, %1 : !matrix, tensor<8x64xf32>
}

// CHECK-LABEL: @a_hook_feeds_only_uses_with_its_axes
// CHECK-NEXT: %[[W:.*]] = mw.identity_fwd_allreduce_bwd hook %arg1 @mesh {"dp"}
// CHECK: ins(%arg0, %[[W]] :
// CHECK: arith.mulf %arg1, %arg1
func.func @a_hook_feeds_only_uses_with_its_axes(%x: !matrix {mw.sharding = #batch}, %w: !matrix {mw.param, mw.sharding = #whole}) -> (!matrix, !matrix) {
  %0 = call @times(%x, %w) : (!matrix, !matrix) -> !matrix
  %1 = arith.mulf %w, %w : !matrix
  return %0, %1 : !matrix, !matrix
}

// CHECK-LABEL: @a_hook_stays_below_a_gather
// CHECK: %[[WHOLE:.*]] = mw.reshard %arg1 <@mesh, [{}, {}]>
// CHECK-NEXT: mw.identity_fwd_allreduce_bwd hook %[[WHOLE]] @mesh {"dp"}
func.func @a_hook_stays_below_a_gather(%x: !matrix {mw.sharding = #batch}, %w: !matrix {mw.param, mw.sharding = #batch}) -> (!matrix {mw.sharding = #batch}) {
  %0 = call @times(%x, %w) : (!matrix, !matrix) -> !matrix
  return %0 : !matrix
}

// CHECK-LABEL: @captured_values
// CHECK-DAG: %[[TABLE:.*]] = mw.identity_fwd_allreduce_bwd hook %arg1 @mesh {"dp"} : tensor<5xf32>
// CHECK-DAG: %[[SCALE:.*]] = mw.identity_fwd_allreduce_bwd before %arg2 @mesh {"dp"} : f32
// CHECK: tensor.extract %[[TABLE]]
// CHECK: arith.mulf %{{.*}}, %[[SCALE]]
func.func @captured_values(%ids: tensor<8xindex> {mw.sharding = #mw.sharding<@mesh, [{"dp"}]>}, %table: tensor<5xf32> {mw.param}, %scale: f32) -> tensor<8xf32> {
  %empty = tensor.empty() : tensor<8xf32>
  %0 = linalg.map ins(%ids : tensor<8xindex>) outs(%empty : tensor<8xf32>) (%id: index, %unused: f32) {
    %row = tensor.extract %table[%id] : tensor<5xf32>
    %scaled = arith.mulf %row, %scale : f32
    linalg.yield %scaled : f32
  }
  return %0 : tensor<8xf32>
}

// CHECK-LABEL: @integers_constants_and_start_values_get_none
// CHECK-NOT: mw.identity_fwd_allreduce_bwd
func.func @integers_constants_and_start_values_get_none(%x: !matrix {mw.sharding = #batch}, %n: tensor<8x8xi32> {mw.sharding = #batch}, %m: tensor<1x8xi32>, %start: tensor<8xf32> {mw.param})
    -> (!matrix, tensor<8x8xi32>, tensor<8xf32>) {
  %row = arith.constant dense<[[1., 2., 3., 4., 5., 6., 7., 8.]]> : tensor<1x8xf32>
  %0 = tosa.add %x, %row : (!matrix, tensor<1x8xf32>) -> !matrix
  %1 = tosa.add %n, %m : (tensor<8x8xi32>, tensor<1x8xi32>) -> tensor<8x8xi32>
  %2 = linalg.reduce { arith.addf } ins(%x : !matrix) outs(%start : tensor<8xf32>) dimensions = [0]
  return %0, %1, %2 : !matrix, tensor<8x8xi32>, tensor<8xf32>
}
