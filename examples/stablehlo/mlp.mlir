// Two layers on a mesh of 2 x 4 devices. Only the data and the first weight say
// how they are split.
"sdy.mesh"() {sym_name = "mesh", mesh = #sdy.mesh<["dp"=2, "tp"=4]>} : () -> ()

func.func @main(
    %x: tensor<16x32xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"dp"}, {}]>},
    %up: tensor<32x128xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"tp"}]>},
    %down: tensor<128x32xf32>)
    -> (tensor<16x32xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"dp"}, {}]>}) {
  %0 = "stablehlo.dot_general"(%x, %up) {dot_dimension_numbers =
      #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>}
      : (tensor<16x32xf32>, tensor<32x128xf32>) -> tensor<16x128xf32>
  %1 = "stablehlo.tanh"(%0) : (tensor<16x128xf32>) -> tensor<16x128xf32>
  %2 = "stablehlo.dot_general"(%1, %down) {dot_dimension_numbers =
      #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>}
      : (tensor<16x128xf32>, tensor<128x32xf32>) -> tensor<16x32xf32>
  return %2 : tensor<16x32xf32>
}
