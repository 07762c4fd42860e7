// RUN: mw-opt %s --mw-bufferize | FileCheck %s

!vector = tensor<8xf32>

// CHECK-LABEL: @momentum
// CHECK-NOT: memref.alloc
// CHECK: return %arg0, %arg2
func.func @momentum(%w: !vector {bufferization.writable = false}, %g: !vector {bufferization.writable = false},
                    %v: !vector {bufferization.writable = false}) -> (!vector, !vector)
    attributes {mw_overwrites = array<i64: 0, 2>} {
  %velocity = arith.addf %v, %g : !vector
  %weights = arith.subf %w, %velocity : !vector
  return %weights, %velocity : !vector, !vector
}

// The old state is read after the new one is made.
// CHECK-LABEL: @late_read
// CHECK: %[[NEXT:.*]] = memref.alloc
// CHECK: ins(%arg0, %arg2 : {{.*}} outs(%arg0
// CHECK: memref.copy %[[NEXT]], %arg2
// CHECK-NEXT: memref.dealloc %[[NEXT]]
// CHECK-NEXT: return %arg0, %arg2
func.func @late_read(%w: !vector {bufferization.writable = false}, %g: !vector {bufferization.writable = false},
                     %v: !vector {bufferization.writable = false}) -> (!vector, !vector)
    attributes {mw_overwrites = array<i64: 0, 2>} {
  %velocity = arith.addf %v, %g : !vector
  %weights = arith.subf %w, %v : !vector
  return %weights, %velocity : !vector, !vector
}
