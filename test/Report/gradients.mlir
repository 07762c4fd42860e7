// RUN: mw-opt %s --mw-pipeline="grad regather" --mw-report -o /dev/null 2>&1 | FileCheck %s --implicit-check-not="no recorded cause"

// CHECK-DAG: gathers parameter "w" over "dp" because linalg.matmul at model.py:1:1 {{[^;]*$}}
// CHECK-DAG: gathers parameter "w" over "dp" because linalg.matmul at model.py:1:1 {{.*}}; this is the backward pass doing so again
// CHECK-DAG: sums the gradient of parameter "w" over "dp", which was gathered for linalg.matmul at model.py:1:1
// CHECK-DAG: sums the gradient of parameter "b" over "dp" at its hook
// CHECK-DAG: sums the gradient of the result of math.tanh at model.py:2:1 over "tp" because linalg.matmul at model.py:1:1 is split where that operand is not
mw.mesh @mesh = <["dp"=2, "tp"=2]>
func.func @main(%x: tensor<64x4xf32> {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}]>},
                %b: tensor<4xf32> {mw.name = "b", mw.param, mw.sharding = #mw.sharding<@mesh, [{}]>},
                %w: tensor<4x8xf32> {mw.name = "w", mw.param, mw.sharding = #mw.sharding<@mesh, [{"dp"}, {"tp"}]>})
    -> tensor<f32> {
  %e = tensor.empty() : tensor<64x4xf32>
  %rows = linalg.broadcast ins(%b : tensor<4xf32>) outs(%e : tensor<64x4xf32>) dimensions = [0]
  %0 = arith.addf %x, %rows : tensor<64x4xf32>
  %1 = math.tanh %0 {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}]>} : tensor<64x4xf32> loc("model.py":2:1)
  %zeros = arith.constant dense<0.0> : tensor<64x8xf32>
  %2 = linalg.matmul {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {"tp"}]>} ins(%1, %w : tensor<64x4xf32>, tensor<4x8xf32>) outs(%zeros : tensor<64x8xf32>) -> tensor<64x8xf32> loc("model.py":1:1)
  %zero = arith.constant dense<0.0> : tensor<f32>
  %3 = linalg.reduce {arith.addf} ins(%2 : tensor<64x8xf32>) outs(%zero : tensor<f32>) dimensions = [0, 1]
  return %3 : tensor<f32>
}
