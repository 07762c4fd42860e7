// RUN: mw-run %s --check --print | FileCheck %s

// Nothing is summed over "x", whether the result is joined whole or split.
// CHECK: result0: tensor<8xf32> = [1, 2, 3, 4, 5, 6, 7, 8]
// CHECK: result1: tensor<8xf32> = [1, 2, 3, 4, 5, 6, 7, 8]

mw.mesh @mesh = <["x"=2, "y"=2]>
#whole = #mw.sharding<@mesh, [{}]>
#split = #mw.sharding<@mesh, [{"y"}]>

func.func @main() -> (tensor<8xf32> {mw.sharding = #whole}, tensor<8xf32> {mw.sharding = #whole}) {
  %a = arith.constant {mw.sharding = #whole} dense<[1.0, 2.0]> : tensor<2xf32>
  %b = arith.constant {mw.sharding = #split} dense<[3.0, 4.0, 5.0, 6.0, 7.0, 8.0]> : tensor<6xf32>
  %0 = tensor.concat dim(0) %a, %b : (tensor<2xf32>, tensor<6xf32>) -> tensor<8xf32>
  %1 = tensor.concat dim(0) %a, %b {mw.sharding = #split} : (tensor<2xf32>, tensor<6xf32>) -> tensor<8xf32>
  return %0, %1 : tensor<8xf32>, tensor<8xf32>
}
