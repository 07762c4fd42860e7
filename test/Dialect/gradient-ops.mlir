// RUN: mw-opt %s --split-input-file --verify-diagnostics --verify-roundtrip | FileCheck %s

// CHECK-LABEL: @valid
func.func @valid(%t: tensor<4xf32>, %s: f32) {
  // CHECK: mw.stop_gradient %{{.*}} : tensor<4xf32>
  %0 = mw.stop_gradient %t : tensor<4xf32>
  // CHECK: mw.barrier %{{.*}}, %{{.*}} : tensor<4xf32>, f32
  %1:2 = mw.barrier %t, %s : tensor<4xf32>, f32
  // CHECK: mw.recompute -> tensor<4xf32>, f32 {
  %2:2 = mw.recompute -> tensor<4xf32>, f32 {
    mw.yield %t, %s : tensor<4xf32>, f32
  }
  // CHECK: mw.custom_gradient %{{.*}} : (f32) -> tensor<4xf32> forward {
  // CHECK: } backward {
  %3 = mw.custom_gradient %s : (f32) -> tensor<4xf32> forward {
  ^bb0(%in: f32):
    mw.yield %t : tensor<4xf32>
  } backward {
  ^bb0(%out: tensor<4xf32>, %dOut: tensor<4xf32>):
    mw.yield %s : f32
  }
  return
}

// -----

func.func @wrong_yield(%s: f32) {
  %0 = mw.recompute -> f64 {
    // expected-error @below {{must yield ('f64'), not ('f32')}}
    mw.yield %s : f32
  }
  return
}

// -----

func.func @wrong_terminator() {
  // expected-error @below {{expects its body to end in 'mw.yield'}}
  %0 = mw.recompute -> f64 {
    llvm.unreachable
  }
  return
}

// -----

func.func @no_cotangent(%s: f32) {
  // expected-error @below {{expects its backward region to take ('f32', 'f32'), not ('f32')}}
  %0 = mw.custom_gradient %s : (f32) -> f32 forward {
  ^bb0(%in: f32):
    mw.yield %in : f32
  } backward {
  ^bb0(%out: f32):
    mw.yield %out : f32
  }
  return
}

// -----

mw.mesh @mesh = <["x"=2]>
func.func @unreduced(%t: tensor<f32>) {
  // expected-error @below {{cannot take or return an unreduced tensor}}
  %0 = mw.custom_gradient %t {mw.sharding = #mw.sharding<@mesh, [], unreduced={"x"}>} : (tensor<f32>) -> tensor<f32> forward {
  ^bb0(%in: tensor<f32>):
    mw.yield %in : tensor<f32>
  } backward {
  ^bb0(%out: tensor<f32>, %dOut: tensor<f32>):
    mw.yield %dOut : tensor<f32>
  }
  return
}
