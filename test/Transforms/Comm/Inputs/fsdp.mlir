mw.mesh @mesh = <["x"=8]>
!x = tensor<256x16xf32>
!w = tensor<16x16xf32>
#rows = #mw.sharding<@mesh, [{"x"}, {}]>
#columns = #mw.sharding<@mesh, [{}, {"x"}]>

func.func @main(%x: !x {mw.sharding = #rows}, %u: !w {mw.param, mw.sharding = #rows},
                %v: !w {mw.param, mw.sharding = #columns}) -> tensor<f32> {
  %zeros = arith.constant dense<0.0> : !x
  %0 = linalg.matmul {mw.sharding = #rows} ins(%x, %u : !x, !w) outs(%zeros : !x) -> !x
  %1 = math.tanh %0 : !x
  %2 = linalg.matmul {mw.sharding = #rows} ins(%1, %v : !x, !w) outs(%zeros : !x) -> !x
  %3 = arith.mulf %2, %2 : !x
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%3 : !x) outs(%zero : tensor<f32>) dimensions = [0, 1]
  return %loss : tensor<f32>
}
