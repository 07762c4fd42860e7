// Two layers and a loss. Splitting the first layer's outputs over "tp" makes the
// second one a sum over "tp".

mw.mesh @mesh = <["dp"=2, "tp"=2]>

func.func @main(
    %x: tensor<8x32xf32> {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}]>},
    %up: tensor<128x32xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"tp"}, {}]>},
    %down: tensor<32x128xf32> {mw.param}) -> tensor<f32> {
  %hidden = tiny.linear %x, %up : (tensor<8x32xf32>, tensor<128x32xf32>) -> tensor<8x128xf32>
  %active = math.tanh %hidden : tensor<8x128xf32>
  %y = tiny.linear %active, %down : (tensor<8x128xf32>, tensor<32x128xf32>) -> tensor<8x32xf32>
  %squares = arith.mulf %y, %y : tensor<8x32xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%squares : tensor<8x32xf32>) outs(%zero : tensor<f32>) dimensions = [0, 1]
  return %loss : tensor<f32>
}
