// Five axes are too many to search at once. They take turns, and the bound is then that of the flops alone.
// DEFINE: %{machine} = machine=%S/Inputs/slow.json
// RUN: mw-opt %s --mw-prepare --mw-auto-shard="%{machine} memory-limit=40000" -o %t.mlir
// RUN: mw-opt %t.mlir --mw-pipeline="%{machine} memory-limit=40000" --mw-report=file=%t.json -o /dev/null
// RUN: %python %S/Inputs/check_estimate.py %t.json 40000
// RUN: FileCheck %s < %t.json
// RUN: mw-run %t.mlir --check

// A thirty-second of 2 * 2 * 128^3 flops, at 1e8 a second.
// CHECK: "matmul_flops": 262144,
// CHECK: "search_bound_s": 0.00262

mw.mesh @mesh = <["a"=2, "b"=2, "c"=2, "d"=2, "e"=2]>
!t = tensor<128x128xf32>

func.func @main(%x: !t, %w0: !t, %w1: !t) -> !t {
  %zeros = arith.constant dense<0.0> : !t
  %0 = linalg.matmul ins(%x, %w0 : !t, !t) outs(%zeros : !t) -> !t
  %1 = linalg.matmul ins(%0, %w1 : !t, !t) outs(%zeros : !t) -> !t
  return %1 : !t
}
