// RUN: mw-opt %s --mw-legalize-comm --mw-schedule-comm | mw-opt | FileCheck %s
// RUN: mw-opt %s --mw-legalize-comm --mw-schedule-comm=bucket-bytes=128 | FileCheck %s --check-prefix=BUCKET
// RUN: mw-opt %s --mw-legalize-comm --mw-schedule-comm="bucket-bytes=64 overlap-bytes=192" | FileCheck %s --check-prefix=TIGHT
// RUN: mw-opt %s --mw-legalize-comm --mw-schedule-comm=overlap-bytes=0 | not grep mw.start
// RUN: %python %S/Inputs/same_results.py %s --mw-legalize-comm --mw-schedule-comm
// RUN: %python %S/Inputs/same_results.py %s --mw-legalize-comm --mw-schedule-comm="bucket-bytes=64 overlap-bytes=192"

mw.mesh @mesh = <["x"=2, "y"=2]>

// CHECK-LABEL: @nothing_to_gain
// CHECK-NEXT: mw.all_reduce
// CHECK-NEXT: linalg.matmul
func.func @nothing_to_gain(%a: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = mw.all_reduce sum %a @mesh {"x"} : tensor<4x4xf32>
  %1 = linalg.matmul ins(%0, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %1 : tensor<4x4xf32>
}

// The second product could overwrite the first, were that not being sent.
// CHECK-LABEL: @overlap
// CHECK-NEXT: %[[SENT:.*]] = linalg.matmul
// CHECK-NEXT: %[[START:.*]] = mw.start %[[SENT]] : (tensor<4x4xf32>) -> tensor<4x4xf32> {
// CHECK-NEXT: ^bb0(%[[IN:.*]]: tensor<4x4xf32>):
// CHECK-NEXT:   %[[OUT:.*]] = mw.all_reduce sum %[[IN]]
// CHECK-NEXT:   mw.in_flight %[[OUT]]
// CHECK-NEXT: }
// CHECK-NEXT: linalg.matmul
// CHECK-NEXT: %[[SUM:.*]] = mw.wait %[[START]] releases %[[SENT]]
// CHECK-NEXT: math.sin %[[SUM]]
func.func @overlap(%a: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = linalg.matmul ins(%a, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  %1 = mw.all_reduce sum %0 @mesh {"x"} : tensor<4x4xf32>
  %2 = linalg.matmul ins(%a, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs(%0 : tensor<4x4xf32>) -> tensor<4x4xf32>
  %3 = math.sin %1 : tensor<4x4xf32>
  %4 = arith.mulf %2, %3 : tensor<4x4xf32>
  return %4 : tensor<4x4xf32>
}

// Packing moves with the collectives, and a strided operand is copied.
// CHECK-LABEL: @group
// CHECK: mw.start
// CHECK-NEXT: ^bb0
// CHECK-NEXT:   mw.all_gather
// CHECK-NEXT:   mw.permute
// CHECK-NEXT:   mw.broadcast
// CHECK-NEXT:   mw.all_to_all
// CHECK-NEXT:   mw.in_flight
// CHECK: mw.wait
// CHECK: linalg.transpose
func.func @group(%a: tensor<4x4xf32>) -> (tensor<4x8xf32>, tensor<4x4xf32>, tensor<4x2xf32>, tensor<8x2xf32>) {
  %0 = mw.all_gather %a @mesh [{}, {"x"}] : tensor<4x4xf32> -> tensor<4x8xf32>
  %1 = mw.permute %a @mesh {"y"} to {"y"} shift 1 : tensor<4x4xf32>
  %2 = tensor.extract_slice %a[0, 1] [4, 2] [1, 1] : tensor<4x4xf32> to tensor<4x2xf32>
  %3 = mw.broadcast %2 @mesh {"x", "y"} root 1 : tensor<4x2xf32>
  %4 = mw.all_to_all %a @mesh concat [{"x"}, {}] split [{}, {"x"}] : tensor<4x4xf32> -> tensor<8x2xf32>
  return %0, %1, %3, %4 : tensor<4x8xf32>, tensor<4x4xf32>, tensor<4x2xf32>, tensor<8x2xf32>
}

// With room for one gather ahead, each runs during the product before its own.
// TIGHT-LABEL: @prefetch
// TIGHT-NEXT: mw.all_gather %arg1
// TIGHT-NEXT: mw.start %arg2 :
// TIGHT: linalg.matmul
// TIGHT-NEXT: mw.wait
// TIGHT-NEXT: mw.start %arg3 :
// TIGHT: linalg.matmul
// TIGHT-NEXT: mw.wait
// TIGHT-NEXT: linalg.matmul
// CHECK-LABEL: @prefetch
// CHECK-NEXT: mw.start %arg1, %arg2, %arg3 :
func.func @prefetch(%a: tensor<4x4xf32>, %u: tensor<2x4xf32>, %v: tensor<2x4xf32>, %w: tensor<2x4xf32>) -> tensor<4x4xf32> {
  %0 = mw.all_gather %u @mesh [{"x"}, {}] : tensor<2x4xf32> -> tensor<4x4xf32>
  %1 = linalg.matmul ins(%a, %0 : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  %2 = mw.all_gather %v @mesh [{"x"}, {}] : tensor<2x4xf32> -> tensor<4x4xf32>
  %3 = linalg.matmul ins(%1, %2 : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  %4 = mw.all_gather %w @mesh [{"x"}, {}] : tensor<2x4xf32> -> tensor<4x4xf32>
  %5 = linalg.matmul ins(%3, %4 : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %5 : tensor<4x4xf32>
}

// The second gather of a weight is fetched ahead too. Its barrier then waits for
// an earlier value.
// CHECK-LABEL: @regather
// CHECK: %[[FIRST:.*]] = linalg.matmul
// CHECK: %[[LATE:.*]]:2 = mw.barrier %arg1, %[[FIRST]]
// CHECK-NEXT: %[[START:.*]] = mw.start %[[LATE]]#0
// CHECK: linalg.matmul
// CHECK-NEXT: mw.wait %[[START]]
// CHECK-NEXT: linalg.matmul
func.func @regather(%a: tensor<4x4xf32>, %w: tensor<2x4xf32>) -> tensor<4x4xf32> {
  %0 = linalg.matmul ins(%a, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  %1 = mw.all_gather %w @mesh [{"x"}, {}] : tensor<2x4xf32> -> tensor<4x4xf32>
  %2 = linalg.matmul ins(%0, %1 : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  %late:2 = mw.barrier %w, %2 : tensor<2x4xf32>, tensor<4x4xf32>
  %3 = mw.all_gather %late#0 @mesh [{"x"}, {}] : tensor<2x4xf32> -> tensor<4x4xf32>
  %4 = linalg.matmul ins(%2, %3 : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %4 : tensor<4x4xf32>
}

// Nor do whole gradients pile up beside it: one is in flight at a time.
// CHECK-LABEL: @regather_with_gradients
// CHECK: mw.start
// CHECK-NEXT: ^bb0
// CHECK-NEXT: mw.reduce_scatter
// CHECK-NEXT: mw.in_flight
func.func @regather_with_gradients(%a: tensor<4x4xf32>, %w: tensor<2x4xf32>) -> (tensor<2x4xf32>, tensor<2x4xf32>) {
  %late:2 = mw.barrier %w, %a : tensor<2x4xf32>, tensor<4x4xf32>
  %0 = mw.all_gather %late#0 @mesh [{"x"}, {}] : tensor<2x4xf32> -> tensor<4x4xf32>
  %1 = linalg.matmul ins(%a, %0 : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  %2 = mw.reduce_scatter sum %1 @mesh [{"x"}, {}] : tensor<4x4xf32> -> tensor<2x4xf32>
  %3 = linalg.matmul ins(%a, %1 : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  %4 = mw.reduce_scatter sum %3 @mesh [{"x"}, {}] : tensor<4x4xf32> -> tensor<2x4xf32>
  return %2, %4 : tensor<2x4xf32>, tensor<2x4xf32>
}

// A bucket of two starts as soon as it is full. What follows from it comes last.
// BUCKET-LABEL: @gradients
// BUCKET-NEXT: %[[A:.*]] = linalg.matmul
// BUCKET-NEXT: %[[B:.*]] = linalg.matmul
// BUCKET-NEXT: %[[FIRST:.*]]:2 = mw.start %[[A]], %[[B]] :
// BUCKET-COUNT-2: linalg.matmul
// BUCKET-NEXT: %[[BLOCKS:.*]]:2 = mw.wait %[[FIRST]]#0, %[[FIRST]]#1
// BUCKET-NEXT: mw.start %[[BLOCKS]]#0, %[[BLOCKS]]#1, %{{[0-9]+}} :
// BUCKET-COUNT-3: mw.all_reduce
func.func @gradients(%a: tensor<4x4xf32>) -> (tensor<2x4xf32>, tensor<2x4xf32>, tensor<4x4xf32>) {
  %0 = linalg.matmul ins(%a, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  %1 = mw.reduce_scatter sum %0 @mesh [{"x"}, {}] : tensor<4x4xf32> -> tensor<2x4xf32>
  %2 = mw.all_reduce sum %1 @mesh {"y"} : tensor<2x4xf32>
  %3 = linalg.matmul ins(%0, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  %4 = mw.reduce_scatter sum %3 @mesh [{"x"}, {}] : tensor<4x4xf32> -> tensor<2x4xf32>
  %5 = mw.all_reduce sum %4 @mesh {"y"} : tensor<2x4xf32>
  %6 = linalg.matmul ins(%3, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  %7 = linalg.matmul ins(%6, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  %8 = mw.all_reduce sum %7 @mesh {"y"} : tensor<4x4xf32>
  return %2, %5, %8 : tensor<2x4xf32>, tensor<2x4xf32>, tensor<4x4xf32>
}

// CHECK-LABEL: @loop
// CHECK: %[[OUTER:.*]] = mw.start %arg0
// CHECK: scf.for
// CHECK-NEXT: %[[INNER:.*]] = mw.start
// CHECK: linalg.matmul
// CHECK-NEXT: mw.wait %[[INNER]]
// CHECK: scf.yield
// CHECK: mw.wait %[[OUTER]]
func.func @loop(%a: tensor<4x4xf32>) -> (tensor<4x4xf32>, tensor<4x4xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %0 = mw.all_reduce sum %a @mesh {"y"} : tensor<4x4xf32>
  %1:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%block = %a, %sum = %a) -> (tensor<4x4xf32>, tensor<4x4xf32>) {
    %2 = linalg.matmul ins(%a, %block : tensor<4x4xf32>, tensor<4x4xf32>) outs(%sum : tensor<4x4xf32>) -> tensor<4x4xf32>
    %3 = mw.permute %block @mesh {"x"} to {"x"} shift 1 wrap : tensor<4x4xf32>
    scf.yield %3, %2 : tensor<4x4xf32>, tensor<4x4xf32>
  }
  return %0, %1#1 : tensor<4x4xf32>, tensor<4x4xf32>
}
