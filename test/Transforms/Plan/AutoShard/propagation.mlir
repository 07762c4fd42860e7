// With so little effort the axes take turns singly, and get stuck. Propagation's plan sends nothing, and is taken.
// RUN: mw-opt %s --mw-prepare --mw-auto-shard=effort=1e-9 -o %t.mlir
// RUN: mw-opt %t.mlir --mw-pipeline --mw-report=file=%t.json -o /dev/null
// RUN: FileCheck %s < %t.json
// RUN: mw-run %t.mlir --check

// Nor is a limit refused that it meets.
// RUN: mw-opt %s --mw-pipeline="auto effort=1e-9 memory-limit=1536" -o /dev/null

// CHECK: "bytes_sent": 0,
// CHECK: "communication_s": 0,
// CHECK: "search_estimate_s"

mw.mesh @mesh = <["x"=2, "y"=2, "z"=2]>
#split = #mw.sharding<@mesh, [{"x", "y", "z"}, {}]>
!t = tensor<32x32xf32>

func.func @main(%x: !t {mw.sharding = #split}) -> (!t {mw.sharding = #split}) {
  %0 = math.tanh %x : !t
  %1 = math.exp %0 : !t
  return %1 : !t
}
