// RUN: %tensor-files %t arg0:F32::5 arg1:F32:4:1,2,3,4
// RUN: mw-run %s --grad --check --inputs %t --print | FileCheck %s
// RUN: mw-opt %s --mw-pipeline="grad schedule=false" | FileCheck %s --check-prefix=IR --implicit-check-not=mw.all_

// Every device gets the whole gradient, by one all-reduce after the loss's.
// CHECK: result0: tensor<f32> = 50{{$}}
// CHECK: result1: tensor<f32> = 10{{$}}
// IR: %[[LOSS:.*]] = mw.all_reduce sum
// IR: %[[DW:.*]] = mw.all_reduce sum
// IR: return %[[LOSS]], %[[DW]]

mw.mesh @mesh = <["x"=2]>

func.func @main(%w: tensor<f32> {mw.param}, %v: tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>}) -> tensor<f32> {
  %empty = tensor.empty() : tensor<4xf32>
  %ws = linalg.broadcast ins(%w : tensor<f32>) outs(%empty : tensor<4xf32>) dimensions = [0]
  %terms = arith.mulf %ws, %v : tensor<4xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%terms : tensor<4xf32>) outs(%zero : tensor<f32>) dimensions = [0]
  return %loss : tensor<f32>
}
