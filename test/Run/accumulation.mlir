// Half precision accumulates in f32, in the sharded run and in the reference.
// In bf16, a running sum of ones would stop at 256.

// RUN: mw-run %s --check --print | FileCheck %s

// CHECK: result0: tensor<bf16> = 4096
// CHECK: result1: tensor<f16> = 4096
// CHECK: check result0: ok, largest difference 0
// CHECK: check result1: ok, largest difference 0

mw.mesh @mesh = <["x"=2]>

func.func @main() -> (tensor<bf16>, tensor<f16>) {
  %brains = arith.constant dense<1.0> : tensor<4096xbf16>
  %a = mw.sharding_constraint %brains <@mesh, [{"x"}]> : tensor<4096xbf16>
  %brain_zero = arith.constant dense<0.0> : tensor<bf16>
  // As JAX writes a reduction.
  %sum = linalg.reduce ins(%a : tensor<4096xbf16>) outs(%brain_zero : tensor<bf16>) dimensions = [0]
    (%in: bf16, %out: bf16) {
      %wrapped = tensor.from_elements %out : tensor<bf16>
      %old = tensor.extract %wrapped[] : tensor<bf16>
      %new = arith.addf %old, %in : bf16
      linalg.yield %new : bf16
    }

  %halves = arith.constant dense<1.0> : tensor<4096xf16>
  %b = mw.sharding_constraint %halves <@mesh, [{"x"}]> : tensor<4096xf16>
  %half_zero = arith.constant dense<0.0> : tensor<f16>
  %dot = linalg.dot ins(%b, %b : tensor<4096xf16>, tensor<4096xf16>) outs(%half_zero : tensor<f16>) -> tensor<f16>
  return %sum, %dot : tensor<bf16>, tensor<f16>
}
