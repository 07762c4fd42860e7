// Control flow counts as in the report, or the estimate and the bound would lie above the program's own time.
// DEFINE: %{machine} = machine=%S/Inputs/slow.json
// RUN: mw-opt %s --mw-pipeline="auto %{machine}" --mw-report=file=%t.json -o /dev/null
// RUN: %python %S/Inputs/check_estimate.py %t.json
// RUN: FileCheck %s < %t.json
// RUN: mw-run %s --auto --%{machine} --check

// Half of 2 * 32^3 flops: twice in the slower branch, and once in the loop of unknown length.
// CHECK: "matmul_flops": 98304,

mw.mesh @mesh = <["x"=2]>
!t = tensor<32x32xf32>

func.func @main(%x: !t, %w: !t, %flag: i1) -> !t {
  %zeros = arith.constant dense<0.0> : !t
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = scf.if %flag -> !t {
    %a = linalg.matmul ins(%x, %w : !t, !t) outs(%zeros : !t) -> !t
    scf.yield %a : !t
  } else {
    %a = linalg.matmul ins(%x, %w : !t, !t) outs(%zeros : !t) -> !t
    %b = linalg.matmul ins(%a, %w : !t, !t) outs(%zeros : !t) -> !t
    scf.yield %b : !t
  }
  %trips = arith.index_castui %flag : i1 to index
  %1 = scf.for %i = %c0 to %trips step %c1 iter_args(%h = %0) -> !t {
    %a = linalg.matmul ins(%h, %w : !t, !t) outs(%zeros : !t) -> !t
    scf.yield %a : !t
  }
  return %1 : !t
}
