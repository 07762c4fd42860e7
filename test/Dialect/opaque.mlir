// RUN: mw-opt %s --split-input-file --verify-diagnostics | mw-opt --split-input-file | FileCheck %s

mw.mesh @mesh = <["x"=2]>
// CHECK-LABEL: @round_trip
func.func @round_trip(%x: tensor<4x6xf32>, %w: tensor<6x8xf32>) {
  // CHECK: mw.opaque "mm"(%arg0, %arg1) rule <([i, j], [j, k]) -> ([i, k]) {i = 4, j = 6 reduced even, k = 8}> {flops = 3.840000e+02 : f64, payload = "any"}
  %0 = mw.opaque "mm"(%x, %w) rule <([m, k], [k, n]) -> ([m, n]) {m = 4, k = 6 reduced even, n = 8}>
      {flops = 384.0, payload = "any"} : (tensor<4x6xf32>, tensor<6x8xf32>) -> tensor<4x8xf32>
  // CHECK: rule <([i, j]) -> ([i * j]) {i = 4, j = 6 whole} linear [0]> {view}
  %1 = mw.opaque "view"(%x) rule <([i, j]) -> ([i * j]) {i = 4, j = 6 whole} linear [0]> {view}
      : (tensor<4x6xf32>) -> tensor<24xf32>
  // CHECK: rule <([i, *]) -> ([]) {i = 7 reduced} by max> split @mesh [{"x"}]
  %2 = mw.opaque "max"(%x) rule <([i, *]) -> ([]) {i = 7 reduced} by max> split @mesh [{"x"}]
      : (tensor<4x6xf32>) -> tensor<f32>
  return
}

// -----
// expected-error @below {{the factor 'j' is not declared}}
func.func private @f() attributes {rule = #mw.rule<([i]) -> ([j]) {i = 4}>}

// -----
// expected-error @below {{the factor 'i' is declared twice}}
func.func private @f() attributes {rule = #mw.rule<([i]) -> ([i]) {i = 4, i = 4}>}

// -----
// expected-error @below {{a tensor can have each factor of the rule only once}}
func.func private @f() attributes {rule = #mw.rule<([i, i]) -> ([i]) {i = 4}>}

// -----
// expected-error @below {{factor 0 has a negative size}}
func.func private @f() attributes {rule = #mw.rule<([i]) -> ([i]) {i = -4}>}

// -----
// expected-error @below {{factor 0 is reduced, but no operand has it}}
func.func private @f() attributes {rule = #mw.rule<([*]) -> ([i]) {i = 4 reduced}>}

// -----
// expected-error @below {{'linear' lists 1, which is no operand}}
func.func private @f() attributes {rule = #mw.rule<([i]) -> ([i]) {i = 4} linear [1]>}

// -----
// expected-error @below {{a linear op can only reduce by sum}}
func.func private @f() attributes {rule = #mw.rule<([i]) -> ([]) {i = 4 reduced} linear [0] by max>}

// -----
func.func @count(%x: tensor<4xf32>) {
  // expected-error @below {{has a rule for 2 operands and 1 results}}
  %0 = mw.opaque "op"(%x) rule <([i], [i]) -> ([i]) {i = 4}> : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----
func.func @shape(%x: tensor<4xf32>) {
  // expected-error @below {{has a rule that does not fit result 0, of type 'tensor<5xf32>'}}
  %0 = mw.opaque "op"(%x) rule <([i]) -> ([i]) {i = 4}> : (tensor<4xf32>) -> tensor<5xf32>
  return
}

// -----
mw.mesh @mesh = <["x"=2]>
func.func @uneven(%x: tensor<3xf32>) {
  // expected-error @below {{is split in a way that its rule does not allow}}
  %0 = mw.opaque "op"(%x) rule <([i]) -> ([i]) {i = 5 even}> split @mesh [{"x"}] : (tensor<3xf32>) -> tensor<3xf32>
  return
}

// -----
mw.mesh @mesh = <["x"=2]>
func.func @no_rule(%x: tensor<2xf32>) {
  // expected-error @below {{must be split on a mesh, with axes for each factor of its rule}}
  %0 = mw.opaque "op"(%x) split @mesh [{"x"}] : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----
func.func @cost() {
  // expected-error @below {{must have a finite cost of at least zero}}
  %0 = mw.opaque "op"() {flops = -1.0} : () -> tensor<2xf32>
  return
}

// -----
// expected-error @below {{'mw.like' must be the number of an argument with the same shape}}
func.func private @tie(tensor<4xf32>) -> (tensor<2xf32> {mw.like = 0})
