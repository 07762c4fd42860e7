// A result that is tied to an argument gets its sharding, whoever chooses that.
// RUN: mw-opt %s --mw-prepare --mw-propagate | FileCheck %s --implicit-check-not=mw.like
// RUN: mw-opt %s --mw-prepare --mw-auto-shard=parameter-limit=2048 | FileCheck %s --check-prefixes=CHECK,LIMIT --implicit-check-not=mw.like
// RUN: mw-run %s --check
// RUN: mw-run %s --auto --check

// CHECK:      %arg1: tensor<32x32xf32> {mw.param, mw.sharding = [[LAYOUT:#mw.sharding<[^>]*>]]})
// CHECK-SAME: -> (tensor<64x32xf32> {{.*}}, tensor<32x32xf32> {mw.sharding = [[LAYOUT]]})
// LIMIT:      mw.reshard %arg1

mw.mesh @mesh = <["x"=2]>
!x = tensor<64x32xf32>
!w = tensor<32x32xf32>
func.func @main(%x: !x {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>}, %w: !w {mw.param})
    -> (!x {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>}, !w {mw.like = 1}) {
  %zeros = arith.constant dense<0.0> : !x
  %y = linalg.matmul ins(%x, %w : !x, !w) outs(%zeros : !x) -> !x
  %start = arith.constant dense<0.0> : !w
  %dw = linalg.matmul indexing_maps = [
      affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%x, %y : !x, !x) outs(%start : !w) -> !w
  return %y, %dw : !x, !w
}
