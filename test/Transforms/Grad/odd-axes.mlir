// RUN: split-file %s %t
// RUN: %tensor-files %t/inputs arg0:F32:2:1,2 arg1:F32:2x2:1,2,3,4
// RUN: mw-run %t/two-halves.mlir --grad --check --inputs %t/inputs --print | FileCheck %s
// RUN: mw-run %t/size-one.mlir --grad --check --inputs %t/inputs --print | FileCheck %s

// CHECK: result0: tensor<f32> = 16{{$}}
// CHECK: result1: tensor<2xf32> = [4, 6]

// The weight is gathered along one half of the axis and used along another, so
// the sum over the second is no reduce-scatter over the first.
//--- two-halves.mlir
mw.mesh @mesh = <["x"=6]>

func.func @main(%w: tensor<2xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x":(3)2}]>},
                %v: tensor<2x2xf32> {mw.sharding = #mw.sharding<@mesh, [{"x":(1)2}, {}]>}) -> tensor<f32> {
  %zeros = arith.constant dense<0.0> : tensor<2xf32>
  %terms = linalg.matvec {mw.sharding = #mw.sharding<@mesh, [{"x":(1)2}]>}
      ins(%v, %w : tensor<2x2xf32>, tensor<2xf32>) outs(%zeros : tensor<2xf32>) -> tensor<2xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%terms : tensor<2xf32>) outs(%zero : tensor<f32>) dimensions = [0]
  return %loss : tensor<f32>
}

// No collective takes the weight off the axis that its hook then names.
//--- size-one.mlir
mw.mesh @mesh = <["x"=1]>

func.func @main(%w: tensor<2xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}]>},
                %v: tensor<2x2xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>}) -> tensor<f32> {
  %zeros = arith.constant dense<0.0> : tensor<2xf32>
  %terms = linalg.matvec {mw.sharding = #mw.sharding<@mesh, [{"x"}]>}
      ins(%v, %w : tensor<2x2xf32>, tensor<2xf32>) outs(%zeros : tensor<2xf32>) -> tensor<2xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%terms : tensor<2xf32>) outs(%zero : tensor<f32>) dimensions = [0]
  return %loss : tensor<f32>
}
