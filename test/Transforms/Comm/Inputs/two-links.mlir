// "tp" stays inside a node. Merged, a small sum would wait for a ring of 512
// across nodes, where the ring over "dp" has 64.
mw.mesh @mesh = <["dp"=64, "tp"=8]>

// CHECK-LABEL: @small
// CHECK-NEXT: mw.all_reduce sum %arg0 @mesh {"tp"}
// CHECK-NEXT: mw.all_reduce sum %0 @mesh {"dp"}
func.func @small(%a: tensor<8192xf32>) -> tensor<8192xf32> {
  %0 = mw.all_reduce sum %a @mesh {"tp"} : tensor<8192xf32>
  %1 = mw.all_reduce sum %0 @mesh {"dp"} : tensor<8192xf32>
  return %1 : tensor<8192xf32>
}

// CHECK-LABEL: @large
// CHECK-NEXT: mw.all_reduce sum %arg0 @mesh {"dp", "tp"}
// CHECK-NEXT: return
func.func @large(%a: tensor<4000000000xf32>) -> tensor<4000000000xf32> {
  %0 = mw.all_reduce sum %a @mesh {"tp"} : tensor<4000000000xf32>
  %1 = mw.all_reduce sum %0 @mesh {"dp"} : tensor<4000000000xf32>
  return %1 : tensor<4000000000xf32>
}
