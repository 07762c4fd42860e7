// RUN: mw-opt %s --mw-propagate --mw-insert-reshards --mw-partition | FileCheck %s

mw.mesh @mesh = <["x"=2, "y"=4]>
mw.mesh @huge = <["x"=16384]>

// CHECK-LABEL: @signature
// CHECK-SAME: %arg0: tensor<4x8xf32> {mw.global_type = tensor<7x8xf32>, mw.name = "t", mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>}
// CHECK-SAME: attributes {mw.partitioned = @mesh}
// CHECK-NEXT: mw.all_gather %arg0 @mesh [{"x"}, {}] moves <[7, 8] <@mesh, [{"x"}, {}]> -> <@mesh, [{}, {}]>> : tensor<4x8xf32> -> tensor<7x8xf32>
func.func @signature(%t: tensor<7x8xf32> {mw.name = "t", mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>})
    -> (tensor<7x8xf32> {mw.sharding = #mw.sharding<@mesh, [{}, {}]>}) {
  return %t : tensor<7x8xf32>
}

// Both inputs are masked by select, and the op stays a contraction.
// CHECK-LABEL: @padded_contraction
// CHECK-COUNT-2: arith.select
// CHECK: linalg.dot {mw.valid_extents = [#mw.valid_extent<loop 0 extent 7 over @mesh {"y"}>]}
// CHECK: mw.all_reduce sum
func.func @padded_contraction(%a: tensor<7xf32> {mw.sharding = #mw.sharding<@mesh, [{"y"}]>}, %b: tensor<7xf32>) -> tensor<f32> {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %0 = linalg.dot ins(%a, %b : tensor<7xf32>, tensor<7xf32>) outs(%zero : tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-LABEL: @padding_cannot_trap
// CHECK: scf.if
// CHECK-NEXT: arith.divsi
func.func @padding_cannot_trap(%a: tensor<7xi32> {mw.sharding = #mw.sharding<@mesh, [{"y"}]>}) -> tensor<7xi32> {
  %0 = linalg.div ins(%a, %a : tensor<7xi32>, tensor<7xi32>) outs(%a : tensor<7xi32>) -> tensor<7xi32>
  return %0 : tensor<7xi32>
}

// Each device takes one row from either neighbour.
// CHECK-LABEL: @halo
// CHECK-NOT: mw.all_gather
// CHECK: mw.permute %{{.*}} @mesh {"y"} to {"y"} shift 1 : tensor<1xf32>
// CHECK: mw.permute %{{.*}} @mesh {"y"} to {"y"} shift -1 : tensor<1xf32>
// CHECK-NOT: mw.all_gather
func.func @halo(%t: tensor<32xf32> {mw.sharding = #mw.sharding<@mesh, [{"y"}]>}) -> (tensor<32xf32>, tensor<31xf32>) {
  %zero = arith.constant 0.0 : f32
  %head = tensor.extract_slice %t[0] [31] [1] : tensor<32xf32> to tensor<31xf32>
  %right = tensor.pad %head low[1] high[0] {
  ^bb0(%i: index):
    tensor.yield %zero : f32
  } : tensor<31xf32> to tensor<32xf32>
  %left = tensor.extract_slice %t[1] [31] [1] : tensor<32xf32> to tensor<31xf32>
  return %right, %left : tensor<32xf32>, tensor<31xf32>
}

// CHECK-LABEL: @positions_are_computed_at_run_time
// CHECK: %[[DEVICE:.*]] = mw.axis_index @huge {"x"}
// CHECK: %[[OFFSET:.*]] = arith.muli %[[DEVICE]], %c4
// CHECK: %[[LOCAL:.*]] = linalg.index 0
// CHECK: arith.addi %[[LOCAL]], %[[OFFSET]]
func.func @positions_are_computed_at_run_time() -> (tensor<65536xindex> {mw.sharding = #mw.sharding<@huge, [{"x"}]>}) {
  %empty = tensor.empty() : tensor<65536xindex>
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%empty : tensor<65536xindex>) {
  ^bb0(%out: index):
    %i = linalg.index 0 : index
    linalg.yield %i : index
  } -> tensor<65536xindex>
  return %0 : tensor<65536xindex>
}
