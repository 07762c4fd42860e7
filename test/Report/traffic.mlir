// RUN: mw-opt %s --split-input-file --mw-report=file=/dev/stdout -o /dev/null | FileCheck %s

// Each larger buffer has 64 bytes, in a group of 4.
// CHECK-LABEL: "function": "kinds"
// CHECK: "bytes_sent": 368,
// CHECK: "launches": 6,
// CHECK: "kind": "all_reduce"
// CHECK-NEXT: "axes": "{\"x\"}"
// CHECK: "bytes": 96,
// CHECK: "location": "{{.*}}traffic.mlir:[[@LINE+13]]:8"
// CHECK: "kind": "reduce_scatter"
// CHECK: "bytes": 48,
// CHECK: "kind": "all_gather"
// CHECK: "bytes": 48,
// CHECK: "kind": "all_to_all"
// CHECK: "bytes": 48,
// CHECK: "kind": "broadcast"
// CHECK: "bytes": 64,
// CHECK: "kind": "permute"
// CHECK: "bytes": 64,
mw.mesh @mesh = <["x"=4]>
func.func @kinds(%a: tensor<4x4xf32>) attributes {mw.partitioned = @mesh} {
  %0 = mw.all_reduce sum %a @mesh {"x"} : tensor<4x4xf32>
  %1 = mw.reduce_scatter sum %a @mesh [{"x"}, {}] : tensor<4x4xf32> -> tensor<1x4xf32>
  %2 = mw.all_gather %1 @mesh [{"x"}, {}] : tensor<1x4xf32> -> tensor<4x4xf32>
  %3 = mw.all_to_all %a @mesh concat [{"x"}, {}] split [{}, {"x"}] : tensor<4x4xf32> -> tensor<16x1xf32>
  %4 = mw.broadcast %a @mesh {"x"} : tensor<4x4xf32>
  %5 = mw.permute %a @mesh {"x"} to {"x"} shift 1 : tensor<4x4xf32>
  return
}

// -----

// CHECK-LABEL: "function": "nothing_sent"
// CHECK: "bytes_sent": 0,
// CHECK: "launches": 0,
// CHECK: "collectives": []
mw.mesh @mesh = <["x"=4, "one"=1]>
func.func @nothing_sent(%a: tensor<4xf32>, %none: tensor<0xf32>) attributes {mw.partitioned = @mesh} {
  %0 = mw.permute %a @mesh {"x"} to {"x"} shift 4 : tensor<4xf32>
  %1 = mw.permute %a @mesh {"x"} to {"x"} shift -8 wrap : tensor<4xf32>
  %2 = mw.permute %a @mesh {"x", "one"} to {"one", "x"} : tensor<4xf32>
  %3 = mw.all_reduce sum %a @mesh {"one"} : tensor<4xf32>
  %4 = mw.all_reduce sum %none @mesh {"x"} : tensor<0xf32>
  %5 = mw.local_slice %a @mesh [{"x"}] : tensor<4xf32> -> tensor<1xf32>
  %6 = mw.identity_fwd_allreduce_bwd before %a @mesh {"x"} : tensor<4xf32>
  return
}

// -----

// Along "x" each device has one neighbour: 16 bytes or 8. Along "y" the middle
// device has two: 16 + 8.
// CHECK-LABEL: "function": "busiest_device"
// CHECK: "bytes_sent": 40,
// CHECK: "launches": 4,
mw.mesh @mesh = <["x"=2, "y"=3]>
func.func @busiest_device(%a: tensor<4xf32>, %b: tensor<2xf32>) attributes {mw.partitioned = @mesh} {
  %0 = mw.permute %a @mesh {"x"} to {"x"} shift 1 : tensor<4xf32>
  %1 = mw.permute %b @mesh {"x"} to {"x"} shift -1 : tensor<2xf32>
  %2 = mw.permute %a @mesh {"y"} to {"y"} shift 1 : tensor<4xf32>
  %3 = mw.permute %b @mesh {"y"} to {"y"} shift -1 : tensor<2xf32>
  return
}

// -----

// 3 x 5 runs of 16 bytes, and one for the loop whose bound is an argument.
// CHECK-LABEL: "function": "loops"
// CHECK: "bytes_sent": 256,
// CHECK: "launches": 16,
// CHECK: "assumptions": [
// CHECK-NEXT: {
// CHECK-NEXT: "location": "{{.*}}traffic.mlir:[[@LINE+17]]:3"
// CHECK-NEXT: "text": "the trip count is unknown, so the body counts once"
// CHECK-NEXT: }
// CHECK-NEXT: ]
// CHECK: "count": 15,
// CHECK: "count": 1,
mw.mesh @mesh = <["x"=2]>
func.func @loops(%a: tensor<4xf32>, %n: index) attributes {mw.partitioned = @mesh} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c5 = arith.constant 5 : index
  scf.for %i = %c0 to %c5 step %c2 {
    scf.for %j = %c0 to %c5 step %c1 {
      %0 = mw.all_reduce sum %a @mesh {"x"} : tensor<4xf32>
    }
  }
  scf.for %i = %c0 to %n step %c1 {
    %0 = mw.all_reduce sum %a @mesh {"x"} : tensor<4xf32>
  }
  return
}

// -----

// The first branch counts 16 bytes, not 8. The second counts the 8 that run.
// CHECK-LABEL: "function": "branches"
// CHECK: "bytes_sent": 24,
// CHECK: "text": "only the slowest branch counts"
// CHECK-NEXT: }
// CHECK-NEXT: ]
mw.mesh @mesh = <["x"=2]>
func.func @branches(%a: tensor<4xf32>, %b: tensor<2xf32>, %c: i1) attributes {mw.partitioned = @mesh} {
  scf.if %c {
    %0 = mw.all_reduce sum %b @mesh {"x"} : tensor<2xf32>
  } else {
    %0 = mw.all_reduce sum %a @mesh {"x"} : tensor<4xf32>
  }
  %true = arith.constant true
  scf.if %true {
    %0 = mw.all_reduce sum %b @mesh {"x"} : tensor<2xf32>
  } else {
    %0 = mw.all_reduce sum %a @mesh {"x"} : tensor<4xf32>
  }
  return
}

// -----

// CHECK-LABEL: "function": "unknowns"
// CHECK: "bytes_sent": 16,
// CHECK: "text": "a dynamic extent counts as one, here and from here on"
// CHECK-NOT: dynamic extent
// CHECK: "text": "the callee is not counted"
mw.mesh @mesh = <["x"=2]>
func.func private @external()
func.func @unknowns(%a: tensor<?x2xf32>) attributes {mw.partitioned = @mesh} {
  %0 = mw.all_reduce sum %a @mesh {"x"} : tensor<?x2xf32>
  %1 = mw.all_reduce sum %0 @mesh {"x"} : tensor<?x2xf32>
  call @external() : () -> ()
  return
}
