// RUN: mw-opt %s --split-input-file --mw-stablehlo-pipeline --verify-diagnostics

func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{convert the file with 'stablehlo-opt --mlir-print-op-generic FILE' or 'python -m meshwright.jax FILE'}}
  %0 = stablehlo.negate %a : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// expected-error @+1 {{it has GSPMD's 'mhlo.sharding'}}
func.func @main(%a: tensor<4xf32> {mhlo.sharding = "{devices=[2]<=[2]}"}) -> tensor<4xf32> {
  return %a : tensor<4xf32>
}

// -----

func.func @main(%a: tensor<?xf32>) -> tensor<?xf32> {
  // expected-error @+1 {{it must work on tensors of static shape}}
  %0 = "stablehlo.negate"(%a) : (tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

func.func @main(%a: tensor<4x2xf32>) -> tensor<2x4xf32> {
  // expected-error @+1 {{do not fit one another}}
  %0 = "stablehlo.transpose"(%a) <{permutation = array<i64: 1, 7>}> : (tensor<4x2xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// -----

func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{has a rule that does not fit operand 0}}
  %0 = "stablehlo.custom_call"(%a) <{call_target_name = "f"}> {sdy.sharding_rule = #sdy.op_sharding_rule<([i])->([i]) {i=8}, custom>} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @main(%a: tensor<f32>, %shape: tensor<1xi64>) -> tensor<4xf32> {
  // expected-error @+1 {{use 'stablehlo.rng_bit_generator'}}
  %0 = "stablehlo.rng"(%a, %a, %shape) : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

sdy.mesh @mesh = <["x"=2]>
func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{cannot export 'math.erf'}}
  %0 = math.erf %a : tensor<4xf32>
  return %0 : tensor<4xf32>
}
