// The mean is over all unmasked tokens, not of the devices' own means.
// RUN: %tensor-files %t arg0:F32:4:1,2,3,10 arg1:F32:4:1,1,1,0
// RUN: mw-run %s --grad --check --inputs %t --print | FileCheck %s --check-prefix=THREE
// THREE: result0: tensor<f32> = 2{{$}}
// THREE: result1: tensor<4xf32> = {{\[(0.333333[0-9]*, ){3}0\]}}

// One device has no token left.
// RUN: %tensor-files %t arg0:F32:4:1,2,3,10 arg1:F32:4:1,1,0,0
// RUN: mw-run %s --grad --check --inputs %t --print | FileCheck %s --check-prefix=TWO
// TWO: result0: tensor<f32> = 1.5{{$}}
// TWO: result1: tensor<4xf32> = [0.5, 0.5, 0, 0]

mw.mesh @mesh = <["x"=2]>

func.func @main(%losses: tensor<4xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}]>},
                %mask: tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>}) -> tensor<f32> {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.dot ins(%losses, %mask : tensor<4xf32>, tensor<4xf32>) outs(%zero : tensor<f32>) -> tensor<f32>
  %count = linalg.reduce { arith.addf } ins(%mask : tensor<4xf32>) outs(%zero : tensor<f32>) dimensions = [0]
  %mean = arith.divf %sum, %count : tensor<f32>
  return %mean : tensor<f32>
}
