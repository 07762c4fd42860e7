// A framework's IR has lost its stopped gradients, so each of its marks is refused.
// DEFINE: %{refused} = 2>&1 | FileCheck %s --check-prefix=REFUSED
// RUN: sed 's/^module/& attributes {mhlo.num_replicas = 1 : i32}/' %s > %t
// RUN: not mw-opt %t --mw-grad 2>&1 | FileCheck %s --check-prefix=NAMED
// RUN: not mw-opt %t --mw-pipeline="grad auto" %{refused}
// RUN: not mw-run %t --steps 1 %{refused}
// RUN: mw-opt %t --mw-pipeline | not mw-run - --grad %{refused}
// RUN: sed 's/^module/& attributes {jax.uses_shape_polymorphism = false}/' %s | not mw-run - --grad %{refused}
// RUN: sed 's/mw.param/&, mhlo.layout_mode = "default"/' %s | not mw-run - --grad %{refused}
// RUN: sed 's/^module/& attributes {tf_saved_model.semantics}/' %s | not mw-run - --grad %{refused}
// RUN: sed 's/mw.param/&, onnx.name = "w"/' %s | not mw-run - --grad %{refused}
// RUN: sed 's/^  mw.mesh/sdy.mesh/' %s | not mw-run - --grad %{refused}
// RUN: sed '/private/s/{$/attributes {torch.assume_strict_symbolic_shapes} {/' %s | not mw-run - --grad %{refused}
// NAMED: error: cannot differentiate @main: a framework has lowered it, as 'mhlo.num_replicas' shows
// REFUSED: error: cannot differentiate @main: a framework has lowered it{{.*}}'differentiate-imported'

// RUN: mw-run %t --grad --auto --differentiate-imported --check | FileCheck %s
// RUN: mw-run %s --grad --check | FileCheck %s
// CHECK: check result1: ok

module {
  mw.mesh @mesh = <["x"=2]>
  func.func private @square(%w: tensor<f32>) -> tensor<f32> {
    %0 = arith.mulf %w, %w : tensor<f32>
    return %0 : tensor<f32>
  }
  func.func @main(%w: tensor<f32> {mw.param}) -> (tensor<f32> {jax.result_info = "loss"}) {
    %0 = call @square(%w) : (tensor<f32>) -> tensor<f32>
    return %0 : tensor<f32>
  }
}
