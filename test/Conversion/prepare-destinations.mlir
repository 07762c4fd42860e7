// RUN: mw-opt %s --mw-bufferize | FileCheck %s --implicit-check-not=memref.global --implicit-check-not=memref.copy

// Each writer fills its own buffer, right before it needs it.
// CHECK-LABEL: @zeros
// CHECK: linalg.fill {{.*}} outs(%[[FIRST:.*]] : memref<64x64xf32>)
// CHECK-NEXT: linalg.matmul {{.*}} outs(%[[FIRST]]
// CHECK: linalg.fill {{.*}} outs(%[[SECOND:.*]] : memref<64x64xf32>)
// CHECK-NEXT: linalg.matmul {{.*}} outs(%[[SECOND]]
// CHECK: linalg.fill {{.*}} : memref<64xcomplex<f32>>
!matrix = tensor<64x64xf32>
func.func @zeros(%a: !matrix) -> (!matrix, tensor<64xcomplex<f32>>) {
  %zeros = arith.constant dense<0.0> : !matrix
  %units = arith.constant dense<(0.0, 1.0)> : tensor<64xcomplex<f32>>
  %0 = linalg.matmul ins(%a, %a : !matrix, !matrix) outs(%zeros : !matrix) -> !matrix
  %1 = linalg.matmul ins(%0, %a : !matrix, !matrix) outs(%zeros : !matrix) -> !matrix
  return %1, %units : !matrix, tensor<64xcomplex<f32>>
}

// A chain that is cut stays in one buffer.
// RUN: mw-opt %s --mw-prepare-destinations | FileCheck %s --check-prefix=CUT
// CUT-LABEL: @chain
// CUT: bufferization.to_tensor
// CHECK-LABEL: @chain
// CHECK: %[[SUM:.*]] = memref.alloc
// CHECK-NOT: memref.alloc
// CHECK: return %[[SUM]]
func.func @chain(%a: !matrix) -> !matrix {
  %0 = arith.constant dense<0.0> : !matrix
  %1 = linalg.matmul ins(%a, %a : !matrix, !matrix) outs(%0 : !matrix) -> !matrix
  %2 = linalg.matmul ins(%a, %a : !matrix, !matrix) outs(%1 : !matrix) -> !matrix
  %3 = linalg.matmul ins(%a, %a : !matrix, !matrix) outs(%2 : !matrix) -> !matrix
  %4 = linalg.matmul ins(%a, %a : !matrix, !matrix) outs(%3 : !matrix) -> !matrix
  %5 = linalg.matmul ins(%a, %a : !matrix, !matrix) outs(%4 : !matrix) -> !matrix
  %6 = linalg.matmul ins(%a, %a : !matrix, !matrix) outs(%5 : !matrix) -> !matrix
  %7 = linalg.matmul ins(%a, %a : !matrix, !matrix) outs(%6 : !matrix) -> !matrix
  %8 = linalg.matmul ins(%a, %a : !matrix, !matrix) outs(%7 : !matrix) -> !matrix
  %9 = linalg.matmul ins(%a, %a : !matrix, !matrix) outs(%8 : !matrix) -> !matrix
  %10 = linalg.matmul ins(%a, %a : !matrix, !matrix) outs(%9 : !matrix) -> !matrix
  %11 = linalg.matmul ins(%a, %a : !matrix, !matrix) outs(%10 : !matrix) -> !matrix
  %12 = linalg.matmul ins(%a, %a : !matrix, !matrix) outs(%11 : !matrix) -> !matrix
  %13 = linalg.matmul ins(%a, %a : !matrix, !matrix) outs(%12 : !matrix) -> !matrix
  %14 = linalg.matmul ins(%a, %a : !matrix, !matrix) outs(%13 : !matrix) -> !matrix
  %15 = linalg.matmul ins(%a, %a : !matrix, !matrix) outs(%14 : !matrix) -> !matrix
  %16 = linalg.matmul ins(%a, %a : !matrix, !matrix) outs(%15 : !matrix) -> !matrix
  %17 = linalg.matmul ins(%a, %a : !matrix, !matrix) outs(%16 : !matrix) -> !matrix
  return %17 : !matrix
}
