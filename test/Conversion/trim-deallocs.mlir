// RUN: mw-opt %s --mw-trim-deallocs | FileCheck %s

// CHECK-LABEL: @returned
// CHECK-SAME: %[[MAYBE:.*]]: i1
// CHECK: %[[TRUE:.*]] = arith.constant true
// CHECK: memref.alloc
// CHECK: %[[UNSURE:.*]] = memref.alloc
// CHECK: %[[DEAD:.*]] = memref.alloc
// CHECK: %[[OWNED:.*]]:3 = bufferization.dealloc (%[[UNSURE]], %[[DEAD]] : {{.*}}) if (%[[MAYBE]], %[[TRUE]])
// CHECK: return %[[TRUE]], %[[TRUE]], %[[OWNED]]#2
func.func @returned(%maybe: i1) -> (i1, i1, i1) {
  %true = arith.constant true
  %kept = memref.alloc() : memref<4xf32>
  %unsure = memref.alloc() : memref<4xf32>
  %dead = memref.alloc() : memref<4xf32>
  %view = memref.cast %kept : memref<4xf32> to memref<?xf32>
  %owned:3 = bufferization.dealloc (%kept, %unsure, %dead : memref<4xf32>, memref<4xf32>, memref<4xf32>)
      if (%true, %maybe, %true) retain (%kept, %view, %unsure : memref<4xf32>, memref<?xf32>, memref<4xf32>)
  return %owned#0, %owned#1, %owned#2 : i1, i1, i1
}

// What is chosen at run time may get its ownership from the allocation.
// CHECK-LABEL: @chosen
// CHECK: %[[KEPT:.*]] = memref.alloc
// CHECK: %[[OWNED:.*]]:2 = bufferization.dealloc (%[[KEPT]] :
// CHECK: return %[[OWNED]]#0, %[[OWNED]]#1
func.func @chosen(%which: i1, %other: memref<4xf32>) -> (i1, i1) {
  %true = arith.constant true
  %kept = memref.alloc() : memref<4xf32>
  %either = arith.select %which, %kept, %other : memref<4xf32>
  %owned:2 = bufferization.dealloc (%kept : memref<4xf32>) if (%true)
      retain (%kept, %either : memref<4xf32>, memref<4xf32>)
  return %owned#0, %owned#1 : i1, i1
}
