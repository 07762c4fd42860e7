// RUN: split-file %s %t

// An infinite weight meets the zeros that mask a contraction's padding, and
// reaches only the gradients that it does on one device.
// RUN: %tensor-files %t/in arg0:F32:3x2:1,2,3,4,5,6 arg1:F32:2x3:1,1,Infinity,1,2,3
// RUN: mw-run %t/infinity.mlir --grad --check --inputs %t/in --print | FileCheck %s --check-prefix=INF
// INF: result1: tensor<3x2xf32> = {{\[}}[inf, 6], [inf, 6], [inf, 6]]
// INF: result2: tensor<2x3xf32> = {{\[}}[9, 9, 9], [12, 12, 12]]

// In bf16, a running sum of ones would stop at 256.
// RUN: mw-run %t/half.mlir --grad --check --print | FileCheck %s --check-prefix=HALF
// HALF: result1: tensor<1xbf16> = [4096]
// HALF: result2: tensor<2xbf16> = [0, 4096]

//--- infinity.mlir
mw.mesh @mesh = <["x"=2, "y"=2]>

func.func @main(%a: tensor<3x2xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>},
                %b: tensor<2x3xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{}, {"y"}]>}) -> tensor<f32> {
  %zeros = arith.constant dense<0.0> : tensor<3x3xf32>
  %product = linalg.matmul ins(%a, %b : tensor<3x2xf32>, tensor<2x3xf32>) outs(%zeros : tensor<3x3xf32>) -> tensor<3x3xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%product : tensor<3x3xf32>) outs(%zero : tensor<f32>) dimensions = [0, 1]
  return %loss : tensor<f32>
}

//--- half.mlir
mw.mesh @mesh = <["x"=2]>

func.func @main(%bias: tensor<1xbf16> {mw.param}, %table: tensor<2xbf16> {mw.param}) -> tensor<f32> {
  %ids = arith.constant {mw.sharding = #mw.sharding<@mesh, [{"x"}]>} dense<1> : tensor<4096xindex>
  %empty = tensor.empty() : tensor<4096xf32>
  %terms = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (0)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%ids, %bias : tensor<4096xindex>, tensor<1xbf16>) outs(%empty : tensor<4096xf32>) {
  ^bb0(%id: index, %b: bf16, %unused: f32):
    %x = tensor.extract %table[%id] : tensor<2xbf16>
    %sum = arith.addf %x, %b : bf16
    %wide = arith.extf %sum : bf16 to f32
    linalg.yield %wide : f32
  } -> tensor<4096xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%terms : tensor<4096xf32>) outs(%zero : tensor<f32>) dimensions = [0]
  return %loss : tensor<f32>
}
