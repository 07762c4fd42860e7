// Version 0.1 wrote a wait of its own for a ragged exchange. Such IR still
// opens, keeps its overlap, and runs.
// RUN: mw-opt %s --mw-legalize-comm | FileCheck %s --implicit-check-not=ragged_wait
// RUN: mw-opt %s --emit-bytecode | mw-opt --mw-legalize-comm | FileCheck %s
// RUN: mw-run %s --print | FileCheck %s --check-prefix=VALUES

// Without the wait, the scheduler finds the same overlap.
// RUN: sed '/= mw.ragged_wait/d; s/return %%arrived/return %%pending/' %s \
// RUN:   | mw-opt --mw-overlap-exchanges | FileCheck %s

// CHECK:      %[[PENDING:.*]] = mw.start %[[ROWS:[a-z0-9_]+]],
// CHECK:        mw.ragged_all_to_all
// CHECK:      linalg.matmul
// CHECK-NEXT: mw.wait %[[PENDING]] releases %[[ROWS]]

// VALUES: result0: tensor<4x2xf32> = {{\[+1, 0\]*, \[*1, 0\]*, \[*1, 0\]*, \[*1, 0\]+}}
mw.mesh @mesh = <["x"=2]>
func.func @main()
    -> (tensor<2x2xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>}, tensor<2x2xf32>)
    attributes {mw.partitioned = @mesh} {
  %rows = arith.constant dense<[[1.0, 2.0], [1.0, 4.0]]> : tensor<2x2xf32>
  %counts = arith.constant dense<1> : tensor<2xi32>
  %pending = mw.ragged_all_to_all %rows sends %counts receives %counts @mesh {"x"} : tensor<2x2xf32>, tensor<2xi32>
  %square = linalg.matmul ins(%rows, %rows : tensor<2x2xf32>, tensor<2x2xf32>) outs(%rows : tensor<2x2xf32>) -> tensor<2x2xf32>
  %arrived = mw.ragged_wait %pending releases %rows : tensor<2x2xf32>
  return %arrived, %square : tensor<2x2xf32>, tensor<2x2xf32>
}
