// What the examples lack, for scripts/check_gpu.py: an all-to-all, halos, an
// uneven split, a maximum over devices, and a product in half precision.

mw.mesh @mesh = <["x"=2]>

#rows = #mw.sharding<@mesh, [{"x"}, {}]>
#columns = #mw.sharding<@mesh, [{}, {"x"}]>

func.func @main(%a: tensor<16x8xf32> {mw.sharding = #rows}, %window: tensor<3x2xf32>,
                %b: tensor<7x5xf32> {mw.sharding = #rows}, %ints: tensor<8x8xi32> {mw.sharding = #rows})
    -> (tensor<16x8xf32> {mw.sharding = #columns}, tensor<14x7xf32> {mw.sharding = #rows},
        tensor<5xf32>, tensor<8x8xf32>) {
  %exp = math.exp %a {mw.sharding = #rows} : tensor<16x8xf32>

  %zeros = arith.constant dense<0.0> : tensor<14x7xf32>
  %blurred = linalg.conv_2d ins(%a, %window : tensor<16x8xf32>, tensor<3x2xf32>)
      outs(%zeros : tensor<14x7xf32>) -> tensor<14x7xf32>

  %lowest = arith.constant dense<-9.0> : tensor<5xf32>
  %largest = linalg.reduce { arith.maximumf } ins(%b : tensor<7x5xf32>) outs(%lowest : tensor<5xf32>) dimensions = [0]

  %empty = tensor.empty() : tensor<8x8xf32>
  %one = arith.constant 1.0 : f32
  %ones = linalg.fill ins(%one : f32) outs(%empty : tensor<8x8xf32>) -> tensor<8x8xf32>
  %half = arith.sitofp %ints : tensor<8x8xi32> to tensor<8x8xbf16>
  %square = linalg.matmul ins(%half, %half : tensor<8x8xbf16>, tensor<8x8xbf16>)
      outs(%ones : tensor<8x8xf32>) -> tensor<8x8xf32>
  return %exp, %blurred, %largest, %square : tensor<16x8xf32>, tensor<14x7xf32>, tensor<5xf32>, tensor<8x8xf32>
}
