// RUN: split-file %s %t
// RUN: mw-opt %t/steps.mlir --split-input-file --mw-report="machine=%t/machine.json file=/dev/stdout" -o /dev/null | FileCheck %s

// A product of two matrices takes 2 s, and so does their sum over two devices.
// A kernel on a vector takes 1 s for each that it reads or writes.

//--- machine.json
{"version": 2, "flops": 128, "product_flops": {"f32": 64}, "memory_bytes": 1e30, "memory_bytes_per_s": 4e12,
 "dispatch_s": 3, "overlap_cost": 0.25,
 "links": [{"bytes_per_s": 32, "latency_s": 0, "hop_latency_s": 0}]}

//--- steps.mlir
// The first product goes at three quarters of its speed beside the sum.
// CHECK-LABEL: "function": "hidden"
// CHECK: "estimated_step_s": 6,
// CHECK: "simulated_step_s": 4.5,
// CHECK-NEXT: "exposed_communication_s": 0.5,
// CHECK-NEXT: "mfu": 0.4444
mw.mesh @mesh = <["x"=2]>
!m = tensor<4x4xf32>
func.func @hidden(%a: !m) -> (!m, !m) attributes {mw.partitioned = @mesh} {
  %sent = mw.start %a : (!m) -> !m {
  ^bb0(%in: !m):
    %out = mw.all_reduce sum %in @mesh {"x"} : !m
    mw.in_flight %out : !m
  }
  %0 = linalg.matmul ins(%a, %a : !m, !m) outs(%a : !m) -> !m
  %1 = linalg.matmul ins(%0, %a : !m, !m) outs(%a : !m) -> !m
  %sum = mw.wait %sent releases %a : !m -> !m
  return %1, %sum : !m, !m
}

// -----

// Each of three trips waits for its sum.
// CHECK-LABEL: "function": "loop"
// CHECK: "simulated_step_s": 12,
// CHECK-NEXT: "exposed_communication_s": 6,
mw.mesh @mesh = <["x"=2]>
!m = tensor<4x4xf32>
func.func @loop(%a: !m) -> !m attributes {mw.partitioned = @mesh} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %0 = scf.for %i = %c0 to %c3 step %c1 iter_args(%x = %a) -> !m {
    %1 = linalg.matmul ins(%x, %a : !m, !m) outs(%a : !m) -> !m
    %2 = mw.all_reduce sum %1 @mesh {"x"} : !m
    scf.yield %2 : !m
  }
  return %0 : !m
}

// -----

// One kernel reads two vectors and writes one.
// CHECK-LABEL: "function": "fused"
// CHECK: "simulated_step_s": 3,
mw.mesh @mesh = <["x"=2]>
!v = tensor<1000000000000xf32>
func.func @fused(%a: !v, %b: !v) -> !v attributes {mw.partitioned = @mesh} {
  %0 = math.exp %a : !v
  %1 = arith.mulf %0, %b : !v
  %2 = arith.addf %1, %a : !v
  return %2 : !v
}

// -----

// The kernels take 2 s each, but the host issues one only every 3 s.
// CHECK-LABEL: "function": "eager"
// CHECK: "estimated_step_s": 6,
// CHECK: "simulated_step_s": 11,
// CHECK-NEXT: "exposed_communication_s": 0,
mw.mesh @mesh = <["x"=2]>
!v = tensor<1000000000000xf32>
func.func @eager(%a: !v) -> !v attributes {mw.partitioned = @mesh, mw.step = {eager = true}} {
  %0 = math.exp %a : !v
  %1 = math.exp %0 : !v
  %2 = math.exp %1 : !v
  return %2 : !v
}

// -----

// A reduction ends its kernel: the second reads the input again, and makes the exponentials anew.
// CHECK-LABEL: "function": "softmax"
// CHECK: "simulated_step_s": 3{{(.00000[0-9]*)?}},
mw.mesh @mesh = <["x"=2]>
!v = tensor<1000000000000xf32>
func.func @softmax(%a: !v) -> !v attributes {mw.partitioned = @mesh} {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %empty = tensor.empty() : !v
  %0 = math.exp %a : !v
  %sum = linalg.reduce { arith.addf } ins(%0 : !v) outs(%zero : tensor<f32>) dimensions = [0]
  %sums = linalg.broadcast ins(%sum : tensor<f32>) outs(%empty : !v) dimensions = [0]
  %1 = arith.divf %0, %sums : !v
  return %1 : !v
}

// -----

// The second sum has a stream of its own, but shares the link with the first, which
// has 17 s to go when it starts. So it takes twice its 2 s, and delays the first by as much.
// CHECK-LABEL: "function": "shared_link"
// CHECK: "simulated_step_s": 25,
mw.mesh @mesh = <["x"=2, "y"=2]>
!m = tensor<4x4xf32>
!l = tensor<40x4xf32>
func.func @shared_link(%a: !l, %b: !m) -> (!l, !m) attributes {mw.partitioned = @mesh, mw.step = {eager = true}} {
  %sent = mw.start %a : (!l) -> !l {
  ^bb0(%in: !l):
    %out = mw.all_reduce sum %in @mesh {"x"} : !l
    mw.in_flight %out : !l
  }
  %0 = mw.all_reduce sum %b @mesh {"y"} : !m
  %sum = mw.wait %sent releases %a : !l -> !l
  return %sum, %0 : !l, !m
}
