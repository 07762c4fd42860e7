// RUN: mw-opt %s --mw-import-stablehlo | mw-opt | FileCheck %s

// CHECK-LABEL: @shapes
func.func @shapes(%a: tensor<6x4xf32>) -> (tensor<4x6xf32>, tensor<3x6x4xf32>) {
  // CHECK: "stablehlo.reshape"{{.*}} <([i * k, m]) -> ([i * j, l]) {i = 2, j = 2 whole, k = 3 whole, l = 6 whole, m = 4 whole} linear [0]>
  %0 = "stablehlo.reshape"(%a) : (tensor<6x4xf32>) -> tensor<4x6xf32>
  // CHECK: "stablehlo.broadcast_in_dim"{{.*}} <([j, k]) -> ([i, j, k])
  %1 = "stablehlo.broadcast_in_dim"(%a) <{broadcast_dimensions = array<i64: 1, 2>}> : (tensor<6x4xf32>) -> tensor<3x6x4xf32>
  return %0, %1 : tensor<4x6xf32>, tensor<3x6x4xf32>
}

// CHECK-LABEL: @slices
func.func @slices(%a: tensor<9x4xf32>) -> (tensor<3x1xf32>, tensor<19x4xf32>) {
  // CHECK: "stablehlo.slice"{{.*}} <([i<of 9, stride 2, offset 3>, j]) -> ([i, *]) {i = 3, j = 4 indexed}
  %0 = "stablehlo.slice"(%a) <{start_indices = array<i64: 3, 2>, limit_indices = array<i64: 8, 3>, strides = array<i64: 2, 1>}> : (tensor<9x4xf32>) -> tensor<3x1xf32>
  // Only zeros may be added to each term of a sum.
  // CHECK: "stablehlo.pad"{{.*}} <([i<of 9, offset -2, dilation 2>, j], []) -> ([i, j]) {i = 19, j = 4}>
  %one = "stablehlo.constant"() <{value = dense<1.0> : tensor<f32>}> : () -> tensor<f32>
  %1 = "stablehlo.pad"(%a, %one) <{edge_padding_low = array<i64: 2, 0>, edge_padding_high = array<i64: 0, 0>, interior_padding = array<i64: 1, 0>}> : (tensor<9x4xf32>, tensor<f32>) -> tensor<19x4xf32>
  return %0, %1 : tensor<3x1xf32>, tensor<19x4xf32>
}

// CHECK-LABEL: @convolutions
func.func @convolutions(%x: tensor<2x16x4xf32>, %w: tensor<3x4x8xf32>, %dy: tensor<2x16x8xf32>) -> (tensor<2x16x8xf32>, tensor<3x4x8xf32>) {
  // CHECK: <([i, l<of 16, offset -1, span 3>, k], [*, k, j]) -> ([i, l, j]) {i = 2, j = 8, k = 4 reduced, l = 16}>
  // CHECK-SAME: flops = 6.144000e+03
  %0 = "stablehlo.convolution"(%x, %w) <{dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>, padding = dense<1> : tensor<1x2xi64>, batch_group_count = 1, feature_group_count = 1}> : (tensor<2x16x4xf32>, tensor<3x4x8xf32>) -> tensor<2x16x8xf32>
  // The kernel's gradient sums over the image.
  // CHECK: <([k, l<of 16, offset -1, span 3>, i], [k, l, j]) -> ([*, i, j]) {i = 4, j = 8, k = 2 reduced, l = 16 reduced even}>
  %1 = "stablehlo.convolution"(%x, %dy) <{dimension_numbers = #stablehlo.conv<[f, 0, b]x[i, 0, o]->[0, b, f]>, padding = dense<1> : tensor<1x2xi64>, batch_group_count = 1, feature_group_count = 1}> : (tensor<2x16x4xf32>, tensor<2x16x8xf32>) -> tensor<3x4x8xf32>
  return %0, %1 : tensor<2x16x8xf32>, tensor<3x4x8xf32>
}

// CHECK-LABEL: @lookup
func.func @lookup(%table: tensor<50x8xf32>, %at: tensor<6x1xi32>) -> tensor<6x8xf32> {
  // CHECK: <([j, k], [i, *]) -> ([i, k]) {i = 6, j = 50 indexed, k = 8}>
  %0 = "stablehlo.gather"(%table, %at) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 8>}> : (tensor<50x8xf32>, tensor<6x1xi32>) -> tensor<6x8xf32>
  return %0 : tensor<6x8xf32>
}

// CHECK-LABEL: @reductions
func.func @reductions(%a: tensor<4x8xf32>, %start: tensor<f32>) -> (tensor<4xf32>, tensor<4xf32>) {
  // CHECK: <([i, j], []) -> ([i]) {i = 4, j = 8 reduced} {{.*}}max
  %0 = "stablehlo.reduce"(%a, %start) <{dimensions = array<i64: 1>}> ({
  ^bb0(%x: tensor<f32>, %y: tensor<f32>):
    %z = "stablehlo.maximum"(%x, %y) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    "stablehlo.return"(%z) : (tensor<f32>) -> ()
  }) : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
  // Each device would add the start once more.
  // CHECK: <([i, *], []) -> ([i]) {i = 4}>
  %1 = "stablehlo.reduce"(%a, %start) <{dimensions = array<i64: 1>}> ({
  ^bb0(%x: tensor<f32>, %y: tensor<f32>):
    %z = "stablehlo.add"(%x, %y) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    "stablehlo.return"(%z) : (tensor<f32>) -> ()
  }) : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
  return %0, %1 : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @custom_call
func.func @custom_call(%a: tensor<8x6x5x3xf32>) -> tensor<2x4x5xf32> {
  // CHECK: <([i * j, k, l, m]) -> ([i, j, l]) {i = 2 even, j = 4 even, k = 6 reduced even, l = 5 whole even, m = 3 whole even}>
  %0 = "stablehlo.custom_call"(%a) <{call_target_name = "kernel"}> {sdy.sharding_rule = #sdy.op_sharding_rule<([ij, z_1, k, l])->([i, j, k]) {i=2, j=4, z_1=6, k=5, l=3} reduction={z_1} need_replication={k}, custom>} : (tensor<8x6x5x3xf32>) -> tensor<2x4x5xf32>
  return %0 : tensor<2x4x5xf32>
}

// CHECK-LABEL: @composite_and_tuple
// CHECK-SAME: -> (tensor<4xf32> {mw.like = 0 : i64})
// CHECK-NEXT: mw.opaque "stablehlo.tanh"(%arg0)
// CHECK-NEXT: return
// CHECK-NOT: @decomposition
func.func @composite_and_tuple(%a: tensor<4xf32> {jax.buffer_donor = true}) -> tensor<4xf32> {
  %0 = "stablehlo.composite"(%a) <{name = "my.op", decomposition = @decomposition}> : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "stablehlo.tuple"(%a, %0) : (tensor<4xf32>, tensor<4xf32>) -> tuple<tensor<4xf32>, tensor<4xf32>>
  %2 = "stablehlo.get_tuple_element"(%1) <{index = 1 : i32}> : (tuple<tensor<4xf32>, tensor<4xf32>>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}
func.func private @decomposition(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "stablehlo.tanh"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
