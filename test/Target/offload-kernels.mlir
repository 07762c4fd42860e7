// RUN: mw-opt %s --mw-outline-kernels=gpu --mw-parallelize-kernels --mw-offload-kernels --mw-stage-host-accesses | FileCheck %s

// CHECK-LABEL: func.func @main
func.func @main(%a: memref<4x6xf32>, %sums: memref<4xf32>, %table: memref<9x6xf32>, %ids: memref<4xindex>) -> f32 {
  // A thread for each sum.
  // CHECK: %[[THREADS:.*]] = arith.constant 4 : i64
  // CHECK-NEXT: llvm.call @mwgpuLaunch(%{{.*}}, %{{.*}}, %[[THREADS]], %{{.*}})
  linalg.reduce { arith.addf } ins(%a : memref<4x6xf32>) outs(%sums : memref<4xf32>) dimensions = [1]

  // Rows may meet in the table, but columns cannot.
  // CHECK: %[[THREADS:.*]] = arith.constant 6 : i64
  // CHECK-NEXT: llvm.call @mwgpuLaunch(%{{.*}}, %{{.*}}, %[[THREADS]], %{{.*}})
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c6 = arith.constant 6 : index
  scf.for %row = %c0 to %c4 step %c1 {
    scf.for %column = %c0 to %c6 step %c1 {
      %id = memref.load %ids[%row] : memref<4xindex>
      %old = memref.load %table[%id, %column] : memref<9x6xf32>
      %term = memref.load %a[%row, %column] : memref<4x6xf32>
      %new = arith.addf %old, %term : f32
      memref.store %new, %table[%id, %column] : memref<9x6xf32>
    }
  }

  // Each iteration reads what the one before has written.
  // CHECK: %[[THREADS:.*]] = arith.constant 1 : i64
  // CHECK-NEXT: llvm.call @mwgpuLaunch(%{{.*}}, %{{.*}}, %[[THREADS]], %{{.*}})
  scf.for %i = %c0 to %c4 step %c1 {
    %first = memref.load %sums[%c0] : memref<4xf32>
    %twice = arith.addf %first, %first : f32
    memref.store %twice, %sums[%i] : memref<4xf32>
  }

  // CHECK: llvm.call @mwgpuRead
  // CHECK-NOT: memref.load
  %0 = memref.load %sums[%c1] : memref<4xf32>
  return %0 : f32
}

// CHECK-LABEL: module @mw_device
// CHECK: func.func @kernel0(%{{.*}}: !llvm.ptr {llvm.align = 8 : i64, llvm.byval = !llvm.array<2 x i64>})
// CHECK: llvm.call @mwgpuThreadIndex
// CHECK: scf.for %[[THREAD:.*]] =
// CHECK: scf.for %[[COLUMN:.*]] =
// CHECK-NEXT: memref.load %{{.*}}[%{{.*}}, %[[COLUMN]]]
