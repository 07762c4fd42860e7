// RUN: mw-run %s --check --print | FileCheck %s

// CHECK: result0: tensor<8xi32> = [0, 1, 2, 3, 4, 5, 6, 7]

mw.mesh @mesh = <["x"=2]>

func.func @main() -> (tensor<8xi32> {mw.sharding = #mw.sharding<@mesh, [{}]>}) {
  %t = arith.constant {mw.sharding = #mw.sharding<@mesh, [{}, {"x"}]>} dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4xi32>
  %0 = tensor.collapse_shape %t [[0, 1]] : tensor<2x4xi32> into tensor<8xi32>
  return %0 : tensor<8xi32>
}
