// RUN: mw-opt %s --mw-lower-to-gemm | FileCheck %s

// Half precision and a transposed factor need no copy.
// CHECK-LABEL: func.func @in_place
// CHECK-NOT: {{memref.alloc|linalg}}
// CHECK: llvm.call @mwgpuGemm
// CHECK-NEXT: return
func.func @in_place(%a: memref<2x5x3xbf16>, %b: memref<2x5x4xbf16>, %c: memref<2x3x4xf32>) {
  linalg.batch_matmul
      indexing_maps = [affine_map<(b, m, n, k) -> (b, k, m)>, affine_map<(b, m, n, k) -> (b, k, n)>, affine_map<(b, m, n, k) -> (b, m, n)>]
      ins(%a, %b : memref<2x5x3xbf16>, memref<2x5x4xbf16>) outs(%c : memref<2x3x4xf32>)
  return
}

// Only the image is unfolded.
// CHECK-LABEL: func.func @convolution
// CHECK: %[[UNFOLDED:.*]] = memref.alloc() : memref<2x6x3x4xf32>
// CHECK-NEXT: linalg.generic {{.*}} outs(%[[UNFOLDED]]
// CHECK-NOT: memref.alloc
// CHECK: llvm.call @mwgpuGemm
// CHECK-NEXT: memref.dealloc %[[UNFOLDED]]
func.func @convolution(%image: memref<2x8x4xf32>, %filter: memref<3x4x5xf32>, %out: memref<2x6x5xf32>) {
  linalg.conv_1d_nwc_wcf ins(%image, %filter : memref<2x8x4xf32>, memref<3x4x5xf32>) outs(%out : memref<2x6x5xf32>)
  return
}

// CHECK-LABEL: func.func @integers
// CHECK-NEXT: linalg.matmul
func.func @integers(%a: memref<2x2xi32>, %c: memref<2x2xi32>) {
  linalg.matmul ins(%a, %a : memref<2x2xi32>, memref<2x2xi32>) outs(%c : memref<2x2xi32>)
  return
}

// cuBLAS starts from zero and rounds by itself, and takes dynamic rows in place.
// CHECK-LABEL: func.func @rounded
// CHECK-NOT: {{linalg|xf32}}
// CHECK: llvm.call @mwgpuGemm
// CHECK-NOT: {{linalg|xf32}}
// CHECK: return
func.func @rounded(%a: memref<?x3xbf16>, %b: memref<3x4xbf16>, %rows: index) -> memref<?x4xbf16> {
  %zero = arith.constant 0.0 : f32
  %wide = memref.alloc(%rows) : memref<?x4xf32>
  linalg.fill ins(%zero : f32) outs(%wide : memref<?x4xf32>)
  linalg.matmul ins(%a, %b : memref<?x3xbf16>, memref<3x4xbf16>) outs(%wide : memref<?x4xf32>)
  %c = memref.alloc(%rows) : memref<?x4xbf16>
  linalg.copy ins(%wide : memref<?x4xf32>) outs(%c : memref<?x4xbf16>)
  memref.dealloc %wide : memref<?x4xf32>
  return %c : memref<?x4xbf16>
}

// Not so where it would overwrite a factor.
// CHECK-LABEL: func.func @onto_a_factor
// CHECK: llvm.call @mwgpuGemm
// CHECK: linalg.copy
func.func @onto_a_factor(%a: memref<4x4xbf16>) {
  %wide = memref.alloc() : memref<4x4xf32>
  linalg.copy ins(%a : memref<4x4xbf16>) outs(%wide : memref<4x4xf32>)
  linalg.matmul ins(%a, %a : memref<4x4xbf16>, memref<4x4xbf16>) outs(%wide : memref<4x4xf32>)
  linalg.copy ins(%wide : memref<4x4xf32>) outs(%a : memref<4x4xbf16>)
  memref.dealloc %wide : memref<4x4xf32>
  return
}
