// Two layers, and the sum of their outputs over the batch. The first result needs
// a sum over "tp", and the second one over "dp" too.

mw.mesh @mesh = <["dp"=2, "tp"=2]>

func.func @main(
    %x: tensor<4x6xf32> {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}]>},
    %up: tensor<6x8xf32> {mw.sharding = #mw.sharding<@mesh, [{}, {"tp"}]>},
    %down: tensor<8x6xf32> {mw.sharding = #mw.sharding<@mesh, [{"tp"}, {}]>})
    -> (tensor<4x6xf32> {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}]>},
        tensor<6xf32> {mw.sharding = #mw.sharding<@mesh, [{}]>}) {
  %no_hidden = arith.constant dense<0.0> : tensor<4x8xf32>
  %hidden = linalg.matmul ins(%x, %up : tensor<4x6xf32>, tensor<6x8xf32>) outs(%no_hidden : tensor<4x8xf32>) -> tensor<4x8xf32>
  %active = arith.maximumf %hidden, %no_hidden : tensor<4x8xf32>
  %no_y = arith.constant dense<0.0> : tensor<4x6xf32>
  %y = linalg.matmul ins(%active, %down : tensor<4x8xf32>, tensor<8x6xf32>) outs(%no_y : tensor<4x6xf32>) -> tensor<4x6xf32>
  %no_total = arith.constant dense<0.0> : tensor<6xf32>
  %total = linalg.reduce { arith.addf } ins(%y : tensor<4x6xf32>) outs(%no_total : tensor<6xf32>) dimensions = [0]
  return %y, %total : tensor<4x6xf32>, tensor<6xf32>
}
