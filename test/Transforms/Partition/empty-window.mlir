// RUN: mw-opt %s --mw-pipeline | FileCheck %s

mw.mesh @mesh = <["x"=2]>

// A tensor with no elements cannot be sliced, not even along another dimension.
// CHECK-LABEL: func @main
// CHECK-NOT: tensor.extract_slice
// CHECK: return %{{.*}} : tensor<0x5xf32>
func.func @main(%a: tensor<0x6xf32> {mw.sharding = #mw.sharding<@mesh, [{}, {"x"}]>}, %fill: f32)
    -> (tensor<0x10xf32> {mw.sharding = #mw.sharding<@mesh, [{}, {"x"}]>}) {
  %0 = tensor.pad %a low[0, 3] high[0, 1] {
  ^bb0(%i: index, %j: index):
    tensor.yield %fill : f32
  } {mw.sharding = #mw.sharding<@mesh, [{}, {"x"}]>} : tensor<0x6xf32> to tensor<0x10xf32>
  return %0 : tensor<0x10xf32>
}
