// RUN: mw-opt %s --mw-prepare | FileCheck %s --check-prefix=APART
// RUN: mw-opt %s --mw-pipeline=grad | mw-opt | FileCheck %s --implicit-check-not=mw.all_ --implicit-check-not=mw.permute --implicit-check-not=mw.reduce_scatter
// RUN: mw-run %s --check --grad
// Neither 8 nor 4 columns divide by three, and one device has none of k and v.
// RUN: sed 's/"tp"=2/"tp"=3/' %s | mw-run - --check --grad

// A projection to q, k and v, which a plain split would scatter over the devices.
// All that is sent is the sum of the loss and that of the input's gradient.

// APART-LABEL: @main
// APART-SAME:    tensor<6x8xf32> {mw.chunks = {dim = 1 : i64, index = 0 : i64, sizes = [8, 4, 4]}, mw.name = "qkv[0]"
// APART-SAME:    tensor<6x4xf32> {mw.chunks = {dim = 1 : i64, index = 2 : i64, sizes = [8, 4, 4]}, mw.name = "qkv[2]"
// APART-SAME:    tensor<8xf32> {mw.chunks = {dim = 0 : i64, index = 0 : i64, sizes = [8, 4, 4]}, mw.name = "bias[0]"
// APART-NOT:     tensor.concat
// APART-NOT:     tensor.extract_slice

// CHECK-LABEL: @main
// CHECK-SAME:    tensor<6x8xf32> {mw.chunks = {dim = 1 : i64, sizes = [8, 4, 4]}, mw.global_type = tensor<6x16xf32>, mw.name = "qkv"
// CHECK-SAME:    tensor<8xf32> {mw.chunks = {dim = 0 : i64, sizes = [8, 4, 4]}, mw.global_type = tensor<16xf32>, mw.name = "bias"
// CHECK-SAME:    -> {{.*}} tensor<6x8xf32> {mw.chunks = {dim = 1 : i64, sizes = [8, 4, 4]}
// CHECK-COUNT-2: mw.all_reduce

mw.mesh @mesh = <["tp"=2]>

#rows = affine_map<(i, j) -> (i, j)>
#all = affine_map<(i, j) -> ()>

func.func @main(
    %x: tensor<5x6xf32> {mw.name = "x", mw.param, mw.sharding = #mw.sharding<@mesh, [{}, {}]>},
    %w: tensor<6x16xf32> {mw.name = "qkv", mw.param, mw.chunks = {dim = 1, sizes = [8, 4, 4]},
                          mw.sharding = #mw.sharding<@mesh, [{}, {"tp"}]>},
    %bias: tensor<16xf32> {mw.name = "bias", mw.param}) -> tensor<f32> {
  %empty = tensor.empty() : tensor<5x16xf32>
  %start = linalg.broadcast ins(%bias : tensor<16xf32>) outs(%empty : tensor<5x16xf32>) dimensions = [0]
  %product = linalg.matmul ins(%x, %w : tensor<5x6xf32>, tensor<6x16xf32>)
                           outs(%start : tensor<5x16xf32>) -> tensor<5x16xf32>
  %qkv = math.tanh %product : tensor<5x16xf32>
  %q = tensor.extract_slice %qkv[0, 0] [5, 8] [1, 1] : tensor<5x16xf32> to tensor<5x8xf32>
  %k = tensor.extract_slice %qkv[0, 8] [5, 4] [1, 1] : tensor<5x16xf32> to tensor<5x4xf32>
  %v = tensor.extract_slice %qkv[0, 12] [5, 4] [1, 1] : tensor<5x16xf32> to tensor<5x4xf32>

  %zero = arith.constant dense<0.0> : tensor<f32>
  %first = linalg.generic {indexing_maps = [#rows, #all], iterator_types = ["reduction", "reduction"]}
      ins(%q : tensor<5x8xf32>) outs(%zero : tensor<f32>) {
  ^bb0(%a: f32, %sum: f32):
    %square = arith.mulf %a, %a : f32
    %next = arith.addf %sum, %square : f32
    linalg.yield %next : f32
  } -> tensor<f32>
  %loss = linalg.generic {indexing_maps = [#rows, #rows, #all], iterator_types = ["reduction", "reduction"]}
      ins(%k, %v : tensor<5x4xf32>, tensor<5x4xf32>) outs(%first : tensor<f32>) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %both = arith.mulf %a, %b : f32
    %next = arith.addf %sum, %both : f32
    linalg.yield %next : f32
  } -> tensor<f32>
  return %loss : tensor<f32>
}
