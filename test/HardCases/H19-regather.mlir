// RUN: mw-run %s --grad --regather --check
// RUN: mw-opt %s --mw-pipeline="grad regather schedule=false" --canonicalize --cse \
// RUN:   | FileCheck %s --implicit-check-not="tensor<8x8xf32>) outs" --implicit-check-not=mw.all_gather
// RUN: mw-opt %s --mw-pipeline=grad | FileCheck %s --check-prefix=KEEP

// Only the contraction that follows a gather reads its weight, so one whole
// weight is live at a time.
// CHECK: %[[WHOLE:.*]] = mw.all_gather %arg1
// CHECK-NEXT: %[[W:.*]] = mw.identity_fwd_allreduce_bwd hook %[[WHOLE]]
// CHECK: linalg.matmul ins(%{{.*}}, %[[W]] : {{.*}} outs
// CHECK: %[[WHOLE:.*]] = mw.all_gather %arg2
// CHECK-NEXT: %[[W:.*]] = mw.identity_fwd_allreduce_bwd hook %[[WHOLE]]
// CHECK: linalg.matmul ins(%{{.*}}, %[[W]] : {{.*}} outs
// CHECK: %[[WHOLE:.*]] = mw.all_gather %arg3
// CHECK-NEXT: %[[W:.*]] = mw.identity_fwd_allreduce_bwd hook %[[WHOLE]]
// CHECK: linalg.matmul ins(%{{.*}}, %[[W]] : {{.*}} outs
// CHECK: %[[WHOLE:.*]] = mw.all_gather %arg4
// CHECK-NEXT: %[[W:.*]] = mw.identity_fwd_allreduce_bwd hook %[[WHOLE]]
// CHECK: linalg.matmul ins(%{{.*}}, %[[W]] : {{.*}} outs

// The second gathers outlast CSE, and each waits for the cotangent it is to meet.
// CHECK: %[[LATE:.*]]:2 = mw.barrier %arg4,
// CHECK-NEXT: %[[WHOLE:.*]] = mw.all_gather %[[LATE]]#0
// CHECK-NEXT: %[[W:.*]] = mw.identity_fwd_allreduce_bwd hook %[[WHOLE]]
// CHECK: ins(%{{.*}}, %[[W]] : {{.*}} outs
// CHECK: mw.reduce_scatter sum {{.*}} -> tensor<2x8xf32>
// CHECK: %[[LATE:.*]]:2 = mw.barrier %arg3,
// CHECK-NEXT: %[[WHOLE:.*]] = mw.all_gather %[[LATE]]#0
// CHECK-NEXT: %[[W:.*]] = mw.identity_fwd_allreduce_bwd hook %[[WHOLE]]
// CHECK: ins(%{{.*}}, %[[W]] : {{.*}} outs
// CHECK: mw.reduce_scatter sum {{.*}} -> tensor<2x8xf32>
// CHECK: %[[LATE:.*]]:2 = mw.barrier %arg2,
// CHECK-NEXT: %[[WHOLE:.*]] = mw.all_gather %[[LATE]]#0
// CHECK-NEXT: %[[W:.*]] = mw.identity_fwd_allreduce_bwd hook %[[WHOLE]]
// CHECK: ins(%{{.*}}, %[[W]] : {{.*}} outs
// CHECK: mw.reduce_scatter sum {{.*}} -> tensor<2x8xf32>
// CHECK: %[[LATE:.*]]:2 = mw.barrier %arg1,
// CHECK-NEXT: %[[WHOLE:.*]] = mw.all_gather %[[LATE]]#0
// CHECK-NEXT: %[[W:.*]] = mw.identity_fwd_allreduce_bwd hook %[[WHOLE]]
// CHECK: ins(%{{.*}}, %[[W]] : {{.*}} outs
// CHECK: mw.reduce_scatter sum {{.*}} -> tensor<2x8xf32>

// Scheduling fetches one weight ahead, and no more.
// RUN: mw-opt %s --mw-pipeline="grad regather" --cse \
// RUN:   | FileCheck %s --check-prefix=SCHEDULED --implicit-check-not=mw.all_gather
// SCHEDULED: mw.start %arg1, %arg2 :
// SCHEDULED-COUNT-2: mw.all_gather
// SCHEDULED: linalg.matmul
// SCHEDULED: mw.start %arg3 :
// SCHEDULED: mw.all_gather
// SCHEDULED: linalg.matmul
// SCHEDULED: mw.start %arg4 :
// SCHEDULED: mw.all_gather
// SCHEDULED-COUNT-2: linalg.matmul
// SCHEDULED: mw.barrier %arg4,
// SCHEDULED-NEXT: mw.barrier %arg3,
// SCHEDULED-COUNT-2: mw.all_gather
// SCHEDULED: mw.barrier %arg2,
// SCHEDULED: mw.all_gather
// SCHEDULED: mw.barrier %arg1,
// SCHEDULED: mw.all_gather

// KEEP-COUNT-4: mw.all_gather
// KEEP-NOT: mw.all_gather

mw.mesh @mesh = <["x"=4]>
!t = tensor<8x8xf32>
#rows = #mw.sharding<@mesh, [{"x"}, {}]>

func.func @main(%x: !t {mw.param, mw.sharding = #rows}, %w0: !t {mw.param, mw.sharding = #rows}, %w1: !t {mw.param, mw.sharding = #rows},
                %w2: !t {mw.param, mw.sharding = #rows}, %w3: !t {mw.param, mw.sharding = #rows}) -> tensor<f32> {
  %zeros = arith.constant dense<0.0> : !t
  %0 = linalg.matmul {mw.sharding = #rows} ins(%x, %w0 : !t, !t) outs(%zeros : !t) -> !t
  %1 = linalg.matmul {mw.sharding = #rows} ins(%0, %w1 : !t, !t) outs(%zeros : !t) -> !t
  %2 = linalg.matmul {mw.sharding = #rows} ins(%1, %w2 : !t, !t) outs(%zeros : !t) -> !t
  %3 = linalg.matmul {mw.sharding = #rows} ins(%2, %w3 : !t, !t) outs(%zeros : !t) -> !t
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%3 : !t) outs(%zero : tensor<f32>) dimensions = [0, 1]
  return %loss : tensor<f32>
}
