// RUN: mw-run %s --print | FileCheck %s
// CHECK: result0: tensor<3x3xf32> = {{\[+5, 3, 2\]*, \[*4, 4, 4\]*, \[*nan, nan, 1\]+}}
// CHECK: result1: tensor<3x3xi32> = {{\[+1, 3, 2\]*, \[*0, 2, 3\]*, \[*1, 3, 0\]+}}

mw.mesh @mesh = <["x"=2]>

func.func @main() -> (tensor<3x3xf32>, tensor<3x3xi32>) {
  %given = arith.constant dense<[[1.0, 5.0, 2.0, 3.0], [4.0, 0xFF800000, 4.0, 4.0], [1.0, 0x7FC00000, 0.0, 0x7FC00000]]> : tensor<3x4xf32>
  %scores = mw.reshard %given <@mesh, [{}, {"x"}]> : tensor<3x4xf32>
  %weights, %ids = mw.moe.top_k %scores : tensor<3x4xf32> -> tensor<3x3xf32>, tensor<3x3xi32>
  return %weights, %ids : tensor<3x3xf32>, tensor<3x3xi32>
}
