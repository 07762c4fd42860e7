// RUN: mw-opt %s --mw-pipeline="machine=%S/Inputs/round.json" --mw-report=file=%t.json -o %t.mlir
// RUN: FileCheck %s < %t.json
// RUN: mw-opt %s --mw-pipeline="machine=%S/Inputs/round.json" --mw-report -o /dev/null 2>&1 | FileCheck %s --check-prefix=TABLE

// The machine outlives printing, and the report's own option overrides it.
// RUN: mw-opt %t.mlir --mw-report -o /dev/null 2>&1 | FileCheck %s --check-prefix=PRINTED
// RUN: mw-opt %t.mlir --mw-report=machine=a100 -o /dev/null 2>&1 | FileCheck %s --check-prefix=OTHER

// With its locations, the printed program gives the same report.
// RUN: mw-opt %s --mw-pipeline="machine=%S/Inputs/round.json" --mlir-print-debuginfo -o %t.located.mlir
// RUN: mw-opt %t.located.mlir --mw-report=file=%t.again.json -o /dev/null
// RUN: diff %t.json %t.again.json

// A device multiplies 4x8 by 8x4: 256 flops, or 2 s at 128 a second. The sum of
// 64 bytes over two devices sends 64: 4 s at 16 a second, and 1 s of latency.
// The arguments take 128 + 128 bytes, and the sum's input and output 64 + 64.
// CHECK:      "version": 1,
// CHECK:      "bytes_sent": 64,
// CHECK-NEXT: "matmul_flops": 256,
// CHECK-NEXT: "peak_bytes": 384,
// CHECK-NEXT: "estimated_step_s": 7,
// CHECK-NEXT: "launches": 1,
// CHECK:      "kind": "all_reduce",
// CHECK:      "estimated_s": 5,
// CHECK:      "from": "[{\"dp\"}, {}], unreduced={\"tp\"}",
// CHECK-NEXT: "to": "[{\"dp\"}, {}]",

// TABLE:      @main on 4 devices ({{.*}}round.json), per device and step
// TABLE-NEXT: sent 64 B in 1 launch{{$}}
// TABLE-NEXT: matmuls 256 flop
// TABLE-NEXT: peak memory 384 B, of which arguments 256 B
// TABLE-NEXT: 320 B activations, 64 B buffers
// TABLE-NEXT: time 7 s without overlap: 2 s computing, 5 s sending
// TABLE-NEXT: simulated 7 s, of which 5 s exposed communication; MFU 28.6%
// TABLE:      64 B 5 s 1 all_reduce over {"tp"} at {{.*}}totals.mlir:[[@LINE+13]]:3
// TABLE-NEXT: [8, 4] from [{"dp"}, {}], unreduced={"tp"} to [{"dp"}, {}]
// TABLE-NEXT: completes the sum that linalg.matmul at {{.*}}totals.mlir:[[@LINE+10]]:8 left pending over "tp", for result 0

// PRINTED: time 7 s without overlap
// PRINTED: has no recorded cause
// OTHER: (a100)

mw.mesh @mesh = <["dp"=2, "tp"=2]>
func.func @main(%x: tensor<8x16xf32> {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {"tp"}]>}, %w: tensor<16x4xf32>)
    -> (tensor<8x4xf32> {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}]>}) {
  %zeros = arith.constant dense<0.0> : tensor<8x4xf32>
  %0 = linalg.matmul ins(%x, %w : tensor<8x16xf32>, tensor<16x4xf32>) outs(%zeros : tensor<8x4xf32>) -> tensor<8x4xf32>
  return %0 : tensor<8x4xf32>
}
