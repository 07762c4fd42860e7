// In f32, a running sum that starts at 2^24 would ignore every one.

// RUN: mw-run %s --check --print | FileCheck %s

// CHECK: result0: tensor<f32> = 16781312

mw.mesh @mesh = <["x"=2]>

func.func @main() -> tensor<f32> {
  %ones = arith.constant dense<1.0> : tensor<4096xf32>
  %start = arith.constant dense<16777216.0> : tensor<f32>
  %sum = linalg.reduce { arith.addf } ins(%ones : tensor<4096xf32>) outs(%start : tensor<f32>) dimensions = [0]
  return %sum : tensor<f32>
}
