// DEFINE: %{search} = --mw-prepare --mw-auto-shard=machine=%S/Inputs/slow.json
// RUN: mw-opt %s %{search} -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: mw-run %t.mlir --check

// The output is a program like any other: searching it again changes no choice.
// RUN: mw-opt %t.mlir %{search} | FileCheck %s

mw.mesh @mesh = <["x"=2, "y"=2]>
!t = tensor<32x32xf32>

// A closed sharding stays, an open one may grow, and a replicated axis stays out.
// CHECK-LABEL: func.func @main(
// CHECK-SAME: %arg0: tensor<32x32xf32> {mw.sharding = #mw.sharding<@mesh, [{}, {"y"}]>}
// CHECK-SAME: %arg1: tensor<32x32xf32> {mw.sharding = #mw.sharding<@mesh, [{"y"}, {"x"}]
// CHECK-SAME: %arg2: tensor<32x32xf32> {mw.sharding = #mw.sharding<@mesh, [{{[{}, "y]*}}]
// CHECK-SAME: -> (tensor<32x32xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>})
// CHECK-SAME: mw.search = {bound_s = {{.*}}, estimate_s =
func.func @main(%a: !t {mw.sharding = #mw.sharding<@mesh, [{}, {"y"}]>},
                %b: !t {mw.sharding = #mw.sharding<@mesh, [{"y"}, {?}]>},
                %c: !t {mw.sharding = #mw.sharding<@mesh, [{?}, {?}], replicated={"x"}>})
    -> (!t {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>}) {
  %zeros = arith.constant dense<0.0> : !t
  // CHECK: linalg.matmul {mw.sharding = #mw.sharding<@mesh, [{}, {"x"}], unreduced={"y"}>}
  %0 = linalg.matmul ins(%a, %b : !t, !t) outs(%zeros : !t) -> !t
  // CHECK: mw.sharding_constraint %{{.*}} <@mesh, [{"y", "x"}, {}]>
  %1 = mw.sharding_constraint %0 <@mesh, [{"y", "x"}, {}]> : !t
  // CHECK: math.tanh %{{.*}} {mw.sharding = #mw.sharding<@mesh, [{}, {}]>}
  %2 = math.tanh %1 {mw.sharding = #mw.sharding<@mesh, [{}, {}]>} : !t
  %3 = linalg.matmul ins(%2, %c : !t, !t) outs(%zeros : !t) -> !t
  return %3 : !t
}

// Two uses share one gather.
// CHECK-LABEL: func.func @shared(
// CHECK: %[[SHARED:.*]] = mw.reshard %arg0
// CHECK-NOT: mw.reshard %arg0
// CHECK-COUNT-2: linalg.matmul {{.*}} ins(%[[SHARED]],
#columns = #mw.sharding<@mesh, [{}, {"x", "y"}]>
func.func @shared(%a: !t {mw.sharding = #columns}, %b: !t {mw.sharding = #columns}, %c: !t {mw.sharding = #columns})
    -> (!t, !t) {
  %zeros = arith.constant dense<0.0> : !t
  %0 = linalg.matmul {mw.sharding = #columns} ins(%a, %b : !t, !t) outs(%zeros : !t) -> !t
  %1 = linalg.matmul {mw.sharding = #columns} ins(%a, %c : !t, !t) outs(%zeros : !t) -> !t
  return %0, %1 : !t, !t
}
