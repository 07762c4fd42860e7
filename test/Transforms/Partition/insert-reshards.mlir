// RUN: mw-opt %s --mw-insert-reshards | FileCheck %s

mw.mesh @mesh = <["x"=2, "y"=2]>
#rows = #mw.sharding<@mesh, [{"x"}, {}]>
#columns = #mw.sharding<@mesh, [{}, {"x"}]>

// The columns are needed first, but are only a slice of the gathered tensor.
// CHECK-LABEL: @uses_share_reshards
// CHECK-NEXT: %[[WHOLE:.*]] = mw.reshard %arg0 <@mesh, [{}, {}]>
// CHECK-NEXT: %[[COLUMNS:.*]] = mw.reshard %[[WHOLE]] <@mesh, [{}, {"x"}]>
// CHECK-NEXT: math.exp %[[COLUMNS]]
// CHECK-NEXT: math.sin %[[WHOLE]]
// CHECK-NEXT: math.cos %[[WHOLE]]
func.func @uses_share_reshards(%t: tensor<4x4xf32> {mw.sharding = #rows}) {
  math.exp %t {mw.sharding = #columns} : tensor<4x4xf32>
  math.sin %t : tensor<4x4xf32>
  math.cos %t : tensor<4x4xf32>
  return
}

// CHECK-LABEL: @loops_do_not_repeat_reshards
// CHECK-NEXT: mw.reshard %arg0 <@mesh, [{}, {}]>
// CHECK-NEXT: scf.for
// CHECK-NOT: mw.reshard
func.func @loops_do_not_repeat_reshards(%t: tensor<4x4xf32> {mw.sharding = #rows}, %n: index) {
  scf.for %i = %n to %n step %n {
    math.exp %t : tensor<4x4xf32>
  }
  return
}

// CHECK-LABEL: @constraints_go
// CHECK-NEXT: %[[MOVED:.*]] = mw.reshard %arg0 <@mesh, [{}, {"x"}]>
// CHECK-NEXT: return %[[MOVED]]
func.func @constraints_go(%t: tensor<4x4xf32> {mw.sharding = #rows}) -> (tensor<4x4xf32> {mw.sharding = #columns}) {
  %0 = mw.sharding_constraint %t <@mesh, [{"x"}, {}]> : tensor<4x4xf32>
  %1 = mw.sharding_constraint %0 <@mesh, [{}, {"x"}]> : tensor<4x4xf32>
  return %1 : tensor<4x4xf32>
}

// CHECK-LABEL: @an_accumulator_counts_once
// CHECK-NEXT: %[[RIGHT:.*]] = mw.reshard %arg1 <@mesh, [{"x"}, {}]>
// CHECK-NEXT: %[[START:.*]] = mw.reshard %arg2 <@mesh, [{}, {}], unreduced={"x"}>
// CHECK-NEXT: linalg.matmul {{.*}} ins(%arg0, %[[RIGHT]] : {{.*}} outs(%[[START]] :
func.func @an_accumulator_counts_once(%a: tensor<4x4xf32> {mw.sharding = #columns}, %b: tensor<4x4xf32>, %c: tensor<4x4xf32>) {
  linalg.matmul {mw.sharding = #mw.sharding<@mesh, [{}, {}], unreduced={"x"}>}
      ins(%a, %b : tensor<4x4xf32>, tensor<4x4xf32>) outs(%c : tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}

// A result is split as soon as it is made, but gathered only at the end.
// CHECK-LABEL: @results_stay_small
// CHECK-NEXT: %[[WHOLE:.*]] = math.exp
// CHECK-NEXT: mw.reshard %[[WHOLE]]
// CHECK-NEXT: %[[SPLIT:.*]] = math.log
// CHECK-NEXT: math.sin
// CHECK-NEXT: mw.reshard %[[SPLIT]]
func.func @results_stay_small(%a: tensor<4x4xf32>, %b: tensor<4x4xf32> {mw.sharding = #rows})
    -> (tensor<4x4xf32> {mw.sharding = #rows}, tensor<4x4xf32>, tensor<4x4xf32>) {
  %0 = math.exp %a : tensor<4x4xf32>
  %1 = math.log %b {mw.sharding = [#rows]} : tensor<4x4xf32>
  %2 = math.sin %a : tensor<4x4xf32>
  return %0, %1, %2 : tensor<4x4xf32>, tensor<4x4xf32>, tensor<4x4xf32>
}
