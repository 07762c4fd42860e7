// Fewer bytes sent do not justify a whole stack, or the whole batch, on each device.
// RUN: mw-opt %s --split-input-file --mw-pipeline="legalize=false schedule=false" | FileCheck %s

// One gather before both loops would send half as much.
// CHECK-LABEL: @two_loops
// CHECK-NOT:   mw.all_gather
// CHECK:       scf.for
// CHECK:         mw.all_gather {{.*}} -> tensor<8x8xf32>
// CHECK:       scf.for
// CHECK:         mw.all_gather {{.*}} -> tensor<8x8xf32>
mw.mesh @mesh = <["dp"=4]>
!x = tensor<1024x8xf32>
func.func @two_loops(%stack: tensor<6x8x8xf32> {mw.sharding = #mw.sharding<@mesh, [{}, {"dp"}, {}]>},
                     %x: !x {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}]>}) -> !x {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %zeros = arith.constant dense<0.0> : !x
  %first = scf.for %i = %c0 to %c6 step %c1 iter_args(%h = %x) -> !x {
    %w = tensor.extract_slice %stack[%i, 0, 0] [1, 8, 8] [1, 1, 1] : tensor<6x8x8xf32> to tensor<8x8xf32>
    %next = linalg.matmul ins(%h, %w : !x, tensor<8x8xf32>) outs(%zeros : !x) -> !x
    scf.yield %next : !x
  }
  %second = scf.for %i = %c0 to %c6 step %c1 iter_args(%h = %first) -> !x {
    %w = tensor.extract_slice %stack[%i, 0, 0] [1, 8, 8] [1, 1, 1] : tensor<6x8x8xf32> to tensor<8x8xf32>
    %next = linalg.matmul ins(%h, %w : !x, tensor<8x8xf32>) outs(%zeros : !x) -> !x
    scf.yield %next : !x
  }
  return %second : !x
}
