// Tensors without elements cross a cut, are kept for the backward pass, and are totals.
// RUN: mw-run %s --grad --stages=pp --schedule=zb-h1 --check

mw.mesh @mesh = <["pp"=2]>

func.func @main(%x: tensor<4x0xf32>, %w: tensor<0x4xf32> {mw.param}, %v: tensor<4x0xf32> {mw.param},
                %u: tensor<0x4xf32> {mw.param}) -> tensor<f32> {
  %zeros = arith.constant dense<0.0> : tensor<4x4xf32>
  %none = tensor.empty() : tensor<4x0xf32>
  %h = linalg.matmul ins(%x, %w : tensor<4x0xf32>, tensor<0x4xf32>) outs(%zeros : tensor<4x4xf32>) -> tensor<4x4xf32>
  %thin = linalg.matmul ins(%h, %v : tensor<4x4xf32>, tensor<4x0xf32>) outs(%none : tensor<4x0xf32>) -> tensor<4x0xf32>
  %cut = mw.barrier %thin {mw.cut} : tensor<4x0xf32>
  %y = linalg.matmul ins(%cut, %u : tensor<4x0xf32>, tensor<0x4xf32>) outs(%zeros : tensor<4x4xf32>) -> tensor<4x4xf32>
  %grown = math.exp %y : tensor<4x4xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%grown : tensor<4x4xf32>) outs(%zero : tensor<f32>) dimensions = [0, 1]
  return %loss : tensor<f32>
}
