// One layer of a stack that is split by layers comes from its owner.
// RUN: mw-opt %s --mw-pipeline=schedule=false | FileCheck %s --implicit-check-not=mw.all_
// RUN: mw-run %s --check
// RUN: mw-opt %s --mw-pipeline --mw-report -o /dev/null 2>&1 | FileCheck %s --check-prefix=SENT

// CHECK: scf.for
// CHECK:   mw.broadcast %[[LAYER:.*]] @mesh {"dp"} : tensor<8x8xf32>
// CHECK:   mw.broadcast %[[LAYER]] @mesh {"dp"} root 1
// CHECK:   mw.broadcast %[[LAYER]] @mesh {"dp"} root 2
// CHECK:   mw.broadcast %[[LAYER]] @mesh {"dp"} root 3
// SENT: sent {{.*}} in 7 launches
mw.mesh @mesh = <["dp"=4]>
!x = tensor<1024x8xf32>
func.func @main(%stack: tensor<7x8x8xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}, {}]>},
                %x: !x {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}]>}) -> !x {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c7 = arith.constant 7 : index
  %zeros = arith.constant dense<0.0> : !x
  %last = scf.for %i = %c0 to %c7 step %c1 iter_args(%h = %x) -> !x {
    %w = tensor.extract_slice %stack[%i, 0, 0] [1, 8, 8] [1, 1, 1] : tensor<7x8x8xf32> to tensor<8x8xf32>
    %next = linalg.matmul ins(%h, %w : !x, tensor<8x8xf32>) outs(%zeros : !x) -> !x
    scf.yield %next : !x
  }
  return %last : !x
}
