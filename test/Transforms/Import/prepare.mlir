// RUN: mw-opt %s --split-input-file --mw-prepare | FileCheck %s

mw.mesh @mesh = <["x"=2]>

// CHECK-NOT: @negate
func.func private @negate(%t: tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>})
    -> (tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{}]>}) {
  %0 = arith.negf %t : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @callee_annotations_become_constraints
// CHECK-NEXT: %[[IN:.*]] = mw.sharding_constraint %arg0 <@mesh, [{"x"}]>
// CHECK-NEXT: %[[NEG:.*]] = arith.negf %[[IN]]
// CHECK-NEXT: mw.sharding_constraint %[[NEG]] <@mesh, [{}]>
func.func @callee_annotations_become_constraints(%t: tensor<4xf32>) -> tensor<4xf32> {
  %0 = call @negate(%t) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @start_value_joins_afterwards
// CHECK: %[[ZEROS:.*]] = linalg.fill
// CHECK: %[[SUM:.*]] = linalg.reduce { arith.addf } ins(%arg0 : tensor<4xf32>) outs(%[[ZEROS]] :
// CHECK: linalg.generic {{.*}} ins(%arg1, %[[SUM]] :
// CHECK: arith.addf
func.func @start_value_joins_afterwards(%t: tensor<4xf32>, %start: tensor<f32>) -> tensor<f32> {
  %0 = linalg.reduce { arith.addf } ins(%t : tensor<4xf32>) outs(%start : tensor<f32>) dimensions = [0]
  return %0 : tensor<f32>
}

// CHECK-LABEL: @narrow_sum_is_widened
// CHECK: arith.extf
// CHECK: arith.addf {{.*}} : f32
// CHECK: arith.truncf
func.func @narrow_sum_is_widened(%t: tensor<4xbf16>) -> tensor<bf16> {
  %zero = arith.constant dense<0.0> : tensor<bf16>
  %0 = linalg.reduce { arith.addf } ins(%t : tensor<4xbf16>) outs(%zero : tensor<bf16>) dimensions = [0]
  return %0 : tensor<bf16>
}

// CHECK-LABEL: @each_use_has_its_own_constant
// CHECK-COUNT-2: arith.constant dense<1.0
func.func @each_use_has_its_own_constant(%t: tensor<4xf32>) -> tensor<4xf32> {
  %ones = arith.constant dense<1.0> : tensor<4xf32>
  %0 = arith.addf %t, %ones : tensor<4xf32>
  %1 = arith.mulf %0, %ones : tensor<4xf32>
  return %1 : tensor<4xf32>
}

// A comparison with NaN is false, so this minimum ignores NaNs.
// CHECK-LABEL: @argmin_by_compare_and_select
// CHECK: arith.minnumf
// CHECK: linalg.index 0
// CHECK: arith.minsi
func.func @argmin_by_compare_and_select(%t: tensor<6xf32>, %i: tensor<i64>) -> tensor<i64> {
  %v = arith.constant dense<0x7F800000> : tensor<f32>
  %0:2 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>, affine_map<(i) -> ()>], iterator_types = ["reduction"]}
      ins(%t : tensor<6xf32>) outs(%i, %v : tensor<i64>, tensor<f32>) {
  ^bb0(%in: f32, %at: i64, %best: f32):
    %index = linalg.index 0 : index
    %here = arith.index_cast %index : index to i64
    %wins = arith.cmpf olt, %in, %best : f32
    %newBest = arith.select %wins, %in, %best : f32
    %newAt = arith.select %wins, %here, %at : i64
    linalg.yield %newAt, %newBest : i64, f32
  } -> (tensor<i64>, tensor<f32>)
  return %0#0 : tensor<i64>
}

// A NaN starts this maximum afresh, so the order of the elements matters.
// CHECK-LABEL: @other_selections_stay
// CHECK: arith.cmpf ogt
// CHECK-NEXT: arith.select
func.func @other_selections_stay(%t: tensor<6xf32>, %v: tensor<f32>) -> tensor<f32> {
  %0 = linalg.reduce ins(%t : tensor<6xf32>) outs(%v : tensor<f32>) dimensions = [0] (%in: f32, %kept: f32) {
    %stays = arith.cmpf ogt, %kept, %in : f32
    %next = arith.select %stays, %kept, %in : f32
    linalg.yield %next : f32
  }
  return %0 : tensor<f32>
}

// CHECK-LABEL: @reshape_keeps_what_it_can
// CHECK: tensor.collapse_shape %arg0 {{\[}}[0], [1, 2]] : tensor<4x2x3xf32> into tensor<4x6xf32>
// CHECK: tensor.expand_shape {{.*}} into tensor<4x3x2xf32>
func.func @reshape_keeps_what_it_can(%t: tensor<4x2x3xf32>) -> tensor<4x3x2xf32> {
  %shape = arith.constant dense<[4, 3, 2]> : tensor<3xi64>
  %0 = tensor.reshape %t(%shape) : (tensor<4x2x3xf32>, tensor<3xi64>) -> tensor<4x3x2xf32>
  return %0 : tensor<4x3x2xf32>
}

// -----

mw.mesh @line = <["i"=8]>
mw.mesh @grid = <["a"=2, "b"=4]>

// CHECK-LABEL: @two_meshes_that_fit
// CHECK-NEXT: mw.reshard %arg0 <@line, [{"i":(2)4}, {"i":(1)2, ?}]>
func.func @two_meshes_that_fit(%t: tensor<8x8xf32> {mw.sharding = #mw.sharding<@line, [{"i"}, {}]>}) -> tensor<8x8xf32> {
  %0 = mw.reshard %t <@grid, [{"b"}, {"a", ?}]> : tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}

// -----

mw.mesh @mesh = <["x"=2]>

// CHECK-LABEL: @long_dead_chain
// CHECK-NEXT: return
func.func @long_dead_chain(%t: tensor<4xf32>) {
  %0 = math.exp %t : tensor<4xf32>
  %1 = math.exp %0 : tensor<4xf32>
  %2 = math.exp %1 : tensor<4xf32>
  %3 = math.exp %2 : tensor<4xf32>
  return
}

// The heads of the values are themselves merged from groups.
// CHECK-LABEL: @merged_from_finer_parts
// CHECK: ins(%{{.*}}, %arg1 : tensor<2x3x2x4x4xf32>, tensor<2x3x2x4x5xf32>)
func.func @merged_from_finer_parts(%p: tensor<2x6x4x4xf32>, %v: tensor<2x3x2x4x5xf32>) -> tensor<2x6x4x5xf32> {
  %lhs = tensor.collapse_shape %p [[0, 1], [2], [3]] : tensor<2x6x4x4xf32> into tensor<12x4x4xf32>
  %rhs = tensor.collapse_shape %v [[0, 1, 2], [3], [4]] : tensor<2x3x2x4x5xf32> into tensor<12x4x5xf32>
  %zeros = arith.constant dense<0.0> : tensor<12x4x5xf32>
  %0 = linalg.batch_matmul ins(%lhs, %rhs : tensor<12x4x4xf32>, tensor<12x4x5xf32>) outs(%zeros : tensor<12x4x5xf32>) -> tensor<12x4x5xf32>
  %1 = tensor.expand_shape %0 [[0, 1], [2], [3]] output_shape [2, 6, 4, 5] : tensor<12x4x5xf32> into tensor<2x6x4x5xf32>
  return %1 : tensor<2x6x4x5xf32>
}
