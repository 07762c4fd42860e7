// What calls.mlir is compared with.
func.func @main(%input: tensor<4096xi32>) -> tensor<4096xi32> {
  return %input : tensor<4096xi32>
}
