// RUN: split-file %s %t
// RUN: %tensor-files %t/in arg0:F32:4:1,2,3,4

// A replicated use has the whole cotangent, of which each device keeps a slice.
// RUN: mw-run %t/replicated.mlir --grad --check --inputs %t/in --print | FileCheck %s --check-prefix=SLICED
// RUN: mw-opt %t/replicated.mlir --mw-pipeline=grad | FileCheck %s --check-prefix=SLICE --implicit-check-not=reduce_scatter --implicit-check-not=all_reduce
// SLICED: result1: tensor<4xf32> = [2, 4, 6, 8]
// SLICE: mw.all_gather
// SLICE: mw.local_slice

// A split use has only a part of it.
// RUN: mw-run %t/split.mlir --grad --check --inputs %t/in --print | FileCheck %s --check-prefix=SUMMED
// RUN: mw-opt %t/split.mlir --mw-pipeline="grad schedule=false" | FileCheck %s --check-prefix=SUM
// SUMMED: result1: tensor<4xf32> = [2, 2, 2, 2]
// SUM: %[[DV:.*]] = mw.reduce_scatter sum
// SUM-NEXT: return %{{.*}}, %[[DV]]

//--- replicated.mlir
mw.mesh @mesh = <["x"=2]>

func.func @main(%v: tensor<4xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}]>}) -> tensor<f32> {
  %whole = mw.reshard %v <@mesh, [{}]> : tensor<4xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.dot ins(%whole, %whole : tensor<4xf32>, tensor<4xf32>) outs(%zero : tensor<f32>) -> tensor<f32>
  return %loss : tensor<f32>
}

//--- split.mlir
mw.mesh @mesh = <["x"=2]>

func.func @main(%v: tensor<4xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}]>}) -> tensor<f32> {
  %whole = mw.reshard %v <@mesh, [{}]> : tensor<4xf32>
  %w = arith.constant {mw.sharding = #mw.sharding<@mesh, [{}, {"x"}]>} dense<1.0> : tensor<4x2xf32>
  %zeros = arith.constant dense<0.0> : tensor<2xf32>
  %product = linalg.vecmat ins(%whole, %w : tensor<4xf32>, tensor<4x2xf32>) outs(%zeros : tensor<2xf32>) -> tensor<2xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%product : tensor<2xf32>) outs(%zero : tensor<f32>) dimensions = [0]
  return %loss : tensor<f32>
}
