// RUN: split-file %s %t
// RUN: mw-opt %t/mean.mlir --mw-prepare --mw-split-batch=count=4 | FileCheck %s
// RUN: mw-run %t/mean.mlir --grad --microbatches=4 --zero=1 --check
// RUN: mw-run %t/mean.mlir --grad --microbatches=2 --loss-pieces=2 --check

// Every fourth row, so that each device reads its own. The sum of the weights
// needs no parameter, and is taken of the whole batch.
// CHECK:      %[[ROWS:.*]] = tensor.expand_shape %arg1 {{.*}} into tensor<4x4x1x8xf32>
// CHECK:      %[[SUM:.*]] = scf.for %[[M:.*]] = %{{.*}} iter_args
// CHECK-DAG:    mw.barrier %arg0
// CHECK-DAG:    tensor.extract_slice %[[ROWS]][0, %[[M]], 0, 0] [4, 1, 1, 8]
// CHECK:        linalg.matmul {{.*}} -> tensor<4x6xf32>
// CHECK:      } {mw.accumulates, mw.microbatches}
// CHECK:      %[[COUNT:.*]] = linalg.reduce {{.*}} ins(%arg2 : tensor<16x6xf32>)
// CHECK:      arith.divf %[[SUM]], %[[COUNT]]

// One loop runs both passes, and the gradient is reduced once, after it.
// RUN: mw-opt %t/mean.mlir --mw-pipeline="grad microbatches=4 schedule=false" | FileCheck %s --check-prefix=ONCE
// ONCE:     scf.for
// ONCE-NOT:   {{scf.for|mw.all_reduce}}
// ONCE:     } {mw.accumulates, mw.microbatches}
// ONCE-NOT: scf.for
// ONCE:     mw.all_reduce {{.*}} : tensor<8x6xf32>

// A loss that is not linear in the sum is still right.
// RUN: sed 's/arith.divf %all, %count/arith.mulf %all, %all/' %t/mean.mlir > %t/square.mlir
// RUN: mw-run %t/square.mlir --grad --microbatches=2 --check 2>&1 | FileCheck %s --check-prefix=TWICE
// TWICE: runs its forward pass twice
// TWICE: check passed

// RUN: not mw-run %t/mean.mlir --microbatches=3 2>&1 | grep "mean.mlir:4:.*3 does not divide its size, 16"
// RUN: not mw-run %t/mean.mlir --microbatches=0 2>&1 | grep "'microbatches' must be from 1"
// RUN: not mw-run %t/mean.mlir --loss-pieces=5 2>&1 | grep "cannot compute the loss in 5 pieces"
// RUN: not mw-run %t/mean.mlir --zero=4 2>&1 | grep "'zero' must be from 0 to 3"
// RUN: not mw-run %t/mean.mlir --grad --recompute=all 2>&1 | grep "selective, full or auto, not 'all'"
// RUN: not mw-run %t/mean.mlir --master-weights=i8 2>&1 | grep "must be bf16, f16, f32 or f64"

//--- mean.mlir
mw.mesh @mesh = <["dp"=2]>
!y = tensor<16x6xf32>
func.func @main(%w: tensor<8x6xf32> {mw.param},
                %x: tensor<16x8xf32> {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}]>},
                %weights: !y) -> tensor<f32> {
  %zeros = arith.constant dense<0.0> : !y
  %zero = arith.constant dense<0.0> : tensor<f32>
  %y = linalg.matmul ins(%x, %w : tensor<16x8xf32>, tensor<8x6xf32>) outs(%zeros : !y) -> !y
  %bent = math.tanh %y : !y
  %terms = arith.mulf %bent, %weights : !y
  %all = linalg.reduce {arith.addf} ins(%terms : !y) outs(%zero : tensor<f32>) dimensions = [0, 1]
  %count = linalg.reduce {arith.addf} ins(%weights : !y) outs(%zero : tensor<f32>) dimensions = [0, 1]
  %loss = arith.divf %all, %count : tensor<f32>
  return %loss : tensor<f32>
}

// Results with a row for each example are put together in their order.
// RUN: mw-run %t/rows.mlir --microbatches=2 --check

//--- rows.mlir
mw.mesh @mesh = <["dp"=2]>
func.func @main(%w: tensor<8x6xf32> {mw.param},
                %x: tensor<4x3x8xf32> {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}, {}]>}) -> tensor<12x6xf32> {
  %zeros = arith.constant dense<0.0> : tensor<12x6xf32>
  %flat = tensor.collapse_shape %x [[0, 1], [2]] : tensor<4x3x8xf32> into tensor<12x8xf32>
  %y = linalg.matmul ins(%flat, %w : tensor<12x8xf32>, tensor<8x6xf32>) outs(%zeros : tensor<12x6xf32>) -> tensor<12x6xf32>
  return %y : tensor<12x6xf32>
}

// RUN: mw-opt %t/pairs.mlir --mw-pipeline=microbatches=2 --verify-diagnostics

//--- pairs.mlir
mw.mesh @mesh = <["dp"=2]>
!x = tensor<8x8xf32>
// expected-note @below {{the batch is the first dimension of this argument}}
func.func @main(%w: !x {mw.param}, %x: !x) -> !x {
  %zeros = arith.constant dense<0.0> : !x
  %y = linalg.matmul ins(%x, %w : !x, !x) outs(%zeros : !x) -> !x
  // expected-error @below {{cannot split the batch into 2 micro-batches: 'linalg.matmul' combines elements of different parts}}
  %pairs = linalg.matmul ins(%y, %y : !x, !x) outs(%zeros : !x) -> !x
  return %pairs : !x
}
