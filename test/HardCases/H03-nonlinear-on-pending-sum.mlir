// RUN: mw-run %s --check --print | FileCheck %s
// RUN: mw-opt %s --mw-pipeline | FileCheck %s --check-prefix=IR

// The devices hold [3, 0] and [-2, 2], whose sum is completed first.
// CHECK: result0: tensor<2xf32> = [1, 2]
// CHECK: result1: tensor<f32> = 2{{$}}
// IR: mw.{{all_reduce|reduce_scatter}} sum
// IR: arith.maximumf

mw.mesh @mesh = <["x"=2]>

func.func @main() -> (tensor<2xf32>, tensor<f32>) {
  %rows = arith.constant {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>} dense<[[3.0, 0.0], [-2.0, 2.0]]> : tensor<2x2xf32>
  %zeros = arith.constant dense<0.0> : tensor<2xf32>
  %lowest = arith.constant dense<0xFF800000> : tensor<f32>
  %sum = linalg.reduce { arith.addf } ins(%rows : tensor<2x2xf32>) outs(%zeros : tensor<2xf32>) dimensions = [0]
      {mw.sharding = #mw.sharding<@mesh, [{}], unreduced={"x"}>}
  %relu = arith.maximumf %sum, %zeros : tensor<2xf32>
  %max = linalg.reduce { arith.maximumf } ins(%sum : tensor<2xf32>) outs(%lowest : tensor<f32>) dimensions = [0]
  return %relu, %max : tensor<2xf32>, tensor<f32>
}
