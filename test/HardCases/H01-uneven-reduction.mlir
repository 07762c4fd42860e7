// RUN: mw-run %s --check --print | FileCheck %s
// RUN: mw-opt %s --mw-pipeline | FileCheck %s --check-prefix=IR --implicit-check-not=all_gather

// Padding takes no part, even on a device that holds nothing else.
// CHECK: result0: tensor<f32> = 4{{$}}
// CHECK: result1: tensor<f32> = 7{{$}}
// CHECK: result2: tensor<f32> = -1{{$}}
// IR-DAG: mw.all_reduce sum
// IR-DAG: mw.all_reduce max

mw.mesh @mesh = <["x"=2]>

func.func @main() -> (tensor<f32>, tensor<f32>, tensor<f32>) {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %five = arith.constant dense<5.0> : tensor<f32>
  %lowest = arith.constant dense<0xFF800000> : tensor<f32>
  %a = arith.constant {mw.sharding = #mw.sharding<@mesh, [{"x"}]>} dense<[1.0, 2.0, 3.0, 4.0, 10.0]> : tensor<5xf32>
  %b = arith.constant {mw.sharding = #mw.sharding<@mesh, [{"x"}]>} dense<[7.0]> : tensor<1xf32>
  %c = arith.constant {mw.sharding = #mw.sharding<@mesh, [{"x"}]>} dense<[-5.0, -4.0, -3.0, -2.0, -1.0]> : tensor<5xf32>
  %sum = linalg.reduce { arith.addf } ins(%a : tensor<5xf32>) outs(%zero : tensor<f32>) dimensions = [0]
  %mean = arith.divf %sum, %five : tensor<f32>
  %alone = linalg.reduce { arith.addf } ins(%b : tensor<1xf32>) outs(%zero : tensor<f32>) dimensions = [0]
      {mw.sharding = #mw.sharding<@mesh, [], unreduced={"x"}>}
  %max = linalg.reduce { arith.maximumf } ins(%c : tensor<5xf32>) outs(%lowest : tensor<f32>) dimensions = [0]
  return %mean, %alone, %max : tensor<f32>, tensor<f32>, tensor<f32>
}
