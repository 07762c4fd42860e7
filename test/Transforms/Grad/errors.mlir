// RUN: mw-opt %s --split-input-file --mw-grad --verify-diagnostics

// expected-error @below {{there is no function @main to differentiate}}
module {}

// -----

// expected-error @below {{cannot differentiate @main: its body must be one block}}
func.func private @main(f32 {mw.param}) -> f32

// -----

// expected-error @below {{it has 2 results, but must return only the loss}}
func.func @main(%w: f32 {mw.param}) -> (f32, f32) {
  return %w, %w : f32, f32
}

// -----

// expected-error @below {{the loss must be one float, not 'tensor<2xf32>'}}
func.func @main(%w: tensor<2xf32> {mw.param}) -> tensor<2xf32> {
  return %w : tensor<2xf32>
}

// -----

mw.mesh @mesh = <["x"=2]>
// expected-error @below {{the loss may be left unreduced only under a sum}}
func.func @main(%w: tensor<f32> {mw.param}) -> (tensor<f32> {mw.sharding = #mw.sharding<@mesh, [], unreduced=max{"x"}>})
    attributes {mw.partitioned = @mesh} {
  return %w : tensor<f32>
}

// -----

// expected-error @below {{no argument is marked 'mw.param'}}
func.func @main(%x: f32) -> f32 {
  return %x : f32
}

// -----

// expected-error @below {{parameter 1 must hold floats, not 'tensor<2xi32>'}}
func.func @main(%x: f32, %w: tensor<2xi32> {mw.param}) -> f32 {
  return %x : f32
}

// -----

func.func @main(%w: f32 {mw.param}) -> f32 {
  // expected-error @below {{this use expects it to return only the loss}}
  %0 = call @main(%w) : (f32) -> f32
  return %0 : f32
}

// -----

func.func private @opaque(f32) -> f32
func.func @main(%w: tensor<f32> {mw.param}) -> tensor<f32> {
  %0 = linalg.map ins(%w : tensor<f32>) outs(%w : tensor<f32>) (%x: f32, %unused: f32) {
    // expected-error @below {{'func.call' op has no gradient, but lies between a parameter and the loss}}
    // expected-note @below {{give it one with 'mw.custom_gradient'}}
    %1 = func.call @opaque(%x) : (f32) -> f32
    linalg.yield %1 : f32
  }
  return %0 : tensor<f32>
}

// -----

func.func @main(%w: f32 {mw.param}, %limit: f32) -> f32 {
  // expected-error @below {{'scf.while' op has no gradient}}
  // expected-note @below {{give it one}}
  %0 = scf.while (%x = %w) : (f32) -> f32 {
    %isSmall = arith.cmpf olt, %x, %limit : f32
    scf.condition(%isSmall) %x : f32
  } do {
  ^bb0(%x: f32):
    %1 = math.exp %x : f32
    scf.yield %1 : f32
  }
  return %0 : f32
}

// -----

// A path through memory is a path too.
func.func @main(%w: f32 {mw.param}) -> f32 {
  %buffer = memref.alloca() : memref<f32>
  %view = memref.expand_shape %buffer [] output_shape [1] : memref<f32> into memref<1xf32>
  %zero = arith.constant 0 : index
  memref.store %w, %view[%zero] : memref<1xf32>
  // expected-error @below {{'memref.load' op has no gradient}}
  // expected-note @below {{give it one}}
  %0 = memref.load %buffer[] : memref<f32>
  return %0 : f32
}

// -----

func.func @main(%w: f32 {mw.param}, %n: index) -> f32 {
  %one = arith.constant 1 : index
  // expected-error @below {{has no gradient, as its trip count is not constant}}
  %0 = scf.for %i = %one to %n step %one iter_args(%x = %w) -> f32 {
    %1 = math.exp %x : f32
    scf.yield %1 : f32
  }
  return %0 : f32
}

// -----

func.func @main(%w: tensor<?xf32> {mw.param}) -> f32 {
  %one = arith.constant 1 : index
  %three = arith.constant 3 : index
  // expected-error @below {{carries a value of type 'tensor<?xf32>', which the backward pass needs but cannot save}}
  %0 = scf.for %i = %one to %three step %one iter_args(%x = %w) -> tensor<?xf32> {
    %1 = math.sin %x : tensor<?xf32>
    scf.yield %1 : tensor<?xf32>
  }
  %2 = tensor.extract %0[%one] : tensor<?xf32>
  return %2 : f32
}

// -----

func.func private @random() -> f32
func.func @main(%w: f32 {mw.param}) -> f32 {
  %0 = mw.recompute -> f32 {
    // expected-error @below {{may have side effects, so the backward pass cannot compute it again}}
    %noise = func.call @random() : () -> f32
    %1 = arith.mulf %w, %noise : f32
    mw.yield %1 : f32
  }
  return %0 : f32
}

// -----

func.func @main(%x: f32, %w: f32 {mw.param}) -> f32 {
  // expected-error @below {{gives no gradient for a value from above that depends on a parameter}}
  %0 = mw.custom_gradient %x : (f32) -> f32 forward {
  ^bb0(%in: f32):
    // expected-note @below {{the value is used here}}
    %1 = arith.mulf %in, %w : f32
    mw.yield %1 : f32
  } backward {
  ^bb0(%out: f32, %dOut: f32):
    mw.yield %dOut : f32
  }
  return %0 : f32
}

// -----

func.func @main(%w: tensor<4xf32> {mw.param}, %init: tensor<2xf32>) -> f32 {
  // expected-error @below {{has no gradient, as it writes an element several times}}
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i floordiv 2)>], iterator_types = ["reduction"]}
      ins(%w : tensor<4xf32>) outs(%init : tensor<2xf32>) {
  ^bb0(%x: f32, %old: f32):
    linalg.yield %x : f32
  } -> tensor<2xf32>
  %one = arith.constant 1 : index
  %1 = tensor.extract %0[%one] : tensor<2xf32>
  return %1 : f32
}
