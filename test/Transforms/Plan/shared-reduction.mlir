// RUN: mw-opt %s --mw-pipeline | FileCheck %s --implicit-check-not=mw.all_ --implicit-check-not=mw.reduce_scatter
// RUN: mw-run %s --check

mw.mesh @mesh = <["tp"=8]>

!narrow = tensor<32x8xf32>
!wide = tensor<32x32xf32>
#columns = #mw.sharding<@mesh, [{}, {"tp"}]>
#rows = #mw.sharding<@mesh, [{"tp"}, {}]>

// The gradient of the input of grouped-query attention. Alone, a narrow product would rather
// gather its operands than reduce its result, but the wide one pays for that reduction anyway.
// CHECK: mw.reduce_scatter sum
func.func @main(%dv: !narrow {mw.sharding = #columns}, %wv: tensor<8x32xf32> {mw.sharding = #rows},
                %dk: !narrow {mw.sharding = #columns}, %wk: tensor<8x32xf32> {mw.sharding = #rows},
                %dq: !wide {mw.sharding = #columns}, %wq: tensor<32x32xf32> {mw.sharding = #rows})
    -> (!wide {mw.sharding = #columns}) {
  %zeros = arith.constant dense<0.0> : !wide
  %v = linalg.matmul ins(%dv, %wv : !narrow, tensor<8x32xf32>) outs(%zeros : !wide) -> !wide
  %k = linalg.matmul ins(%dk, %wk : !narrow, tensor<8x32xf32>) outs(%zeros : !wide) -> !wide
  %both = arith.addf %v, %k : !wide
  %q = linalg.matmul ins(%dq, %wq : !wide, tensor<32x32xf32>) outs(%zeros : !wide) -> !wide
  %sum = arith.addf %both, %q : !wide
  %next = math.tanh %sum : !wide
  return %next : !wide
}
