// Device 1 never leaves its loop, and cannot be stopped but by ending the tool.

// RUN: rm -rf %t && mkdir %t
// RUN: not mw-run %s --timeout=0.1 --save %t/never 2>&1 | FileCheck %s
// RUN: ls -A %t | count 0

mw.mesh @mesh = <["x"=2]>

func.func @main(%t: tensor<f32> {mw.param}) -> tensor<f32> attributes {mw.partitioned = @mesh} {
  %index = mw.axis_index @mesh {"x"}
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %odd = arith.constant 7 : index
  %0 = scf.while (%i = %index) : (index) -> index {
    %more = arith.cmpi ne, %i, %c0 : index
    scf.condition(%more) %i : index
  } do {
  ^bb0(%i: index):
    %next = arith.muli %i, %odd : index
    scf.yield %next : index
  }
  %done = arith.cmpi ult, %0, %c1 : index
  cf.assert %done, "the loop has a use"
  // CHECK: device 0{{.*}} mw.all_reduce at {{.*}}timeout.mlir:[[@LINE+1]]:8{{.*}}waiting for device 1
  %1 = mw.all_reduce sum %t @mesh {"x"} : tensor<f32>
  return %1 : tensor<f32>
}
