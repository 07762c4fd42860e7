// A row-parallel matmul by hand over "tp", while "dp" propagates through it.

// RUN: mw-opt %s | mw-opt | FileCheck %s --check-prefix=SYNTAX
// SYNTAX: mw.manual @mesh {"tp"} ins(%arg0 [{}, {"tp"}], %arg1 [{"tp"}, {}]) outs([{}, {}]) : (tensor<7x8xf32>, tensor<8x3xf32>) -> tensor<7x3xf32> {

// RUN: mw-opt %s --mw-prepare --mw-propagate --mw-insert-reshards --mw-insert-comm-actions -o %t
// RUN: FileCheck %s --check-prefix=GLOBAL < %t
// GLOBAL:      %arg1: tensor<8x3xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"tp"}, {}]>}
// GLOBAL:      mw.manual @mesh {"tp"} ins() outs([{}, {}])
// GLOBAL:      %[[GAIN:.*]] = mw.to_local %arg2 [{}, {}]
// GLOBAL-NEXT: mw.identity_fwd_allreduce_bwd hook %[[GAIN]] @mesh {"tp"}
// GLOBAL:      mw.to_local %{{.*}} [{}, {"tp"}] {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}]>} : tensor<7x8xf32> -> tensor<7x4xf32>
// GLOBAL:      mw.identity_fwd_allreduce_bwd before %{{.*}} @mesh {"dp"}
// GLOBAL:      mw.all_reduce sum %{{.*}} @mesh {"tp"} {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}]>}

// Running those passes again changes nothing.
// RUN: mw-opt %t --mw-insert-comm-actions | diff %t -

// RUN: mw-opt %s --mw-pipeline="schedule=false" | FileCheck %s --check-prefix=LOCAL --implicit-check-not=all_gather
// LOCAL: mw.manual_axes = {{.*}}{"tp"}
// LOCAL: linalg.matmul {{.*}} : tensor<4x4xf32>, tensor<4x3xf32>)
// LOCAL: mw.all_reduce sum %{{.*}} @mesh {"tp"} : tensor<4x3xf32>

// RUN: mw-run %s --grad --check
// RUN: mw-run %s --grad --check --auto
// RUN: mw-opt %s --mw-pipeline=grad | mw-run - --check

// RUN: not mw-opt %s --mw-propagate 2>&1 | FileCheck %s --check-prefix=EARLY
// EARLY: error: this manual region still splits its inputs and results itself; run mw-prepare first
// RUN: not mw-opt %s --mw-strip-shardings 2>&1 | FileCheck %s --check-prefix=STRIP
// STRIP: is in a manual region; run mw-emulate-manual first

mw.mesh @mesh = <["dp"=2, "tp"=2]>

func.func @main(%x: tensor<7x8xf32> {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {?}]>},
                %w: tensor<8x3xf32> {mw.param}, %gain: tensor<4x3xf32> {mw.param}) -> tensor<f32> {
  %y = mw.manual @mesh {"tp"} ins(%x [{}, {"tp"}], %w [{"tp"}, {}]) outs([{}, {}])
      : (tensor<7x8xf32>, tensor<8x3xf32>) -> tensor<7x3xf32> {
  ^bb0(%columns: tensor<7x4xf32>, %rows: tensor<4x3xf32>):
    %scaled = arith.mulf %rows, %gain : tensor<4x3xf32>
    %zeros = arith.constant dense<0.0> : tensor<7x3xf32>
    %part = linalg.matmul ins(%columns, %scaled : tensor<7x4xf32>, tensor<4x3xf32>) outs(%zeros : tensor<7x3xf32>) -> tensor<7x3xf32>
    // A device's own sum is a value like any other here.
    %bent = math.tanh %part : tensor<7x3xf32>
    %sum = mw.all_reduce sum %bent @mesh {"tp"} : tensor<7x3xf32>
    mw.return %sum : tensor<7x3xf32>
  }
  %squares = arith.mulf %y, %y : tensor<7x3xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%squares : tensor<7x3xf32>) outs(%zero : tensor<f32>) dimensions = [0, 1]
  return %loss : tensor<f32>
}
