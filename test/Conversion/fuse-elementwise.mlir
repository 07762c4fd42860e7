// RUN: mw-opt %s --mw-lower-to-linalg --mw-fuse-elementwise | FileCheck %s

!matrix = tensor<8x8xf32>
!half = tensor<8x8xbf16>

// CHECK-LABEL: @into_reduction
// CHECK: linalg.generic {{.*}}"reduction"]} ins(%arg0, %arg1 :
// CHECK: arith.subf
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: arith.addf
// CHECK-NOT: linalg.generic
func.func @into_reduction(%a: !matrix, %b: !matrix, %start: tensor<8xf32>) -> tensor<8xf32> {
  %0 = arith.subf %a, %b : !matrix
  %1 = arith.mulf %0, %0 : !matrix
  %2 = linalg.reduce { arith.addf } ins(%1 : !matrix) outs(%start : tensor<8xf32>) dimensions = [1]
  return %2 : tensor<8xf32>
}

// What one tensor gives is made again after the product, and not kept.
// CHECK-LABEL: @made_again
// CHECK: math.exp
// CHECK: linalg.matmul
// CHECK: linalg.generic
// CHECK: math.exp
// CHECK-NEXT: arith.mulf
func.func @made_again(%a: !matrix, %b: !matrix) -> !matrix {
  %0 = math.exp %a : !matrix
  %1 = arith.negf %0 : !matrix
  %2 = linalg.matmul ins(%1, %b : !matrix, !matrix) outs(%b : !matrix) -> !matrix
  %3 = arith.mulf %2, %0 : !matrix
  return %3 : !matrix
}

// CHECK-LABEL: @costly_broadcast
// CHECK: math.cos
// CHECK-NEXT: linalg.yield
func.func @costly_broadcast(%row: tensor<8xf32>, %a: !matrix) -> !matrix {
  %0 = math.cos %row : tensor<8xf32>
  %empty = tensor.empty() : !matrix
  %1 = linalg.broadcast ins(%0 : tensor<8xf32>) outs(%empty : !matrix) dimensions = [0]
  %2 = arith.mulf %1, %a : !matrix
  return %2 : !matrix
}

// cuBLAS does the rounding.
// CHECK-LABEL: @rounding_stays
// CHECK: arith.truncf
// CHECK-NEXT: linalg.yield
func.func @rounding_stays(%a: !half) -> !half {
  %zeros = arith.constant dense<0.0> : !half
  %0 = linalg.matmul ins(%a, %a : !half, !half) outs(%zeros : !half) -> !half
  %1 = arith.negf %0 : !half
  return %1 : !half
}

// Only the second pair of transpositions restores the order.
// CHECK-LABEL: @transpositions
// CHECK-COUNT-2: linalg.transpose
// CHECK-NOT: linalg.
// CHECK: tensor.collapse_shape %arg0
// CHECK-NOT: linalg.
func.func @transpositions(%a: tensor<2x3x4xf32>) -> (tensor<12x2xf32>, tensor<2x12xf32>, tensor<2x12xf32>) {
  %e0 = tensor.empty() : tensor<3x4x2xf32>
  %0 = linalg.transpose ins(%a : tensor<2x3x4xf32>) outs(%e0 : tensor<3x4x2xf32>) permutation = [1, 2, 0]
  %1 = tensor.collapse_shape %0 [[0, 1], [2]] : tensor<3x4x2xf32> into tensor<12x2xf32>
  %2 = tensor.expand_shape %1 [[0, 1], [2]] output_shape [4, 3, 2] : tensor<12x2xf32> into tensor<4x3x2xf32>
  %e1 = tensor.empty() : tensor<2x3x4xf32>
  %3 = linalg.transpose ins(%2 : tensor<4x3x2xf32>) outs(%e1 : tensor<2x3x4xf32>) permutation = [2, 1, 0]
  %4 = tensor.collapse_shape %3 [[0], [1, 2]] : tensor<2x3x4xf32> into tensor<2x12xf32>
  %e2 = tensor.empty() : tensor<2x12xf32>
  %5 = linalg.transpose ins(%1 : tensor<12x2xf32>) outs(%e2 : tensor<2x12xf32>) permutation = [1, 0]
  return %1, %4, %5 : tensor<12x2xf32>, tensor<2x12xf32>, tensor<2x12xf32>
}
