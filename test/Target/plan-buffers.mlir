// RUN: mw-opt %s --mw-plan-buffers --canonicalize | FileCheck %s

func.func private @use(memref<64xf32>, memref<64xf32>)

// The third buffer takes the first one's place.
// CHECK-LABEL: @chain
// CHECK: %[[ALL:.*]] = memref.alloc() : memref<512xi8>
// CHECK: memref.view %[[ALL]][%[[FIRST:.*]]][]
// CHECK: memref.view
// CHECK: memref.view %[[ALL]][%[[FIRST]]][]
// CHECK: memref.dealloc %[[ALL]]
// CHECK-NEXT: return
func.func @chain() {
  %a = memref.alloc() : memref<64xf32>
  %b = memref.alloc() : memref<64xf32>
  call @use(%a, %b) : (memref<64xf32>, memref<64xf32>) -> ()
  memref.dealloc %a : memref<64xf32>
  %c = memref.alloc() : memref<64xf32>
  call @use(%b, %c) : (memref<64xf32>, memref<64xf32>) -> ()
  memref.dealloc %b : memref<64xf32>
  memref.dealloc %c : memref<64xf32>
  return
}

// A plan would hold its memory while the callee needs as much.
// CHECK-LABEL: @caller
// CHECK-NOT: memref.view
func.func @caller() {
  %a = memref.alloc() : memref<64xf32>
  %b = memref.alloc() : memref<64xf32>
  call @use(%a, %b) : (memref<64xf32>, memref<64xf32>) -> ()
  memref.dealloc %a : memref<64xf32>
  memref.dealloc %b : memref<64xf32>
  call @chain() : () -> ()
  return
}
