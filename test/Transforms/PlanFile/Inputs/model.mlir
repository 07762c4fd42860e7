// Two layers and a loss, with no mesh and no shardings.

!rows = tensor<16x8xf32>
!weight = tensor<8x8xf32>

func.func @main(%x: !rows {mw.name = "x"},
                %w0: !weight {mw.name = "layers[0].w", mw.param},
                %w1: !weight {mw.name = "layers[1].w", mw.param},
                %shift: tensor<8xf32> {mw.param}) -> tensor<f32> {
  %zeros = arith.constant dense<0.0> : !rows
  %h = linalg.matmul ins(%x, %w0 : !rows, !weight) outs(%zeros : !rows) -> !rows
  %a = math.tanh %h : !rows
  %shifts = linalg.broadcast ins(%shift : tensor<8xf32>) outs(%zeros : !rows) dimensions = [0]
  %y = linalg.matmul ins(%a, %w1 : !rows, !weight) outs(%shifts : !rows) -> !rows
  %squares = arith.mulf %y, %y : !rows
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%squares : !rows) outs(%zero : tensor<f32>) dimensions = [0, 1]
  return %loss : tensor<f32>
}
