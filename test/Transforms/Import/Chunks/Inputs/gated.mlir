// A gated layer whose gate and up projections are one weight, with momentum.
mw.mesh @mesh = <["dp"=2, "tp"=2]>

!w = tensor<4x12xf32>
!half = tensor<8x6xf32>

func.func @main(
    %x: tensor<8x4xf32> {mw.name = "x", mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}]>},
    %w: !w {mw.name = "gate_up", mw.param, mw.chunks = {dim = 1, sizes = [6, 6]},
            mw.sharding = #mw.sharding<@mesh, [{}, {"tp"}]>}) -> tensor<f32> {
  %zeros = arith.constant dense<0.0> : tensor<8x12xf32>
  %both = linalg.matmul ins(%x, %w : tensor<8x4xf32>, !w) outs(%zeros : tensor<8x12xf32>) -> tensor<8x12xf32>
  %gate = tensor.extract_slice %both[0, 0] [8, 6] [1, 1] : tensor<8x12xf32> to !half
  %up = tensor.extract_slice %both[0, 6] [8, 6] [1, 1] : tensor<8x12xf32> to !half
  %open = math.tanh %gate : !half
  %out = arith.mulf %open, %up : !half
  %square = arith.mulf %out, %out : !half
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%square : !half) outs(%zero : tensor<f32>) dimensions = [0, 1]
  return %loss : tensor<f32>
}

func.func @update(%w: !w, %gradient: !w, %velocity: !w {mw.name = "velocity"}) -> (!w, !w) {
  %keep = arith.constant dense<0.9> : !w
  %rate = arith.constant dense<-0.01> : !w
  %newVelocity = math.fma %keep, %velocity, %gradient : !w
  %new = math.fma %rate, %newVelocity, %w : !w
  return %new, %newVelocity : !w, !w
}
