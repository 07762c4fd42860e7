// A loop over stacked layers is searched through its body, and its trips count.
// DEFINE: %{machine} = machine=%S/Inputs/slow.json
// RUN: mw-run %s --grad --auto --%{machine} --memory-limit=100000 --check
// RUN: mw-opt %s --mw-pipeline="grad auto %{machine} memory-limit=100000" --mw-report=file=%t.json | FileCheck %s
// RUN: %python %S/Inputs/check_estimate.py %t.json 100000
// RUN: %python %S/Inputs/check_least.py %s "auto %{machine}"

// The least effort still gives a plan.
// RUN: mw-opt %s --mw-prepare --mw-auto-shard="grad effort=1e-12" -o %t.mlir
// RUN: mw-run %t.mlir --grad --check

// CHECK: %arg1: tensor<6x{{16x64|32x32|64x16}}xf32>
// CHECK: scf.for

mw.mesh @mesh = <["x"=2, "y"=2]>
!h = tensor<16x64xf32>
!w = tensor<64x64xf32>

func.func @main(%x: !h {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>}, %stack: tensor<6x64x64xf32> {mw.param}) -> tensor<f32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %zeros = arith.constant dense<0.0> : !h
  %last = scf.for %i = %c0 to %c6 step %c1 iter_args(%h = %x) -> !h {
    %w = tensor.extract_slice %stack[%i, 0, 0] [1, 64, 64] [1, 1, 1] : tensor<6x64x64xf32> to !w
    %0 = linalg.matmul ins(%h, %w : !h, !w) outs(%zeros : !h) -> !h
    %1 = math.tanh %0 : !h
    scf.yield %1 : !h
  }
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%last : !h) outs(%zero : tensor<f32>) dimensions = [0, 1]
  return %loss : tensor<f32>
}
