// RUN: mw-opt %s --mw-pipeline | FileCheck %s --implicit-check-not=mw.all_
// RUN: mw-run %s --check

mw.mesh @mesh = <["dp"=2, "tp"=2]>

// One operand merges the batch with heads, the other with groups and their repeats.
// CHECK: linalg.generic {{.*}} ins(%{{.*}} : tensor<2x1x2x3x3xf32>, tensor<2x1x2x3x5xf32>)
func.func @main(
    %weights: tensor<4x4x3x3xf32> {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {"tp"}, {}, {}]>},
    %values: tensor<4x2x2x3x5xf32> {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {"tp"}, {}, {}, {}]>})
    -> (tensor<4x4x3x5xf32> {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {"tp"}, {}, {}]>}) {
  %lhs = tensor.collapse_shape %weights [[0, 1], [2], [3]] : tensor<4x4x3x3xf32> into tensor<16x3x3xf32>
  %rhs = tensor.collapse_shape %values [[0, 1, 2], [3], [4]] : tensor<4x2x2x3x5xf32> into tensor<16x3x5xf32>
  %zeros = arith.constant dense<0.0> : tensor<16x3x5xf32>
  %mixed = linalg.batch_matmul ins(%lhs, %rhs : tensor<16x3x3xf32>, tensor<16x3x5xf32>)
                               outs(%zeros : tensor<16x3x5xf32>) -> tensor<16x3x5xf32>
  %heads = tensor.expand_shape %mixed [[0, 1], [2], [3]] output_shape [4, 4, 3, 5]
      : tensor<16x3x5xf32> into tensor<4x4x3x5xf32>
  return %heads : tensor<4x4x3x5xf32>
}
