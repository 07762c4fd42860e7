// RUN: split-file %s %t
// RUN: mw-run %t/cube.mlir --check
// RUN: mw-opt %t/cube.mlir --mw-propagate --mw-insert-reshards --mw-partition | FileCheck %s --check-prefix=CUBE
// RUN: mw-run %t/swap.mlir --check
// RUN: mw-opt %t/swap.mlir --mw-pipeline | FileCheck %s --check-prefix=SWAP --implicit-check-not=mw.all_

//--- cube.mlir
// One exchange between two shards of 64 elements.
// CUBE: func.func
// CUBE-NEXT: mw.all_to_all {{.*}} : tensor<4x8x2xf32> -> tensor<8x1x8xf32>
// CUBE-NEXT: return
mw.mesh @mesh = <["x"=4, "y"=2]>
func.func @main(%t: tensor<8x8x8xf32> {mw.sharding = #mw.sharding<@mesh, [{"y"}, {}, {"x"}]>})
    -> (tensor<8x8x8xf32> {mw.sharding = #mw.sharding<@mesh, [{}, {"x", "y"}, {}]>}) {
  return %t : tensor<8x8x8xf32>
}

//--- swap.mlir
// SWAP: mw.permute %arg0 @mesh {"x", "y"} to {"y", "x"}
// SWAP-NOT: mw.permute
mw.mesh @mesh = <["x"=2, "y"=2]>
func.func @main(%t: tensor<4x4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}, {"y"}]>})
    -> (tensor<4x4xf32> {mw.sharding = #mw.sharding<@mesh, [{"y"}, {"x"}]>}) {
  return %t : tensor<4x4xf32>
}
