// The pipelines verify what they make before it is legalized. A program that
// they have finished must pass as well, since mw-run checks it again.
// RUN: mw-opt %s --mw-pipeline --mw-verify-spmd | FileCheck %s
// RUN: mw-opt %s --mw-pipeline=grad --mw-verify-spmd | FileCheck %s

mw.mesh @mesh = <["x"=2, "y"=2, "z"=3, "one"=1]>

// CHECK-LABEL: @main
// CHECK-DAG: mw.permute {{.*}} shift
// CHECK-DAG: mw.permute {{.*}} {"x", "y"} to {"y", "x"}
// CHECK-DAG: mw.all_reduce max {{.*}}i32>
// CHECK-DAG: mw.all_reduce product
func.func @main(
    %ids: tensor<7x1xindex> {mw.sharding = #mw.sharding<@mesh, [{"x", "one"}, {}]>},
    %table: tensor<5x4xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"z"}, {"y"}]>})
    -> tensor<f32> {
  // A masked lookup in a table that is split unevenly.
  %rows = tensor.gather %table[%ids] gather_dims([0])
      : (tensor<5x4xf32>, tensor<7x1xindex>) -> tensor<7x4xf32>
  %laid = mw.sharding_constraint %rows <@mesh, [{"x"}, {"y"}]> : tensor<7x4xf32>
  // A halo, and a swap of axes.
  %slice = tensor.extract_slice %laid[2, 0] [5, 4] [1, 1] : tensor<7x4xf32> to tensor<5x4xf32>
  %shifted = mw.sharding_constraint %slice <@mesh, [{"x"}, {"y"}]> : tensor<5x4xf32>
  %swapped = mw.reshard %shifted <@mesh, [{"y"}, {"x"}]> : tensor<5x4xf32>
  // Reductions over padding, whose gradients compute with partial results.
  %lowest = arith.constant dense<0xFF800000> : tensor<4xf32>
  %max = linalg.reduce {arith.maximumf} ins(%swapped : tensor<5x4xf32>)
      outs(%lowest : tensor<4xf32>) dimensions = [0]
  %one = arith.constant dense<1.0> : tensor<f32>
  %loss = linalg.reduce {arith.mulf} ins(%max : tensor<4xf32>)
      outs(%one : tensor<f32>) dimensions = [0]
  return %loss : tensor<f32>
}
