// RUN: mw-opt %s --verify-roundtrip | FileCheck %s

module attributes {mw.stages = {axis = "pp", microbatches = 2, ranks = 2, schedule = "1f1b", stages = 2}} {
  mw.mesh @mesh = <["pp"=2]>

  func.func @main() attributes {mw.partitioned = @mesh} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    scf.for %m = %c0 to %c2 step %c1 {
      // A pass that sends nothing, before one that receives.
      //      CHECK: mw.end_pass{{$}}
      // CHECK-NEXT: %[[X:.*]] = mw.begin_pass forward 1 : tensor<4xf32>
      // CHECK-NEXT: mw.end_pass sends %[[X]] : tensor<4xf32>
      mw.begin_pass forward 0
      mw.end_pass
      %x = mw.begin_pass forward 1 : tensor<4xf32>
      mw.end_pass sends %x : tensor<4xf32>
    } {mw.microbatches}
    return
  }
}
