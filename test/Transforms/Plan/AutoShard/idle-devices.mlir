// A split may have more blocks than elements.
// DEFINE: %{machine} = machine=%S/Inputs/slow.json
// RUN: mw-opt %s --mw-pipeline="auto %{machine}" \
// RUN:   | FileCheck %s --implicit-check-not=mw.all_ --implicit-check-not=mw.reduce_scatter
// RUN: mw-run %s --auto --%{machine} --check

mw.mesh @mesh = <["x"=8]>
#whole = #mw.sharding<@mesh, [{}, {}]>
#rows = #mw.sharding<@mesh, [{"x"}, {}]>

// The data stays where it is.
// CHECK-LABEL: func.func @main(
// CHECK: linalg.matmul {{.*}} -> tensor<1x4xf32>
func.func @main(%x: tensor<3x4xf32> {mw.sharding = #rows}, %w: tensor<4x4xf32> {mw.sharding = #whole}) -> tensor<3x4xf32> {
  %zeros = arith.constant dense<0.0> : tensor<3x4xf32>
  %0 = linalg.matmul ins(%x, %w : tensor<3x4xf32>, tensor<4x4xf32>) outs(%zeros : tensor<3x4xf32>) -> tensor<3x4xf32>
  return %0 : tensor<3x4xf32>
}

// Seven devices at work beat one.
// CHECK-LABEL: func.func @open(
// CHECK: linalg.matmul {{.*}} -> tensor<1x2xf32>
func.func @open(%x: tensor<7x2xf32>, %w: tensor<2x2xf32> {mw.sharding = #whole}) -> tensor<7x2xf32> {
  %zeros = arith.constant dense<0.0> : tensor<7x2xf32>
  %0 = linalg.matmul ins(%x, %w : tensor<7x2xf32>, tensor<2x2xf32>) outs(%zeros : tensor<7x2xf32>) -> tensor<7x2xf32>
  return %0 : tensor<7x2xf32>
}
