// RUN: mw-opt %s --split-input-file --mw-report=file=/dev/stdout -o /dev/null | FileCheck %s

// Every tensor in this file has 100 bytes.

// One kernel reads the argument and writes the result.
// CHECK-LABEL: "function": "fused"
// CHECK: "peak_bytes": 200,
mw.mesh @mesh = <["x"=2]>
func.func @fused(%a: tensor<25xf32>) -> tensor<25xf32> attributes {mw.partitioned = @mesh} {
  %0 = math.exp %a : tensor<25xf32>
  %1 = math.exp %0 : tensor<25xf32>
  %2 = math.exp %1 : tensor<25xf32>
  return %2 : tensor<25xf32>
}

// -----

// Fusion stops at a reshape, and at a concatenation.
// CHECK-LABEL: "function": "unfused"
// CHECK: "peak_bytes": 500,
mw.mesh @mesh = <["x"=2]>
func.func @unfused(%a: tensor<5x5xf32>) -> tensor<50xf32> attributes {mw.partitioned = @mesh} {
  %0 = math.exp %a : tensor<5x5xf32>
  %flat = tensor.collapse_shape %0 [[0, 1]] : tensor<5x5xf32> into tensor<25xf32>
  %1 = math.exp %flat : tensor<25xf32>
  %2 = tensor.concat dim(0) %flat, %1 : (tensor<25xf32>, tensor<25xf32>) -> tensor<50xf32>
  return %2 : tensor<50xf32>
}

// -----

// An eager engine holds the argument, and two temporaries at a time.
// CHECK-LABEL: "function": "chain"
// CHECK: "peak_bytes": 300,
// CHECK: "argument_bytes": 100,
// CHECK: "peak_location": "{{.*}}memory.mlir:[[@LINE+5]]:8"
mw.mesh @mesh = <["x"=2]>
func.func @chain(%a: tensor<25xf32>) -> tensor<25xf32> attributes {mw.partitioned = @mesh, mw.step = {eager = true}} {
  %e = tensor.empty() : tensor<25xf32>
  %0 = linalg.exp ins(%a : tensor<25xf32>) outs(%e : tensor<25xf32>) -> tensor<25xf32>
  %1 = linalg.exp ins(%0 : tensor<25xf32>) outs(%e : tensor<25xf32>) -> tensor<25xf32>
  %2 = linalg.exp ins(%1 : tensor<25xf32>) outs(%e : tensor<25xf32>) -> tensor<25xf32>
  return %2 : tensor<25xf32>
}

// -----

// One buffer serves the fill, the product and the views.
// CHECK-LABEL: "function": "in_place"
// CHECK: "peak_bytes": 200,
mw.mesh @mesh = <["x"=2]>
func.func @in_place(%a: tensor<5x5xf32>, %zero: f32) -> tensor<25xf32> attributes {mw.partitioned = @mesh} {
  %e = tensor.empty() : tensor<5x5xf32>
  %0 = linalg.fill ins(%zero : f32) outs(%e : tensor<5x5xf32>) -> tensor<5x5xf32>
  %1 = linalg.matmul ins(%a, %a : tensor<5x5xf32>, tensor<5x5xf32>) outs(%0 : tensor<5x5xf32>) -> tensor<5x5xf32>
  %2 = tensor.collapse_shape %1 [[0, 1]] : tensor<5x5xf32> into tensor<25xf32>
  %3 = mw.stop_gradient %2 : tensor<25xf32>
  %4 = mw.barrier %3 : tensor<25xf32>
  return %4 : tensor<25xf32>
}

// -----

// Neither the caller's tensor nor one that a view keeps alive is overwritten.
// CHECK-LABEL: "function": "init_still_needed"
// CHECK: "peak_bytes": 300,
mw.mesh @mesh = <["x"=2]>
func.func @init_still_needed(%a: tensor<25xf32>) -> (tensor<1xf32>, tensor<25xf32>) attributes {mw.partitioned = @mesh} {
  %0 = linalg.exp ins(%a : tensor<25xf32>) outs(%a : tensor<25xf32>) -> tensor<25xf32>
  %view = tensor.extract_slice %0[0] [1] [1] : tensor<25xf32> to tensor<1xf32>
  %1 = linalg.exp ins(%a : tensor<25xf32>) outs(%0 : tensor<25xf32>) -> tensor<25xf32>
  return %view, %1 : tensor<1xf32>, tensor<25xf32>
}

// -----

// The argument, the captured tensor, the carried one and one temporary.
// CHECK-LABEL: "function": "loop"
// CHECK: "peak_bytes": 400,
mw.mesh @mesh = <["x"=2]>
func.func @loop(%a: tensor<25xf32>, %n: index) -> tensor<25xf32> attributes {mw.partitioned = @mesh, mw.step = {eager = true}} {
  %captured = math.exp %a : tensor<25xf32>
  %init = math.log %a : tensor<25xf32>
  %0 = scf.for %i = %n to %n step %n iter_args(%carried = %init) -> tensor<25xf32> {
    %1 = arith.addf %carried, %captured : tensor<25xf32>
    %2 = linalg.exp ins(%1 : tensor<25xf32>) outs(%carried : tensor<25xf32>) -> tensor<25xf32>
    scf.yield %2 : tensor<25xf32>
  }
  return %0 : tensor<25xf32>
}
