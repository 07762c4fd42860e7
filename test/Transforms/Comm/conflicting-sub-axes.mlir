// RUN: mw-opt %s --mw-optimize-comm | FileCheck %s

mw.mesh @mesh = <["x"=6]>

// The two sub-axes conflict and are equally large, but group other devices, so
// the pair is no reduce-scatter.
// CHECK: mw.all_reduce sum %{{.*}} @mesh {"x":(1)2}
// CHECK: mw.local_slice %{{.*}} @mesh [{"x":(3)2}]
func.func @main(%partial: tensor<4xf32>) -> tensor<2xf32> attributes {mw.partitioned = @mesh} {
  %sum = mw.all_reduce sum %partial @mesh {"x":(1)2} : tensor<4xf32>
  %half = mw.local_slice %sum @mesh [{"x":(3)2}] : tensor<4xf32> -> tensor<2xf32>
  return %half : tensor<2xf32>
}
