// An op that only prepares a total goes to the pass that adds to that total,
// though it stands at the start of the loop. A reshard is put there too.
// RUN: mw-opt %s --mw-pipeline="stages=pp" | FileCheck %s
// RUN: mw-run %s --stages=pp --check

// CHECK-LABEL: func.func private @main.stage0.forward
// CHECK-NOT:     math.
// CHECK-LABEL: func.func private @main.stage0.backward
// CHECK:         math.sin
// CHECK-LABEL: func.func private @main.stage1.forward
// CHECK:         math.tanh
// CHECK-LABEL: func.func private @main.stage1.backward
// CHECK:         math.cos

mw.mesh @mesh = <["pp"=2]>
!t = tensor<4x4xf32>
func.func @main(%w0: !t {mw.param}, %w1: !t {mw.param}, %xs: tensor<2x4x4xf32>)
    -> (!t, !t {mw.like = 0}, !t {mw.like = 1}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %zeros = arith.constant dense<0.0> : !t
  %sums:3 = scf.for %m = %c0 to %c2 step %c1
      iter_args(%loss = %zeros, %total0 = %zeros, %total1 = %zeros) -> (!t, !t, !t) {
    %oldLoss = math.tanh %loss : !t
    %old0 = math.sin %total0 : !t
    %old1 = math.cos %total1 : !t
    %x = tensor.extract_slice %xs[%m, 0, 0] [1, 4, 4] [1, 1, 1] : tensor<2x4x4xf32> to !t
    %made = linalg.matmul ins(%x, %w0 : !t, !t) outs(%zeros : !t) -> !t
    %h = mw.barrier %made {mw.cut} : !t
    %nextLoss = linalg.matmul ins(%h, %w1 : !t, !t) outs(%oldLoss : !t) -> !t
    %y = linalg.matmul ins(%h, %w1 : !t, !t) outs(%zeros : !t) -> !t
    %dy = mw.barrier %y : !t
    %next1 = linalg.matmul ins(%h, %dy : !t, !t) outs(%old1 : !t) -> !t
    %dh = linalg.matmul ins(%dy, %w1 : !t, !t) outs(%zeros : !t) -> !t
    %next0 = linalg.matmul ins(%x, %dh : !t, !t) outs(%old0 : !t) -> !t
    scf.yield %nextLoss, %next0, %next1 : !t, !t, !t
  } {mw.microbatches}
  return %sums#0, %sums#1, %sums#2 : !t, !t, !t
}
