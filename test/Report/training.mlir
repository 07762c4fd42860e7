// RUN: mw-opt %s --mw-pipeline="grad optimizer-state=2 machine=%S/Inputs/round.json" --mw-report=file=%t.json -o /dev/null
// RUN: FileCheck %s < %t.json

// Both devices along "y" do the same work, which counts once: three products of 512 flops, over
// four devices of 128 a second. The 8 tokens and those 3 s of useful work share one step.
// RUN: %python -c "import json; r = json.load(open(r'%t.json')); s = r['simulated_step_s']; \
// RUN:   assert abs(r['mfu'] * s - 3) < 1e-9 and abs(r['tokens_per_s'] * s - 8) < 1e-9, r; \
// RUN:   assert sum(r['peak_bytes_by_kind'].values()) == r['peak_bytes'], r"

// The peak comes while the second gradient is summed, and so exists twice.
// CHECK: "matmul_flops": 768,
// CHECK: "weights": 256,
// CHECK-NEXT: "gradients": 384,
// CHECK-NEXT: "optimizer": 512,

mw.mesh @mesh = <["x"=2, "y"=2]>
#whole = #mw.sharding<@mesh, [{}, {}]>
func.func @main(%positions: tensor<1x2xi32>,
                %ids: tensor<4x2xi32> {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>},
                %table: tensor<4x8xf32> {mw.param, mw.sharding = #whole},
                %w: tensor<8x4xf32> {mw.param, mw.sharding = #whole}) -> tensor<f32> {
  %flat = tensor.collapse_shape %ids [[0, 1]] : tensor<4x2xi32> into tensor<8xi32>
  %empty = tensor.empty() : tensor<8x8xf32>
  %rows = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
                          iterator_types = ["parallel", "parallel"]} ins(%flat : tensor<8xi32>) outs(%empty : tensor<8x8xf32>) {
  ^bb0(%id: i32, %unused: f32):
    %row = arith.index_cast %id : i32 to index
    %column = linalg.index 1 : index
    %value = tensor.extract %table[%row, %column] : tensor<4x8xf32>
    linalg.yield %value : f32
  } -> tensor<8x8xf32>
  %zeros = arith.constant dense<0.0> : tensor<8x4xf32>
  %y = linalg.matmul {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>}
      ins(%rows, %w : tensor<8x8xf32>, tensor<8x4xf32>) outs(%zeros : tensor<8x4xf32>) -> tensor<8x4xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%y : tensor<8x4xf32>) outs(%zero : tensor<f32>) dimensions = [0, 1]
  return %loss : tensor<f32>
}
