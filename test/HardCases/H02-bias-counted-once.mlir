// RUN: mw-run %s --check --print | FileCheck %s
// RUN: mw-opt %s --mw-pipeline | FileCheck %s --check-prefix=IR

// CHECK: result0: tensor<1x1xf32> = {{\[+}}110]
// CHECK: result1: tensor<1x1xf32> = {{\[+}}115]
// IR: linalg.matmul ins({{.*}} : tensor<1x2xf32>, tensor<2x1xf32>)
// IR: mw.all_reduce sum

mw.mesh @mesh = <["x"=2]>

func.func @main() -> (tensor<1x1xf32>, tensor<1x1xf32>) {
  %a = arith.constant {mw.sharding = #mw.sharding<@mesh, [{}, {"x"}]>} dense<[[1.0, 2.0, 3.0, 4.0]]> : tensor<1x4xf32>
  %b = arith.constant {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>} dense<1.0> : tensor<4x1xf32>
  %bias = arith.constant dense<100.0> : tensor<1x1xf32>
  %five = arith.constant dense<5.0> : tensor<1x1xf32>
  %0 = linalg.matmul ins(%a, %b : tensor<1x4xf32>, tensor<4x1xf32>) outs(%bias : tensor<1x1xf32>) -> tensor<1x1xf32>
  %1 = arith.addf %0, %five : tensor<1x1xf32>
  return %0, %1 : tensor<1x1xf32>, tensor<1x1xf32>
}
