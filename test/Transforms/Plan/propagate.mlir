// RUN: mw-opt %s --mw-propagate | FileCheck %s

mw.mesh @mesh = <["x"=2, "y"=4]>

// CHECK-LABEL: @backwards_from_a_result
// CHECK-SAME: %arg0: tensor<8x8xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}, {"y"}]>}
// CHECK-SAME: %arg1: tensor<1x8xf32> {mw.sharding = #mw.sharding<@mesh, [{}, {"y"}]>}
func.func @backwards_from_a_result(%t: tensor<8x8xf32>, %bias: tensor<1x8xf32>)
    -> (tensor<8x8xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}, {"y"}]>}) {
  %0 = tosa.add %t, %bias : (tensor<8x8xf32>, tensor<1x8xf32>) -> tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}

// CHECK-LABEL: @sideways_through_a_contraction
// CHECK-SAME: %arg1: tensor<16x8xf32> {mw.sharding = #mw.sharding<@mesh, [{"y"}, {}]>}
// CHECK-SAME: -> (tensor<4x8xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>})
// CHECK: linalg.matmul {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}], unreduced={"y"}>}
func.func @sideways_through_a_contraction(%a: tensor<4x16xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}, {"y"}]>}, %b: tensor<16x8xf32>) -> tensor<4x8xf32> {
  %zeros = arith.constant dense<0.0> : tensor<4x8xf32>
  %0 = linalg.matmul ins(%a, %b : tensor<4x16xf32>, tensor<16x8xf32>) outs(%zeros : tensor<4x8xf32>) -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}

// Both operands want "y". Gathering the small one is cheapest.
// CHECK-LABEL: @conflicts_go_by_cost
// CHECK: linalg.matmul {mw.sharding = #mw.sharding<@mesh, [{"y"}, {}]>}
// CHECK: linalg.matmul {mw.sharding = #mw.sharding<@mesh, [{}, {"y"}]>}
func.func @conflicts_go_by_cost(
    %tall: tensor<64x8xf32> {mw.sharding = #mw.sharding<@mesh, [{"y"}, {}]>},
    %wide: tensor<8x64xf32> {mw.sharding = #mw.sharding<@mesh, [{}, {"y"}]>},
    %rows: tensor<8x8xf32> {mw.sharding = #mw.sharding<@mesh, [{"y"}, {}]>},
    %columns: tensor<8x8xf32> {mw.sharding = #mw.sharding<@mesh, [{}, {"y"}]>}) -> (tensor<64x8xf32>, tensor<8x64xf32>) {
  %z0 = arith.constant dense<0.0> : tensor<64x8xf32>
  %z1 = arith.constant dense<0.0> : tensor<8x64xf32>
  %0 = linalg.matmul ins(%tall, %columns : tensor<64x8xf32>, tensor<8x8xf32>) outs(%z0 : tensor<64x8xf32>) -> tensor<64x8xf32>
  %1 = linalg.matmul ins(%rows, %wide : tensor<8x8xf32>, tensor<8x64xf32>) outs(%z1 : tensor<8x64xf32>) -> tensor<8x64xf32>
  return %0, %1 : tensor<64x8xf32>, tensor<8x64xf32>
}

// CHECK-LABEL: @only_open_dimensions_grow
// CHECK-SAME: %arg0: tensor<8x8xf32> {mw.sharding = #mw.sharding<@mesh, [{"x", "y"}, {}]>}
// CHECK-SAME: %arg1: tensor<8x8xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>}
// CHECK-SAME: %arg2: tensor<8x8xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>}
func.func @only_open_dimensions_grow(
    %open: tensor<8x8xf32> {mw.sharding = #mw.sharding<@mesh, [{"x", ?}, {}]>},
    %closed: tensor<8x8xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>},
    %kept: tensor<8x8xf32> {mw.sharding = #mw.sharding<@mesh, [{?}, {?}], replicated={"y"}>})
    -> (tensor<8x8xf32> {mw.sharding = #mw.sharding<@mesh, [{"x", "y"}, {}]>}) {
  %0 = math.fma %open, %closed, %kept : tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}

// CHECK-LABEL: @lower_priorities_go_first
// CHECK: arith.addf {{.*}}[{}, {"x"}]
func.func @lower_priorities_go_first(
    %a: tensor<8x8xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}p1, {}]>},
    %b: tensor<8x8xf32> {mw.sharding = #mw.sharding<@mesh, [{}, {"x"}p0]>}) -> tensor<8x8xf32> {
  %0 = arith.addf %a, %b : tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}

// CHECK-LABEL: @reshapes_use_sub_axes
// CHECK: tensor.expand_shape {{.*}}[{"y":(1)2}, {"y":(2)2}]
// CHECK: tensor.collapse_shape {{.*}}[{"y"}]
func.func @reshapes_use_sub_axes(%t: tensor<16xf32> {mw.sharding = #mw.sharding<@mesh, [{"y"}]>}) -> tensor<16xf32> {
  %0 = tensor.expand_shape %t [[0, 1]] output_shape [2, 8] : tensor<16xf32> into tensor<2x8xf32>
  %1 = tensor.collapse_shape %0 [[0, 1]] : tensor<2x8xf32> into tensor<16xf32>
  return %1 : tensor<16xf32>
}

// CHECK-LABEL: @a_reshard_is_a_barrier_and_a_constraint_is_not
// CHECK-SAME: %arg0: tensor<8xf32> {mw.sharding = #mw.sharding<@mesh, [{}]>}
// CHECK-SAME: %arg1: tensor<8xf32> {mw.sharding = #mw.sharding<@mesh, [{"y"}]>}
func.func @a_reshard_is_a_barrier_and_a_constraint_is_not(%a: tensor<8xf32>, %b: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %0 = mw.reshard %a <@mesh, [{"y"}]> : tensor<8xf32>
  %1 = mw.sharding_constraint %b <@mesh, [{"y"}]> : tensor<8xf32>
  return %0, %1 : tensor<8xf32>, tensor<8xf32>
}

// CHECK-LABEL: @loops_carry_one_sharding
// CHECK-SAME: %arg0: tensor<8xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>}
// CHECK: } {mw.sharding = [unit, #mw.sharding<@mesh, [{"x"}]>]}
func.func @loops_carry_one_sharding(%start: tensor<8xf32>, %step: tensor<8xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>}, %n: index) -> tensor<8xf32> {
  %0:2 = scf.for %i = %n to %n step %n iter_args(%count = %n, %sum = %start) -> (index, tensor<8xf32>) {
    %1 = arith.addf %sum, %step : tensor<8xf32>
    scf.yield %i, %1 : index, tensor<8xf32>
  }
  return %0#1 : tensor<8xf32>
}

// CHECK-LABEL: @constants_do_not_tie_their_users
// CHECK-SAME: %arg1: tensor<8xf32> {mw.sharding = #mw.sharding<@mesh, [{}]>}
func.func @constants_do_not_tie_their_users(%a: tensor<8xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>}, %b: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %ones = arith.constant dense<1.0> : tensor<8xf32>
  %0 = arith.addf %a, %ones : tensor<8xf32>
  %1 = arith.addf %b, %ones : tensor<8xf32>
  return %0, %1 : tensor<8xf32>, tensor<8xf32>
}

// CHECK-LABEL: @an_annotated_result_is_completed
// CHECK: %[[SUM:.*]] = linalg.reduce {{.*}}unreduced={"x"}
// CHECK: mw.reshard %[[SUM]] <@mesh, []>
func.func @an_annotated_result_is_completed(%t: tensor<8xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>}) -> tensor<f32> {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %0 = linalg.reduce { arith.addf } ins(%t : tensor<8xf32>) outs(%zero : tensor<f32>) dimensions = [0] {mw.sharding = #mw.sharding<@mesh, []>}
  return %0 : tensor<f32>
}

// CHECK-LABEL: @dynamic_dimensions_pass_through
// CHECK: math.exp {{.*}}[{}, {"x"}]
func.func @dynamic_dimensions_pass_through(%t: tensor<?x8xf32> {mw.sharding = #mw.sharding<@mesh, [{?}, {"x"}]>}) -> tensor<?x8xf32> {
  %0 = math.exp %t : tensor<?x8xf32>
  return %0 : tensor<?x8xf32>
}
