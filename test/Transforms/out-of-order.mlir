// RUN: mw-opt %s --mw-partition --verify-diagnostics
// RUN: mw-opt %s --mw-insert-comm-actions --verify-diagnostics
// RUN: not mw-opt %s --mw-pipeline=machine=h1000 2>&1 | FileCheck %s

// CHECK: machine 'h1000' is neither a readable file nor a preset (a100-40gb, a100-pcie, a100, b200, h100, h200)

mw.mesh @mesh = <["x"=2]>
func.func @main(%t: tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>}) {
  // expected-error @below {{run mw-insert-reshards first}}
  math.exp %t : tensor<4xf32>
  return
}
