// RUN: mw-opt %s --mw-bufferize --verify-roundtrip | FileCheck %s

mw.mesh @mesh = <["x"=2, "y"=2]>

// Each buffer is freed right after its last use.
// CHECK-LABEL: @chain
// CHECK-NEXT: %[[A:.*]] = memref.alloc()
// CHECK-NEXT: mw.nccl.all_reduce sum %arg0 into %[[A]] @mesh {"x"} : memref<4xf32>, memref<4xf32>
// CHECK-NEXT: %[[B:.*]] = memref.alloc()
// CHECK-NEXT: mw.nccl.all_gather %[[A]] into %[[B]] @mesh {"y", "x"} : memref<4xf32>, memref<16xf32>
// CHECK-NEXT: memref.dealloc %[[A]]
// CHECK-NEXT: %[[C:.*]] = memref.alloc()
// CHECK-NEXT: mw.nccl.permute %[[B]] into %[[C]] @mesh {"x"} to {"x"} shift 1 wrap
// CHECK-NEXT: memref.dealloc %[[B]]
// CHECK-NEXT: return %[[C]]
func.func @chain(%t: tensor<4xf32>) -> tensor<16xf32> {
  %0 = mw.all_reduce sum %t @mesh {"x"} : tensor<4xf32>
  %1 = mw.all_gather %0 @mesh [{"y", "x"}] : tensor<4xf32> -> tensor<16xf32>
  %2 = mw.permute %1 @mesh {"x"} to {"x"} shift 1 wrap : tensor<16xf32>
  return %2 : tensor<16xf32>
}

// Rows are sent from where they are; columns have gaps, and are copied.
// CHECK-LABEL: @views
// CHECK: %[[ROWS:.*]] = memref.subview %arg0[2, 0]
// CHECK-NOT: memref.copy
// CHECK: mw.nccl.broadcast %[[ROWS]] into %{{.*}} @mesh {"x"} root 1
// CHECK: memref.copy %{{.*}}, %[[DENSE:[a-z_0-9]*]]
// CHECK: mw.nccl.broadcast %[[DENSE]]
func.func @views(%t: tensor<4x4xf32>) -> (tensor<2x4xf32>, tensor<4x2xf32>) {
  %rows = tensor.extract_slice %t[2, 0] [2, 4] [1, 1] : tensor<4x4xf32> to tensor<2x4xf32>
  %0 = mw.broadcast %rows @mesh {"x"} root 1 : tensor<2x4xf32>
  %columns = tensor.extract_slice %t[0, 2] [4, 2] [1, 1] : tensor<4x4xf32> to tensor<4x2xf32>
  %1 = mw.broadcast %columns @mesh {"x"} : tensor<4x2xf32>
  return %0, %1 : tensor<2x4xf32>, tensor<4x2xf32>
}
