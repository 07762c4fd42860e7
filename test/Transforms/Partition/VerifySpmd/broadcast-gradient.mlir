// The gradient of a broadcast is a mw.make_pending, but no partial sum.
// RUN: mw-opt %s --mw-pipeline=grad | FileCheck %s
// CHECK: mw.make_pending sum {{.*}} root 1

mw.mesh @mesh = <["x"=2]>

func.func @main(%w: tensor<1xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}]>})
    -> tensor<1xf32> attributes {mw.partitioned = @mesh} {
  %own = math.exp %w : tensor<1xf32>
  %last = mw.broadcast %own @mesh {"x"} root 1 : tensor<1xf32>
  return %last : tensor<1xf32>
}
