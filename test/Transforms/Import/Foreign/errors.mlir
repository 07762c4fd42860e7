// RUN: mw-opt %s --mw-pipeline=grad --split-input-file --verify-diagnostics

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{cannot import 'stablehlo.fft': Meshwright has nothing that computes it}}
  %0 = "stablehlo.fft"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{'stablehlo.negate' can be read only in generic form}}
  %0 = stablehlo.negate %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<f32> {
  // expected-error @+1 {{cannot import 'stablehlo.dot_general': its operands, results, regions and attributes do not fit}}
  %0 = "stablehlo.dot_general"(%x, %x) <{dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>}>
      : (tensor<4xf32>, tensor<4xf32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

func.func @main(%x: tensor<4xf32>, %at: tensor<4x1xi64>) -> tensor<4xf32> {
  // expected-error @+1 {{it must replace, add, subtract, multiply, or take the max or min}}
  %0 = "tm_tensor.scatter"(%x, %at, %x) <{dimension_map = array<i64: 0>}> ({
  ^bb0(%update: f32, %old: f32):
    %quotient = arith.divf %old, %update : f32
    "tm_tensor.yield"(%quotient) : (f32) -> ()
  }) : (tensor<4xf32>, tensor<4x1xi64>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

sdy.mesh @mesh = <["x"=4]>
func.func @main(%x: tensor<1xf32>) -> tensor<8xf32> {
  %0 = "sdy.manual_computation"() <{in_shardings = #sdy.sharding_per_value<[]>, manual_axes = #sdy<manual_axes{"x"}>,
                                    out_shardings = #sdy.sharding_per_value<[<@mesh, [{"x"}]>]>}> ({
    // expected-error @+1 {{its replica_groups do not follow axes of the mesh}}
    %1 = "stablehlo.all_gather"(%x) <{all_gather_dim = 0 : i64, replica_groups = dense<[[0, 3], [1, 2]]> : tensor<2x2xi64>}>
        : (tensor<1xf32>) -> tensor<2xf32>
    "sdy.return"(%1) : (tensor<2xf32>) -> ()
  }) : () -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// -----

mw.mesh @mesh = <["x"=2]>
// expected-error @+1 {{left no trace in the IR; pass grad=True to meshwright.jax.compile}}
func.func @main(%x: tensor<f32> {mw.param}) -> tensor<f32> attributes {mw.imported = "meshwright.jax.compile"} {
  return %x : tensor<f32>
}

// -----

func.func @main(%x: tensor<4xf32>, %at: tensor<3xi32>) -> tensor<4xf32> {
  // expected-error @+1 {{needs indices with the extents of the 'index_dims' of its updates}}
  %0 = mw.scatter sum %x into %x at(%at : tensor<3xi32>) dest_dims [-1] index_dims [0] : tensor<4xf32> into tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{needs an index tensor for each -1 in 'dest_dims'}}
  %0 = mw.scatter replace %x into %x dest_dims [-1] index_dims [] : tensor<4xf32> into tensor<4xf32>
  return %0 : tensor<4xf32>
}
