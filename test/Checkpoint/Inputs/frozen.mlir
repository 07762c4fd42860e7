// The loss is the sum of `base * w`, where only `w` is trained, with momentum.
mw.mesh @mesh = <["tp"=2]>

!t = tensor<4xf32>

func.func @main(
    %base: !t {mw.name = "base"},
    %w: !t {mw.name = "w", mw.param, mw.chunks = {dim = 0, sizes = [2, 2]},
            mw.sharding = #mw.sharding<@mesh, [{"tp"}]>}) -> tensor<f32> {
  %product = arith.mulf %base, %w : !t
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%product : !t) outs(%zero : tensor<f32>) dimensions = [0]
  return %loss : tensor<f32>
}

func.func @update(%w: !t, %gradient: !t, %velocity: !t {mw.name = "velocity"}) -> (!t, !t) {
  %keep = arith.constant dense<0.5> : !t
  %newVelocity = math.fma %keep, %velocity, %gradient : !t
  %new = arith.subf %w, %newVelocity : !t
  return %new, %newVelocity : !t, !t
}
