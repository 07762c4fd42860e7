// RUN: %tensor-files %t arg0:I32:4:1,2,0,1 arg1:I32:4:1,0,2,1
// RUN: mw-run %s --inputs %t --print --check | FileCheck %s
// CHECK: result0: tensor<4x2xi64> = {{\[+1, 0\]*, \[*0, 0\]*, \[*3, 4\]*, \[*7, 0\]+}}

// RUN: %tensor-files %t arg0:I32:4:1,3,0,1 arg1:I32:4:1,0,3,1
// RUN: not mw-run %s --inputs %t 2>&1 | FileCheck %s --check-prefix=LARGE
// LARGE: a count of rows is negative or larger than a block

mw.mesh @mesh = <["x"=2]>

func.func @main(%sends: tensor<4xi32>, %receives: tensor<4xi32>) -> tensor<4x2xindex> {
  %all = arith.constant dense<[[1, 2], [3, 4], [5, 6], [7, 8]]> : tensor<4x2xindex>
  %r = mw.manual @mesh {"x"} ins(%all [{"x"}, {}], %sends [{"x"}], %receives [{"x"}]) outs([{"x"}, {}])
      : (tensor<4x2xindex>, tensor<4xi32>, tensor<4xi32>) -> tensor<4x2xindex> {
  ^bb0(%own: tensor<2x2xindex>, %s: tensor<2xi32>, %e: tensor<2xi32>):
    %0 = mw.ragged_all_to_all %own sends %s receives %e @mesh {"x"} : tensor<2x2xindex>, tensor<2xi32>
    mw.return %0 : tensor<2x2xindex>
  }
  return %r : tensor<4x2xindex>
}
