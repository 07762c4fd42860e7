// RUN: mw-opt %s --split-input-file --mw-strip-shardings --verify-diagnostics | FileCheck %s

mw.mesh @mesh = <["x"=2]>

// CHECK: @main(%arg0: tensor<4xf32> {mw.name = "w", mw.param}) -> tensor<4xf32> {
// CHECK-NEXT: %[[NEGATED:.*]] = arith.negf %arg0 : tensor<4xf32>
// CHECK-NEXT: return %[[NEGATED]]
func.func @main(%w: tensor<4xf32> {mw.name = "w", mw.param, mw.sharding = #mw.sharding<@mesh, [{}]>})
    -> (tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{}]>}) {
  %0 = mw.identity_fwd_allreduce_bwd hook %w @mesh {"x"} : tensor<4xf32>
  %1 = mw.sharding_constraint %0 <@mesh, [{"x"}]> : tensor<4xf32>
  %2 = arith.negf %1 {mw.sharding = #mw.sharding<@mesh, [{"x"}]>} : tensor<4xf32>
  %3 = mw.reshard %2 <@mesh, [{}]> : tensor<4xf32>
  return %3 : tensor<4xf32>
}

// -----

mw.mesh @mesh = <["x"=2]>

func.func @main() -> index {
  // expected-error @below {{belongs to one device's program, which has no unsharded form}}
  %0 = mw.axis_index @mesh {"x"}
  return %0 : index
}
