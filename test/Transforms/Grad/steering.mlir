// RUN: split-file %s %t

// The gradient of w * stop(w) + straight_through(w) is w + 1.
// RUN: %tensor-files %t/in arg0:F32:3:0.5,1.5,2.5
// RUN: mw-run %t/cut.mlir --grad --check --inputs %t/in --print | FileCheck %s --check-prefix=CUT
// RUN: mw-run %t/cut.mlir --check --inputs %t/in --print | FileCheck %s --check-prefix=LOSS
// RUN: mw-opt %t/cut.mlir --mw-pipeline | FileCheck %s --check-prefix=GONE --implicit-check-not=gradient
// LOSS: result0: tensor<f32> = 11.75
// CUT: result1: tensor<3xf32> = [1.5, 2.5, 3.5]
// GONE: math.floor {{.*}} : tensor<2xf32>

// Recomputation survives CSE.
// RUN: mw-opt %t/recompute.mlir --mw-pipeline=grad --canonicalize --cse | FileCheck %s --check-prefix=AGAIN
// AGAIN-COUNT-12: math.tanh
// AGAIN: mw.barrier
// AGAIN-COUNT-4: math.tanh
// AGAIN: mw.barrier
// AGAIN-COUNT-4: math.tanh
// AGAIN: mw.barrier
// AGAIN-COUNT-4: math.tanh
// AGAIN-NOT: math.tanh

// Each tensor has 100,000 bytes on a device. A run keeps all twelve steps, or
// else two boundaries and the four steps of one block.
// RUN: mw-opt %t/recompute.mlir --mw-strip-gradient-ops | mw-run - --grad --traffic /dev/stdout | FileCheck %s --check-prefix=KEPT
// RUN: mw-run %t/recompute.mlir --grad --traffic /dev/stdout | FileCheck %s --check-prefix=FREED
// KEPT: "peak_bytes": {{1[3-6][0-9]{5}$}}
// FREED: "peak_bytes": {{[6-9][0-9]{5}$}}

//--- cut.mlir
mw.mesh @mesh = <["x"=2]>
!t = tensor<3xf32>

func.func @main(%w: !t {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}]>}) -> tensor<f32> {
  %stopped = mw.stop_gradient %w : !t
  %rounded = mw.custom_gradient %w : (!t) -> !t forward {
  ^bb0(%in: !t):
    %out = math.floor %in : !t
    mw.yield %out : !t
  } backward {
  ^bb0(%out: !t, %dOut: !t):
    mw.yield %dOut : !t
  }
  %terms = math.fma %w, %stopped, %rounded : !t
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%terms : !t) outs(%zero : tensor<f32>) dimensions = [0]
  return %loss : tensor<f32>
}

//--- recompute.mlir
mw.mesh @mesh = <["x"=2]>
!t = tensor<12500x4xf32>

// Without the product, all the steps would be one kernel, which keeps nothing.
func.func private @step(%x: !t) -> !t {
  %mix = arith.constant dense<0.25> : tensor<4x4xf32>
  %zero = arith.constant dense<0.0> : !t
  %0 = linalg.matmul ins(%x, %mix : !t, tensor<4x4xf32>) outs(%zero : !t) -> !t
  %1 = math.tanh %0 : !t
  return %1 : !t
}

func.func private @block(%x: !t) -> !t {
  %y = mw.recompute -> !t {
    %0 = func.call @step(%x) : (!t) -> !t
    %1 = func.call @step(%0) : (!t) -> !t
    %2 = func.call @step(%1) : (!t) -> !t
    %3 = func.call @step(%2) : (!t) -> !t
    mw.yield %3 : !t
  }
  return %y : !t
}

func.func @main(%w: !t {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>}) -> tensor<f32> {
  %0 = call @block(%w) : (!t) -> !t
  %1 = call @block(%0) : (!t) -> !t
  %2 = call @block(%1) : (!t) -> !t
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%2 : !t) outs(%zero : tensor<f32>) dimensions = [0, 1]
  return %loss : tensor<f32>
}
