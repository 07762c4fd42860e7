// RUN: mw-opt %s --mw-legalize-comm --verify-roundtrip | FileCheck %s
// RUN: mw-opt %s --mw-legalize-comm --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s --check-prefix=LOC

mw.mesh @mesh = <["x"=2, "y"=3, "u"=1]>
mw.mesh @large = <["x"=16384]>

// CHECK-LABEL: @already_legal
// CHECK-NEXT: mw.all_gather %arg0 @mesh [{}, {"x", "y"}, {}] : tensor<1x2x?xf32> -> tensor<1x12x?xf32>
// CHECK-NEXT: return
func.func @already_legal(%t: tensor<1x2x?xf32>) -> tensor<1x12x?xf32> {
  %0 = mw.all_gather %t @mesh [{}, {"x", "y"}, {}] : tensor<1x2x?xf32> -> tensor<1x12x?xf32>
  return %0 : tensor<1x12x?xf32>
}

// CHECK-LABEL: @uneven_outermost
// CHECK-NEXT: %[[ALL:.*]] = mw.all_gather %arg0 @mesh [{"x"}, {}] moves <[7, 6]{{.*}} -> tensor<8x6xf32>
// CHECK-NEXT: tensor.extract_slice %[[ALL]][0, 0] [7, 6]
func.func @uneven_outermost(%t: tensor<4x6xf32>) -> tensor<7x6xf32> {
  %0 = mw.all_gather %t @mesh [{"x"}, {}] moves <[7, 6] <@mesh, [{"x"}, {}]> -> <@mesh, [{}, {}]>> : tensor<4x6xf32> -> tensor<7x6xf32>
  return %0 : tensor<7x6xf32>
}

// CHECK-LABEL: @two_dimensions_in_one_call
// CHECK: mw.all_gather %{{.*}} @mesh [{"y", "x"}, {}, {}] : tensor<1x4x5xf32> -> tensor<6x4x5xf32>
// CHECK-NOT: mw.
// CHECK: linalg.transpose ins(%{{.*}} : tensor<3x2x4x5xf32>) {{.*}} permutation = [0, 2, 1, 3]
// CHECK-NEXT: tensor.collapse_shape {{.*}} into tensor<12x10xf32>
// LOC: mw.all_gather {{.*}} loc("model.py":7:3)
// LOC: linalg.transpose {{.*}} loc("model.py":7:3)
func.func @two_dimensions_in_one_call(%t: tensor<4x5xf32>) -> tensor<12x10xf32> {
  %0 = mw.all_gather %t @mesh [{"y"}, {"x"}] : tensor<4x5xf32> -> tensor<12x10xf32> loc("model.py":7:3)
  return %0 : tensor<12x10xf32>
}

// CHECK-LABEL: @unit_blocks_need_no_copy
// CHECK-NOT: linalg
// CHECK: return
func.func @unit_blocks_need_no_copy(%t: tensor<1x5xf32>) -> tensor<3x10xf32> {
  %0 = mw.all_gather %t @mesh [{"y"}, {"x"}] : tensor<1x5xf32> -> tensor<3x10xf32>
  return %0 : tensor<3x10xf32>
}

// CHECK-LABEL: @scatter_inner
// CHECK: %[[NAN:.*]] = arith.constant 0x7FC00000 : f32
// CHECK: tensor.pad %arg0 low[0, 0] high[0, 1]
// CHECK: tensor.yield %[[NAN]]
// CHECK: linalg.transpose ins(%{{.*}} : tensor<4x3x2xf32>) {{.*}} permutation = [1, 0, 2]
// CHECK: mw.reduce_scatter sum %{{.*}} @mesh [{"y"}, {}, {}] : tensor<3x4x2xf32> -> tensor<1x4x2xf32>
func.func @scatter_inner(%t: tensor<4x5xf32>) -> tensor<4x2xf32> {
  %0 = mw.reduce_scatter sum %t @mesh [{}, {"y"}] : tensor<4x5xf32> -> tensor<4x2xf32>
  return %0 : tensor<4x2xf32>
}

// Only the side that is not outermost is copied, whatever the device count.
// CHECK-LABEL: @all_to_all
// CHECK: linalg.transpose
// CHECK: mw.all_to_all %{{.*}} @large concat [{}, {"x"}, {}, {}] split [{"x"}, {}, {}, {}] : tensor<16384x1x2x3xf32> -> tensor<1x16384x2x3xf32>
// CHECK-NOT: linalg
// CHECK: return
func.func @all_to_all(%t: tensor<2x49152xf32>) -> tensor<32768x3xf32> {
  %0 = mw.all_to_all %t @large concat [{"x"}, {}] split [{}, {"x"}] : tensor<2x49152xf32> -> tensor<32768x3xf32>
  return %0 : tensor<32768x3xf32>
}

// CHECK-LABEL: @nothing_to_send
// CHECK-NOT: mw.
// CHECK: tensor.empty() : tensor<0x8xf32>
// CHECK-NOT: mw.
// CHECK: %[[ZEROS:.*]] = linalg.fill
// CHECK-NEXT: return %arg0, %{{.*}}, %arg0, %[[ZEROS]]
func.func @nothing_to_send(%t: tensor<4xf32>, %none: tensor<0x4xf32>)
    -> (tensor<4xf32>, tensor<0x8xf32>, tensor<4xf32>, tensor<4xf32>) {
  %0 = mw.all_reduce max %t @mesh {"u"} : tensor<4xf32>
  %1 = mw.all_gather %none @mesh [{}, {"x"}] : tensor<0x4xf32> -> tensor<0x8xf32>
  %2 = mw.permute %t @mesh {"y"} to {"y"} shift -3 wrap : tensor<4xf32>
  %3 = mw.permute %t @mesh {"y"} to {"y"} shift 3 : tensor<4xf32>
  return %0, %1, %2, %3 : tensor<4xf32>, tensor<0x8xf32>, tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @local_ops_stay
// CHECK-NEXT: mw.identity_fwd_allreduce_bwd
// CHECK-NEXT: mw.local_slice
// CHECK-NEXT: mw.make_pending
func.func @local_ops_stay(%t: tensor<4x4xf32>) -> tensor<4x2xf32> {
  %0 = mw.identity_fwd_allreduce_bwd hook %t @mesh {"u"} : tensor<4x4xf32>
  %1 = mw.local_slice %0 @mesh [{}, {"x"}] : tensor<4x4xf32> -> tensor<4x2xf32>
  %2 = mw.make_pending max %1 @mesh {"y"} : tensor<4x2xf32>
  return %2 : tensor<4x2xf32>
}
