// RUN: mw-run %s --check | FileCheck %s
// RUN: mw-opt %s --mw-pipeline | FileCheck %s --check-prefix=IR

// CHECK: result0
// CHECK: result1
// IR: func.func private @declared(tensor<4x4xf32>) -> tensor<4x4xf32>{{$}}
// IR: @main(%arg0: tensor<4x4xf32> {{.*}}, %arg1: tensor<2x4xf32> {{.*}}, %arg2: tensor<2x4xf32>

mw.mesh @mesh = <["x"=2]>

func.func private @declared(tensor<4x4xf32>) -> tensor<4x4xf32>

func.func @main(%unused: tensor<4x4xf32>, %open: tensor<4x4xf32>,
                %split: tensor<4x4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>}) -> (tensor<4x4xf32>, tensor<4x4xf32>) {
  %0 = arith.addf %open, %split : tensor<4x4xf32>
  %1 = math.exp %split : tensor<4x4xf32>
  return %0, %1 : tensor<4x4xf32>, tensor<4x4xf32>
}
