// RUN: mw-opt %s --verify-roundtrip | mw-opt | FileCheck %s
// RUN: mw-opt %s --mlir-print-op-generic | mw-opt | FileCheck %s

// CHECK: mw.mesh @mesh = <["x"=2, "y"=4]>
mw.mesh @mesh = <["x"=2, "y"=4]>
// CHECK: mw.mesh @reordered = <["x"=2, "y"=2], device_ids=[0, 2, 1, 3]>
mw.mesh @reordered = <["x"=2, "y"=2], device_ids=[0, 2, 1, 3]>
// CHECK: mw.mesh @in_order = <["x"=2]>
mw.mesh @in_order = <["x"=2], device_ids=[0, 1]>
// CHECK: mw.mesh @single = <[]>
mw.mesh @single = <[]>

// CHECK-LABEL: @shardings
// CHECK-SAME: {mw.name = "w", mw.param, mw.sharding = #mw.sharding<@mesh, [{"x", ?}p1, {"y":(1)2}p0], replicated={"y":(2)2}>}
// CHECK-SAME: #mw.sharding<@mesh, [{?}, {}], unreduced=max{"x", "y"}>
func.func @shardings(%w: tensor<8x8xf32> {mw.name = "w", mw.param, mw.sharding = #mw.sharding<@mesh, [{"x", ?}p1, {"y":(1)2}p0], replicated={"y":(2)2}>})
    -> (tensor<8x8xf32> {mw.sharding = #mw.sharding<@mesh, [{?}, {}], unreduced=max{"x", "y"}>}) {
  // CHECK: mw.sharding_constraint %{{.*}} <@mesh, [{"x"}, {"y", ?}]> : tensor<8x8xf32>
  %0 = mw.sharding_constraint %w <@mesh, [{"x"}, {"y", ?}]> : tensor<8x8xf32>
  // CHECK: mw.reshard %{{.*}} <@mesh, [{}, {"y"}], unreduced={"x"}> : tensor<8x8xf32>
  %1 = mw.reshard %0 <@mesh, [{}, {"y"}], unreduced=sum{"x"}> : tensor<8x8xf32>
  // CHECK: arith.negf %{{.*}} {mw.sharding = #mw.sharding<@mesh, [{"y", "x"}, {}]>}
  %2 = arith.negf %1 {mw.sharding = #mw.sharding<@mesh, [{"y", "x"}, {}]>} : tensor<8x8xf32>
  return %2 : tensor<8x8xf32>
}

// CHECK-LABEL: @collectives
func.func @collectives(%t: tensor<4x6xf32> {mw.global_type = tensor<7x6xf32>, mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>}, %s: f32)
    attributes {mw.partitioned = @mesh} {
  // CHECK: mw.axis_index @mesh {"y", "x"}
  %i = mw.axis_index @mesh {"y", "x"}
  // CHECK: mw.all_reduce max %{{.*}} @mesh {"x", "y":(2)2} : tensor<4x6xf32>
  %0 = mw.all_reduce max %t @mesh {"x", "y":(2)2} : tensor<4x6xf32>
  // CHECK: mw.all_gather %{{.*}} @mesh [{"x"}, {}] moves <[7, 6] <@mesh, [{"x"}, {}]> -> <@mesh, [{}, {}]>> : tensor<4x6xf32> -> tensor<7x6xf32>
  %1 = mw.all_gather %t @mesh [{"x"}, {}] moves <[7, 6] <@mesh, [{"x"}, {}]> -> <@mesh, [{}, {}]>> : tensor<4x6xf32> -> tensor<7x6xf32>
  // CHECK: mw.local_slice %{{.*}} @mesh [{}, {"y"}] : tensor<4x6xf32> -> tensor<4x2xf32>
  %2 = mw.local_slice %t @mesh [{}, {"y"}] : tensor<4x6xf32> -> tensor<4x2xf32>
  // CHECK: mw.reduce_scatter sum %{{.*}} @mesh [{"y"}, {"x"}] : tensor<4x6xf32> -> tensor<1x3xf32>
  %3 = mw.reduce_scatter sum %t @mesh [{"y"}, {"x"}] : tensor<4x6xf32> -> tensor<1x3xf32>
  // CHECK: mw.all_to_all %{{.*}} @mesh concat [{"x"}, {}] split [{}, {"x"}] : tensor<4x6xf32> -> tensor<7x3xf32>
  %4 = mw.all_to_all %t @mesh concat [{"x"}, {}] split [{}, {"x"}] : tensor<4x6xf32> -> tensor<7x3xf32>
  // CHECK: mw.permute %{{.*}} @mesh {"x", "y"} to {"y", "x"} : tensor<4x6xf32>
  %5 = mw.permute %t @mesh {"x", "y"} to {"y", "x"} : tensor<4x6xf32>
  // CHECK: mw.permute %{{.*}} @mesh {"y"} to {"y"} shift -1 wrap : tensor<4x6xf32>
  %6 = mw.permute %t @mesh {"y"} to {"y"} shift -1 wrap : tensor<4x6xf32>
  // CHECK: mw.broadcast %{{.*}} @mesh {"y"} root 3 : tensor<4x6xf32>
  %7 = mw.broadcast %t @mesh {"y"} root 3 : tensor<4x6xf32>
  // CHECK: mw.make_pending product %{{.*}} @mesh {"y"} : tensor<4x6xf32>
  %8 = mw.make_pending product %t @mesh {"y"} : tensor<4x6xf32>
  // CHECK: mw.identity_fwd_allreduce_bwd hook %{{.*}} @mesh {"y"} : tensor<4x6xf32>
  %9 = mw.identity_fwd_allreduce_bwd hook %t @mesh {"y"} : tensor<4x6xf32>
  // CHECK: mw.identity_fwd_allreduce_bwd before %{{.*}} @mesh {"x"} : f32
  %10 = mw.identity_fwd_allreduce_bwd before %s @mesh {"x"} : f32
  // CHECK: mw.valid_extents = [#mw.valid_extent<loop 0 extent 7 over @mesh {"x"}>]
  %11 = arith.negf %t {mw.valid_extents = [#mw.valid_extent<loop 0 extent 7 over @mesh {"x"}>]} : tensor<4x6xf32>
  return
}
