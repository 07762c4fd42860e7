// Where a gradient is a matter of convention, it is JAX's, however the ties lie
// on the devices.

// RUN: split-file %s %t
// RUN: %tensor-files %t/in arg0:F32:2x7:5,1,5,5,0,2,5,-Infinity,-Infinity,-Infinity,-Infinity,3,-Infinity,3
// RUN: mw-run %t/max.mlir --grad --check --inputs %t/in --print | FileCheck %s --check-prefix=MAX
// RUN: mw-run %t/steps.mlir --grad --check --inputs %t/in --print | FileCheck %s --check-prefix=MAX
// MAX: result1: tensor<2x7xf32> = {{\[}}[0.25, 0, 0.25, 0.25, 0, 0, 0.25], [0, 0, 0, 0, 0.5, 0, 0.5]]

// Padding, which the forward pass reads as -inf, is no tie.
// RUN: %tensor-files %t/in arg0:F32:2x7:-Infinity,-Infinity,-Infinity,-Infinity,-Infinity,-Infinity,-Infinity,1,0,0,0,0,0,0
// RUN: mw-run %t/max.mlir --grad --check --inputs %t/in --print | FileCheck %s --check-prefix=LOWEST
// LOWEST: result1: tensor<2x7xf32> = {{\[}}[0.142857{{[0-9]*}}, {{.*}}, 0.142857{{[0-9]*}}], [1, 0, 0, 0, 0, 0, 0]]

// RUN: %tensor-files %t/in arg0:F32:3x3:2,3,4,2,0,4,0,3,0
// RUN: mw-run %t/product.mlir --grad --check --inputs %t/in --print | FileCheck %s --check-prefix=PRODUCT
// PRODUCT: result1: tensor<3x3xf32> = {{\[}}[12, 8, 6], [0, 8, 0], [0, 0, 0]]

// RUN: %tensor-files %t/in arg0:F32:3:-1,0,1 arg1:F32:1x7x1:2,2,1,3,3,3,0
// RUN: mw-run %t/local.mlir --grad --check --inputs %t/in --print | FileCheck %s --check-prefix=LOCAL
// LOCAL: result1: tensor<3xf32> = [0, 0.5, 1]
// LOCAL: result2: tensor<1x7x1xf32> = {{\[\[}}[1], [0], [0], [1], [1], [0], [0]]]

//--- max.mlir
mw.mesh @mesh = <["x"=3]>

func.func @main(%a: tensor<2x7xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{}, {"x"}]>}) -> tensor<f32> {
  %lowest = arith.constant dense<0xFF800000> : tensor<2xf32>
  %max = linalg.reduce { arith.maximumf } ins(%a : tensor<2x7xf32>) outs(%lowest : tensor<2xf32>) dimensions = [1]
      {mw.sharding = #mw.sharding<@mesh, [{}], unreduced=max{"x"}>}
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%max : tensor<2xf32>) outs(%zero : tensor<f32>) dimensions = [0]
  return %loss : tensor<f32>
}

//--- steps.mlir
// The partial maxima are sliced, then completed one axis at a time.
mw.mesh @mesh = <["x"=2, "y"=2, "z"=2]>

func.func @main(%a: tensor<2x7xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{}, {"x", "y"}]>}) -> tensor<f32> {
  %lowest = arith.constant dense<0xFF800000> : tensor<2xf32>
  %max = linalg.reduce { arith.maximumf } ins(%a : tensor<2x7xf32>) outs(%lowest : tensor<2xf32>) dimensions = [1]
      {mw.sharding = #mw.sharding<@mesh, [{}], unreduced=max{"x", "y"}>}
  %sliced = mw.reshard %max <@mesh, [{"z"}], unreduced=max{"x", "y"}> : tensor<2xf32>
  %half = mw.reshard %sliced <@mesh, [{"z", "x"}], unreduced=max{"y"}> : tensor<2xf32>
  %done = mw.reshard %half <@mesh, [{"z", "x"}]> : tensor<2xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%done : tensor<2xf32>) outs(%zero : tensor<f32>) dimensions = [0]
  return %loss : tensor<f32>
}

//--- product.mlir
mw.mesh @mesh = <["x"=2]>

func.func @main(%a: tensor<3x3xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{}, {"x"}]>}) -> tensor<f32> {
  %one = arith.constant dense<1.0> : tensor<3xf32>
  %product = linalg.reduce { arith.mulf } ins(%a : tensor<3x3xf32>) outs(%one : tensor<3xf32>) dimensions = [1]
      {mw.sharding = #mw.sharding<@mesh, [{}], unreduced=product{"x"}>}
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%product : tensor<3xf32>) outs(%zero : tensor<f32>) dimensions = [0]
  return %loss : tensor<f32>
}

//--- local.mlir
// Two operands halve a tie, and a pooling window gives it to the first.
mw.mesh @mesh = <["x"=2]>

func.func @main(%a: tensor<3xf32> {mw.param}, %b: tensor<1x7x1xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{}, {"x"}, {}]>}) -> tensor<f32> {
  %zeros = arith.constant dense<0.0> : tensor<3xf32>
  %relu = arith.maximumf %a, %zeros : tensor<3xf32>
  %window = tensor.empty() : tensor<3xf32>
  %lowest = arith.constant dense<0xFF800000> : tensor<1x3x1xf32>
  %pooled = linalg.pooling_nwc_max {strides = dense<2> : tensor<1xi64>, dilations = dense<1> : tensor<1xi64>}
      ins(%b, %window : tensor<1x7x1xf32>, tensor<3xf32>) outs(%lowest : tensor<1x3x1xf32>) -> tensor<1x3x1xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.reduce { arith.addf } ins(%relu : tensor<3xf32>) outs(%zero : tensor<f32>) dimensions = [0]
  %loss = linalg.reduce { arith.addf } ins(%pooled : tensor<1x3x1xf32>) outs(%sum : tensor<f32>) dimensions = [0, 1, 2]
  return %loss : tensor<f32>
}
