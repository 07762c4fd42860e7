// RUN: mw-opt %s --mw-lower-local-ops --verify-roundtrip | FileCheck %s

mw.mesh @mesh = <["x"=2, "y"=4]>

// CHECK-LABEL: @action
// CHECK-NEXT: arith.negf %arg0 : tensor<4xf32>
func.func @action(%t: tensor<4xf32>) -> tensor<4xf32> {
  %0 = mw.identity_fwd_allreduce_bwd hook %t @mesh {"x"} : tensor<4xf32>
  %1 = arith.negf %0 {mw.valid_extents = [#mw.valid_extent<loop 0 extent 7 over @mesh {"x"}>]} : tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @slice
// CHECK: tensor.extract_slice %arg0[%{{.*}}, %{{.*}}] [3, %{{.*}}] [1, 1] : tensor<6x5xi32> to tensor<3x?xi32>
// CHECK: %[[POISON:.*]] = arith.constant 1802201963 : i32
// CHECK: tensor.yield %[[POISON]]
// CHECK-NEXT: tensor<3x?xi32> to tensor<3x2xi32>
func.func @slice(%t: tensor<6x5xi32>) -> tensor<3x2xi32> {
  %0 = mw.local_slice %t @mesh [{"x"}, {"y"}] : tensor<6x5xi32> -> tensor<3x2xi32>
  return %0 : tensor<3x2xi32>
}

// CHECK-LABEL: @pending
// CHECK: %[[INDEX:.*]] = mw.axis_index @mesh {"y"}
// CHECK: %[[IS_ROOT:.*]] = arith.cmpi eq, %[[INDEX]], %c3
// CHECK: %[[ONE:.*]] = arith.constant 1.0
// CHECK: arith.select %[[IS_ROOT]], %in, %[[ONE]]
func.func @pending(%t: tensor<4xf32>) -> tensor<4xf32> {
  %0 = mw.make_pending product %t @mesh {"y"} root 3 : tensor<4xf32>
  return %0 : tensor<4xf32>
}
