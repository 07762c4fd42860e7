// RUN: mw-opt %s --mw-optimize-comm | FileCheck %s
// RUN: %python %S/Inputs/same_results.py %s --mw-optimize-comm

mw.mesh @mesh = <["x"=2]>

// CHECK-LABEL: @shrinks
// CHECK: arith.mulf %arg0
// CHECK: %[[ROWS:.*]] = linalg.reduce
// CHECK: mw.all_reduce sum %[[ROWS]] @mesh {"x"} : tensor<4xf32>
// CHECK-NEXT: arith.negf
func.func @shrinks(%a: tensor<4x8xf32>) -> tensor<4xf32> {
  %half = arith.constant dense<0.5> : tensor<4x8xf32>
  %zero = arith.constant dense<0.0> : tensor<4xf32>
  %0 = mw.all_reduce sum %a @mesh {"x"} : tensor<4x8xf32>
  %1 = arith.mulf %0, %half : tensor<4x8xf32>
  %2 = linalg.reduce { arith.addf } ins(%1 : tensor<4x8xf32>) outs(%zero : tensor<4xf32>) dimensions = [1]
  %3 = arith.negf %2 : tensor<4xf32>
  return %3 : tensor<4xf32>
}

// CHECK-LABEL: @to_a_sum
// CHECK: tensor.collapse_shape %arg0
// CHECK-NOT: mw.all_reduce
// CHECK: %[[SUM:.*]] = linalg.generic
// CHECK: %[[ALL:.*]] = mw.all_reduce sum %[[SUM]]
// CHECK-NEXT: return %[[ALL]]
func.func @to_a_sum(%a: tensor<2x2xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %0 = mw.all_reduce sum %a @mesh {"x"} : tensor<2x2xf32>
  %1 = tensor.collapse_shape %0 [[0, 1]] : tensor<2x2xf32> into tensor<4xf32>
  %2 = mw.all_reduce sum %b @mesh {"x"} : tensor<4xf32>
  %3 = arith.addf %1, %2 : tensor<4xf32>
  return %3 : tensor<4xf32>
}

// A start value would count once for each device, and a maximum is not linear.
// CHECK-LABEL: @not_linear
// CHECK: mw.all_reduce sum %arg0
// CHECK: mw.all_reduce sum %arg1
// CHECK: mw.all_reduce sum %arg2
func.func @not_linear(%a: tensor<4x8xf32>, %b: tensor<4x8xf32>, %c: tensor<4x8xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %one = arith.constant dense<1.0> : tensor<4xf32>
  %0 = mw.all_reduce sum %a @mesh {"x"} : tensor<4x8xf32>
  %1 = linalg.reduce { arith.addf } ins(%0 : tensor<4x8xf32>) outs(%one : tensor<4xf32>) dimensions = [1]
  %2 = mw.all_reduce sum %b @mesh {"x"} : tensor<4x8xf32>
  %3 = linalg.reduce { arith.addf } ins(%2 : tensor<4x8xf32>) outs(%1 : tensor<4xf32>) dimensions = [1]
  %4 = mw.all_reduce sum %c @mesh {"x"} : tensor<4x8xf32>
  %5 = linalg.reduce { arith.maximumf } ins(%4 : tensor<4x8xf32>) outs(%one : tensor<4xf32>) dimensions = [1]
  return %3, %5 : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @differs_between_devices
// CHECK: mw.all_reduce sum %arg0
func.func @differs_between_devices(%a: tensor<4xf32>) -> tensor<2xf32> {
  %index = mw.axis_index @mesh {"x"}
  %0 = mw.all_reduce sum %a @mesh {"x"} : tensor<4xf32>
  %1 = tensor.extract_slice %0[%index] [2] [1] : tensor<4xf32> to tensor<2xf32>
  return %1 : tensor<2xf32>
}
