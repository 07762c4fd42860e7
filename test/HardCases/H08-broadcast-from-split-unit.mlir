// RUN: mw-run %s --check --print | tr -d '[]' | FileCheck %s

// Three devices hold none of the row that all four add.
// CHECK: result0: tensor<4x2xf32> = 1, 3, 3, 5, 5, 7, 7, 9

mw.mesh @mesh = <["x"=4]>
#rows = #mw.sharding<@mesh, [{"x"}, {}]>

func.func @main() -> (tensor<4x2xf32> {mw.sharding = #rows}) {
  %row = arith.constant {mw.sharding = #rows} dense<[[1.0, 2.0]]> : tensor<1x2xf32>
  %t = arith.constant {mw.sharding = #rows} dense<[[0.0, 1.0], [2.0, 3.0], [4.0, 5.0], [6.0, 7.0]]> : tensor<4x2xf32>
  %0 = tosa.add %t, %row : (tensor<4x2xf32>, tensor<1x2xf32>) -> tensor<4x2xf32>
  return %0 : tensor<4x2xf32>
}
