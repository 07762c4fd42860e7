// RUN: mw-opt %s --mw-explain-rules --verify-diagnostics

// The shift has a higher rank than the result.
func.func @main(%a: tensor<f32>, %shift: tensor<1xi8>) -> tensor<f32> {
  // expected-remark @below {{([], [], [*]) -> ([]) {}}}
  %0 = tosa.mul %a, %a, %shift : (tensor<f32>, tensor<f32>, tensor<1xi8>) -> tensor<f32>
  return %0 : tensor<f32>
}
