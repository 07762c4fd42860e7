// Ops that state their rule go through every phase. The PyTorch front end's
// tests check the numbers.
// RUN: split-file %s %t
// RUN: mw-opt %t/layer.mlir --mw-pipeline="legalize=false schedule=false" | mw-opt | FileCheck %s
// RUN: mw-opt %t/layer.mlir --mw-pipeline=legalize=false --mw-report=file=%t/report.json -o /dev/null
// RUN: FileCheck %s --check-prefix=JSON < %t/report.json
// RUN: mw-opt %t/layer.mlir --mw-pipeline=legalize=false --mw-report -o /dev/null 2>&1 | FileCheck %s --check-prefix=TABLE
// RUN: not mw-run %t/layer.mlir 2>&1 | FileCheck %s --check-prefix=RUNS

// The weight is gathered along its second dimension, which NCCL could not do.
// CHECK:      %[[W:.*]] = mw.all_gather %arg1 @mesh [{}, {"x"}]
// CHECK-NEXT: %[[BOTH:.*]]:2 = mw.opaque "linear_backward"(%arg0, %[[W]], %arg2)
// CHECK-SAME:   split @mesh [{"x"}, {}, {}]
// One result is split, and the other is summed into its parameter's layout.
// CHECK-SAME:   -> (tensor<32x4xf32>, tensor<4x6xf32>)
// CHECK-NEXT: %[[DW:.*]] = mw.reduce_scatter sum %[[BOTH]]#1 @mesh [{}, {"x"}]
// CHECK-NEXT: return %[[BOTH]]#0, %[[DW]]

// Half the flops. The arguments take 1,328 bytes, the whole weight 96, the
// results 608, and the scratch 500.
// JSON: "matmul_flops": 3072,
// JSON: "peak_bytes": 2532,
// TABLE: reduce_scatter over {"x"} at layers.3.mlp (model.py:12)
// TABLE: completes the sum that linear_backward at layers.3.mlp (model.py:12)
// RUNS: error: 'linear_backward' is an op of another engine, which alone can run it

//--- layer.mlir
mw.mesh @mesh = <["x"=2]>
func.func @main(%x: tensor<64x4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>},
                %w: tensor<4x6xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{}, {"x"}]>},
                %dy: tensor<64x6xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>})
    -> (tensor<64x4xf32>, tensor<4x6xf32> {mw.like = 1}) attributes {mw.imported = "host"} {
  %0:2 = mw.opaque "linear_backward"(%x, %w, %dy)
      rule <([b, i], [i, o], [b, o]) -> ([b, i], [i, o]) {b = 64 reduced, i = 4, o = 6 reduced}>
      {flops = 6144.0, scratch = 1000.0}
      : (tensor<64x4xf32>, tensor<4x6xf32>, tensor<64x6xf32>) -> (tensor<64x4xf32>, tensor<4x6xf32>)
      loc(fused<"layers.3.mlp">["/site/model.py":12:0])
  return %0#0, %0#1 : tensor<64x4xf32>, tensor<4x6xf32>
}

// RUN: mw-opt %t/whole.mlir --mw-pipeline=legalize=false --verify-diagnostics | FileCheck %s --check-prefix=WHOLE
// WHOLE: mw.all_gather
// WHOLE: mw.opaque "fft"({{.*}}) : (tensor<8xf32>) -> tensor<8xf32>

//--- whole.mlir
mw.mesh @mesh = <["x"=2]>
func.func @main(%x: tensor<8xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>}) -> tensor<8xf32> {
  // expected-remark @below {{'fft' has no sharding rule, so every device runs it whole}}
  %0 = mw.opaque "fft"(%x) : (tensor<8xf32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}
