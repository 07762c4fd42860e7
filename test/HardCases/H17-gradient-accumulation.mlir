// RUN: mw-run %s --check --print | tr -d '[]' | FileCheck %s
// RUN: mw-opt %s --mw-pipeline | FileCheck %s --check-prefix=IR --implicit-check-not=mw.all_ --implicit-check-not=mw.reduce_scatter

// Four microbatches of four rows each add 16 to a start of 100.
// CHECK: result0: tensor<2x2xf32> = 116, 116, 116, 116{{$}}
// IR: mw.make_pending sum
// IR: scf.for
// IR: scf.yield
// IR: mw.all_reduce sum

mw.mesh @mesh = <["x"=2]>

func.func @main() -> (tensor<2x2xf32> {mw.sharding = #mw.sharding<@mesh, [{}, {}]>}) {
  %ones = arith.constant dense<1.0> : tensor<4x4x2xf32>
  %magnitudes = math.absf %ones : tensor<4x4x2xf32>
  %batches = mw.sharding_constraint %magnitudes <@mesh, [{}, {"x"}, {}]> : tensor<4x4x2xf32>
  %start = arith.constant dense<100.0> : tensor<2x2xf32>
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %total = scf.for %i = %c0 to %c4 step %c1 iter_args(%sum = %start) -> tensor<2x2xf32> {
    %batch = tensor.extract_slice %batches[%i, 0, 0] [1, 4, 2] [1, 1, 1] : tensor<4x4x2xf32> to tensor<4x2xf32>
    %next = linalg.contract
        indexing_maps = [affine_map<(m, n, b) -> (b, m)>, affine_map<(m, n, b) -> (b, n)>, affine_map<(m, n, b) -> (m, n)>]
        ins(%batch, %batch : tensor<4x2xf32>, tensor<4x2xf32>) outs(%sum : tensor<2x2xf32>) -> tensor<2x2xf32>
    scf.yield %next : tensor<2x2xf32>
  }
  return %total : tensor<2x2xf32>
}
