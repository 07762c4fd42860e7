// RUN: mw-run %s --check --print | tr -d '[]' | FileCheck %s
// RUN: mw-opt %s --mw-pipeline | FileCheck %s --check-prefix=IR

// CHECK: result0: tensor<2x6x2xi32> = [[IOTA:0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23$]]
// CHECK: result1: tensor<2x2x6xi32> = [[IOTA]]
// IR-DAG: tensor.expand_shape {{.*}} : tensor<2x6xi32> into tensor<2x3x2xi32>
// IR-DAG: tensor.expand_shape {{.*}} : tensor<2x3xi32> into tensor<2x1x3xi32>

mw.mesh @mesh = <["x"=4]>

func.func @main() -> (tensor<2x6x2xi32>, tensor<2x2x6xi32>) {
  %t = arith.constant {mw.sharding = #mw.sharding<@mesh, [{}, {"x"}]>}
      dense<[[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11], [12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23]]> : tensor<2x12xi32>
  %six = tensor.expand_shape %t [[0], [1, 2]] output_shape [2, 6, 2] : tensor<2x12xi32> into tensor<2x6x2xi32>
  %two = tensor.expand_shape %t [[0], [1, 2]] output_shape [2, 2, 6] : tensor<2x12xi32> into tensor<2x2x6xi32>
  return %six, %two : tensor<2x6x2xi32>, tensor<2x2x6xi32>
}
