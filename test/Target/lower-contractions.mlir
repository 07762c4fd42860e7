// RUN: mw-opt %s --mw-lower-contractions --verify-roundtrip | FileCheck %s

// The extents, and then an offset and the strides for each operand.
// CHECK: dense<[2, 4, 3, 0, 3, 0, 1, 0, 0, 1, 4, 0, 4, 1, 0]>

// CHECK-LABEL: @matmul
// CHECK: llvm.call @mwcpuContractF32
func.func @matmul(%a: memref<2x3xf32>, %b: memref<3x4xf32>, %c: memref<2x4xf32>) {
  linalg.matmul ins(%a, %b : memref<2x3xf32>, memref<3x4xf32>) outs(%c : memref<2x4xf32>)
  return
}

// CHECK-LABEL: @converted
// CHECK: %[[WIDE:.*]] = memref.alloc(%{{.*}}) : memref<?xf64>
// CHECK: linalg.map { arith.extf } ins(%arg0 : memref<?xbf16>) outs(%[[WIDE]]
// CHECK: llvm.call @mwcpuContractF64
// CHECK-NEXT: memref.dealloc %[[WIDE]]
func.func @converted(%a: memref<?xbf16>, %b: memref<?x2xf64>, %c: memref<2xf64>) {
  linalg.vecmat ins(%a, %b : memref<?xbf16>, memref<?x2xf64>) outs(%c : memref<2xf64>)
  return
}

// CHECK-LABEL: @not_for_blas
// CHECK-NEXT: linalg.dot
// CHECK-NEXT: linalg.generic
func.func @not_for_blas(%i: memref<4xi32>, %j: memref<i32>, %a: memref<4xf32>, %c: memref<f32>) {
  linalg.dot ins(%i, %i : memref<4xi32>, memref<4xi32>) outs(%j : memref<i32>)
  linalg.generic {indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k floordiv 2)>, affine_map<(k) -> ()>],
                  iterator_types = ["reduction"]} ins(%a, %a : memref<4xf32>, memref<4xf32>) outs(%c : memref<f32>) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %0 = math.fma %x, %y, %sum : f32
    linalg.yield %0 : f32
  }
  return
}
