// RUN: mw-opt %s --mw-optimize-comm | FileCheck %s
// RUN: mw-opt %s --mw-optimize-comm --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s --check-prefix=LOC
// RUN: %python %S/Inputs/same_results.py %s --mw-optimize-comm

mw.mesh @mesh = <["x"=2, "y"=2]>

// CHECK-LABEL: @tree
// CHECK: %[[AB:.*]] = linalg.generic {{.*}} ins(%arg0, %arg1 :
// CHECK: %[[ABC:.*]] = linalg.generic {{.*}} ins(%[[AB]], %arg2 :
// CHECK: %[[SUM:.*]] = mw.all_reduce sum %[[ABC]] @mesh {"x"}
// CHECK: linalg.generic {{.*}} ins(%arg3, %[[SUM]] :
// LOC-LABEL: @tree
// LOC: mw.all_reduce
// LOC-DAG: "q"
// LOC-DAG: "k"
// LOC-DAG: "v"
// LOC-NOT: mw.all_reduce
// LOC-LABEL: @chains
func.func @tree(%a: tensor<4xf32>, %b: tensor<4xf32>, %c: tensor<4xf32>, %residual: tensor<4xf32>) -> tensor<4xf32> {
  %q = mw.all_reduce sum %a @mesh {"x"} : tensor<4xf32> loc("q")
  %0 = arith.addf %residual, %q : tensor<4xf32>
  %k = mw.all_reduce sum %b @mesh {"x"} : tensor<4xf32> loc("k")
  %empty = tensor.empty() : tensor<4xf32>
  %1 = linalg.add ins(%0, %k : tensor<4xf32>, tensor<4xf32>) outs(%empty : tensor<4xf32>) -> tensor<4xf32>
  %v = mw.all_reduce sum %c @mesh {"x"} : tensor<4xf32> loc("v")
  %2 = arith.addf %1, %v : tensor<4xf32>
  return %2 : tensor<4xf32>
}

// CHECK-LABEL: @chains
// CHECK: %[[SUM:.*]] = linalg.generic {{.*}} ins(%arg0, %arg1 :
// CHECK: %[[BLOCK:.*]] = mw.reduce_scatter sum %[[SUM]]
// CHECK-NEXT: %[[ALL:.*]] = mw.all_reduce sum %[[BLOCK]]
// CHECK-NEXT: return %[[ALL]]
func.func @chains(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<2xf32> {
  %0 = mw.reduce_scatter sum %a @mesh [{"x"}] : tensor<4xf32> -> tensor<2xf32>
  %1 = mw.all_reduce sum %0 @mesh {"y"} : tensor<2xf32>
  %2 = mw.all_reduce sum %b @mesh {"x", "y"} : tensor<4xf32>
  %3 = mw.local_slice %2 @mesh [{"x"}] : tensor<4xf32> -> tensor<2xf32>
  %4 = arith.addf %1, %3 : tensor<2xf32>
  return %4 : tensor<2xf32>
}

// CHECK-LABEL: @gathers
// CHECK: %[[SUM:.*]] = linalg.generic {{.*}} ins(%arg0, %arg1 :
// CHECK: %[[ALL:.*]] = mw.all_gather %[[SUM]]
// CHECK-NEXT: return %[[ALL]]
func.func @gathers(%a: tensor<2xf32>, %b: tensor<2xf32>) -> tensor<4xf32> {
  %0 = mw.all_gather %a @mesh [{"x"}] : tensor<2xf32> -> tensor<4xf32>
  %1 = mw.all_gather %b @mesh [{"x"}] : tensor<2xf32> -> tensor<4xf32>
  %2 = arith.addf %0, %1 : tensor<4xf32>
  return %2 : tensor<4xf32>
}

// Maxima, other axes, and a term that is needed by itself.
// CHECK-LABEL: @terms_that_stay
// CHECK-COUNT-5: mw.all_reduce
func.func @terms_that_stay(%a: tensor<4xf32>, %b: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = mw.all_reduce max %a @mesh {"x"} : tensor<4xf32>
  %1 = mw.all_reduce max %b @mesh {"x"} : tensor<4xf32>
  %2 = mw.all_reduce sum %a @mesh {"y"} : tensor<4xf32>
  %3 = mw.all_reduce sum %a @mesh {"x"} : tensor<4xf32>
  %4 = mw.all_reduce sum %b @mesh {"x"} : tensor<4xf32>
  %5 = arith.addf %0, %1 : tensor<4xf32>
  %6 = arith.addf %5, %2 : tensor<4xf32>
  %7 = arith.addf %6, %3 : tensor<4xf32>
  %8 = arith.addf %7, %4 : tensor<4xf32>
  return %8, %4 : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @nested_loops
// CHECK-NOT: mw.all_reduce
// CHECK: %[[LOOP:.*]] = scf.for
// CHECK-NOT: mw.all_reduce
// CHECK: %[[SUM:.*]] = mw.all_reduce sum %[[LOOP]]
// CHECK: linalg.generic {{.*}} ins(%arg1, %[[SUM]] :
func.func @nested_loops(%a: tensor<4xf32>, %start: tensor<4xf32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %0 = scf.for %i = %c0 to %c3 step %c1 iter_args(%outer = %start) -> tensor<4xf32> {
    %1 = scf.for %j = %c0 to %c3 step %c1 iter_args(%inner = %outer) -> tensor<4xf32> {
      %2 = mw.all_reduce sum %a @mesh {"x"} : tensor<4xf32>
      %3 = arith.addf %inner, %2 : tensor<4xf32>
      scf.yield %3 : tensor<4xf32>
    }
    scf.yield %1 : tensor<4xf32>
  }
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @loop_reads_its_sum
// CHECK: scf.for
// CHECK: mw.all_reduce
// CHECK: scf.yield
func.func @loop_reads_its_sum(%start: tensor<4xf32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %0 = scf.for %i = %c0 to %c3 step %c1 iter_args(%sum = %start) -> tensor<4xf32> {
    %1 = math.sin %sum : tensor<4xf32>
    %2 = mw.all_reduce sum %1 @mesh {"x"} : tensor<4xf32>
    %3 = arith.addf %sum, %2 : tensor<4xf32>
    scf.yield %3 : tensor<4xf32>
  }
  return %0 : tensor<4xf32>
}
