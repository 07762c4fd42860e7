// RUN: mw-opt %s --mw-pipeline | FileCheck %s --implicit-check-not=mw.all_reduce
// RUN: mw-run %s --check

mw.mesh @mesh = <["x"=2]>
#rows = #mw.sharding<@mesh, [{}, {"x"}]>
#blocks = #mw.sharding<@mesh, [{}, {"x"}, {}]>

// A device's one row looks like the dimension that the slice drops, which the
// product sums over. Yet the product is no partial sum.
// CHECK: tensor<2x1xf32> into tensor<3x1x1xf32>
func.func @main(%rows: tensor<2x2xf32> {mw.sharding = #rows}, %dest: tensor<3x2x1xf32> {mw.sharding = #blocks},
                %init: tensor<3x2x1xf32> {mw.sharding = #blocks}) -> (tensor<3x2x1xf32> {mw.sharding = #blocks}) {
  %lhs = tensor.insert_slice %rows into %dest[1, 0, 0] [2, 2, 1] [1, 1, 1] : tensor<2x2xf32> into tensor<3x2x1xf32>
  %empty = tensor.empty() : tensor<3x1x1xf32>
  %rhs = linalg.generic {indexing_maps = [affine_map<(b, k, n) -> (b, k, n)>],
                         iterator_types = ["parallel", "parallel", "parallel"]} outs(%empty : tensor<3x1x1xf32>) {
  ^bb0(%unused: f32):
    %index = linalg.index 0 : index
    %integer = arith.index_cast %index : index to i32
    %float = arith.sitofp %integer : i32 to f32
    linalg.yield %float : f32
  } -> tensor<3x1x1xf32>
  %product = linalg.batch_matmul ins(%lhs, %rhs : tensor<3x2x1xf32>, tensor<3x1x1xf32>)
                                 outs(%init : tensor<3x2x1xf32>) -> tensor<3x2x1xf32>
  return %product : tensor<3x2x1xf32>
}
