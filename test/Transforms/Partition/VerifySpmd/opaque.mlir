// RUN: mw-opt %s --split-input-file --mw-verify-spmd --verify-diagnostics

mw.mesh @mesh = <["x"=2]>
#sum = #mw.rule<([i]) -> ([]) {i = 8 reduced}>
func.func @linear_on_terms(%x: tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>}) -> tensor<f32>
    attributes {mw.partitioned = @mesh} {
  %0 = mw.opaque "sum"(%x) rule #sum split @mesh [{"x"}] : (tensor<4xf32>) -> tensor<f32>
  %1 = mw.opaque "neg"(%0) rule <([]) -> ([]) {} linear [0]> : (tensor<f32>) -> tensor<f32>
  %2 = mw.all_reduce sum %1 @mesh {"x"} : tensor<f32>
  return %2 : tensor<f32>
}

// -----
mw.mesh @mesh = <["x"=2]>
#sum = #mw.rule<([i]) -> ([]) {i = 8 reduced}>
func.func @not_linear(%x: tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>}) -> tensor<f32>
    attributes {mw.partitioned = @mesh} {
  // expected-note @below {{the result of this 'sum'}}
  %0 = mw.opaque "sum"(%x) rule #sum split @mesh [{"x"}] : (tensor<4xf32>) -> tensor<f32>
  // expected-error @below {{partial sum}}
  %1 = mw.opaque "exp"(%0) rule <([]) -> ([]) {}> : (tensor<f32>) -> tensor<f32>
  %2 = mw.all_gather %x @mesh [{"x"}] : tensor<4xf32> -> tensor<8xf32>
  %3 = mw.opaque "sum"(%2) rule #sum : (tensor<8xf32>) -> tensor<f32>
  return %3 : tensor<f32>
}

// -----
mw.mesh @mesh = <["x"=2]>
func.func @never_summed(%x: tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>}) -> tensor<f32>
    attributes {mw.partitioned = @mesh} {
  // expected-note @below {{the result of this 'sum'}}
  %0 = mw.opaque "sum"(%x) rule <([i]) -> ([]) {i = 8 reduced}> split @mesh [{"x"}] : (tensor<4xf32>) -> tensor<f32>
  // expected-error @below {{returns result 0 as a partial sum over {"x"}}}
  return %0 : tensor<f32>
}

// -----
mw.mesh @mesh = <["x"=2, "y"=2]>
func.func @other_axis(%x: tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>})
    attributes {mw.partitioned = @mesh} {
  // expected-error @below {{'exp' op needs dimension 0 of operand 0 split over {"y"}, but it is split over {"x"}}}
  %0 = mw.opaque "exp"(%x) rule <([i]) -> ([i]) {i = 8}> split @mesh [{"y"}] : (tensor<4xf32>) -> tensor<4xf32>
  return
}
