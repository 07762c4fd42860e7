// One pre-norm transformer block and a loss, written for a single device.
// Only the arguments are annotated: the batch is split over "dp", and the heads
// and the hidden layer over "tp".

mw.mesh @mesh = <["dp"=2, "tp"=4]>

!tokens = tensor<8x32x64xf32>      // batch, sequence, width
!heads = tensor<8x32x4x16xf32>     // batch, sequence, head, head width
!scores = tensor<8x4x32x32xf32>    // batch, head, query, key
!hidden = tensor<8x32x256xf32>
!projection = tensor<64x4x16xf32>

#split_heads = #mw.sharding<@mesh, [{}, {"tp"}, {}]>
#token = affine_map<(b, s, d) -> (b, s, d)>
#row = affine_map<(b, s, d) -> (b, s)>
#score = affine_map<(b, h, q, k) -> (b, h, q, k)>
#linear = [affine_map<(b, s, n, k) -> (b, s, k)>, affine_map<(b, s, n, k) -> (k, n)>, affine_map<(b, s, n, k) -> (b, s, n)>]

func.func @main(
    %x: !tokens {mw.name = "x", mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}, {}]>},
    %gain1: tensor<64xf32> {mw.name = "gain1", mw.param},
    %wq: !projection {mw.name = "wq", mw.param, mw.sharding = #split_heads},
    %wk: !projection {mw.name = "wk", mw.param},
    %wv: !projection {mw.name = "wv", mw.param},
    %wo: !projection {mw.name = "wo", mw.param},
    %gain2: tensor<64xf32> {mw.name = "gain2", mw.param},
    %up: tensor<64x256xf32> {mw.name = "up", mw.param, mw.sharding = #mw.sharding<@mesh, [{}, {"tp"}]>},
    %down: tensor<256x64xf32> {mw.name = "down", mw.param}) -> tensor<f32> {
  %n1 = call @rms_norm(%x, %gain1) : (!tokens, tensor<64xf32>) -> !tokens
  %q = call @project(%n1, %wq) : (!tokens, !projection) -> !heads
  %k = call @project(%n1, %wk) : (!tokens, !projection) -> !heads
  %v = call @project(%n1, %wv) : (!tokens, !projection) -> !heads
  %mixed = call @causal_attention(%q, %k, %v) : (!heads, !heads, !heads) -> !heads
  %x1 = linalg.contract
      indexing_maps = [affine_map<(b, s, d, h, e) -> (b, s, h, e)>, affine_map<(b, s, d, h, e) -> (d, h, e)>, affine_map<(b, s, d, h, e) -> (b, s, d)>]
      ins(%mixed, %wo : !heads, !projection) outs(%x : !tokens) -> !tokens

  %n2 = call @rms_norm(%x1, %gain2) : (!tokens, tensor<64xf32>) -> !tokens
  %no_hidden = arith.constant dense<0.0> : !hidden
  %h = linalg.contract indexing_maps = #linear ins(%n2, %up : !tokens, tensor<64x256xf32>) outs(%no_hidden : !hidden) -> !hidden
  %active = math.tanh %h : !hidden
  %x2 = linalg.contract indexing_maps = #linear ins(%active, %down : !hidden, tensor<256x64xf32>) outs(%x1 : !tokens) -> !tokens

  %squares = arith.mulf %x2, %x2 : !tokens
  %zero = arith.constant dense<0.0> : tensor<f32>
  %total = linalg.reduce { arith.addf } ins(%squares : !tokens) outs(%zero : tensor<f32>) dimensions = [0, 1, 2]
  %count = arith.constant dense<16384.0> : tensor<f32>
  %loss = arith.divf %total, %count : tensor<f32>
  return %loss : tensor<f32>
}

func.func private @rms_norm(%x: !tokens, %gain: tensor<64xf32>) -> !tokens {
  %squares = arith.mulf %x, %x : !tokens
  %zeros = arith.constant dense<0.0> : tensor<8x32xf32>
  %sums = linalg.reduce { arith.addf } ins(%squares : !tokens) outs(%zeros : tensor<8x32xf32>) dimensions = [2]
  %empty = tensor.empty() : !tokens
  %normed = linalg.generic {indexing_maps = [#token, #row, affine_map<(b, s, d) -> (d)>, #token], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%x, %sums, %gain : !tokens, tensor<8x32xf32>, tensor<64xf32>) outs(%empty : !tokens) {
  ^bb0(%value: f32, %sum: f32, %g: f32, %out: f32):
    // The gain also takes in 1/sqrt(width), which keeps the next layer's outputs
    // near one for weights near one.
    %epsilon = arith.constant 1.0e-5 : f32
    %safe = arith.addf %sum, %epsilon : f32
    %scale = math.rsqrt %safe : f32
    %unit = arith.mulf %value, %scale : f32
    %result = arith.mulf %unit, %g : f32
    linalg.yield %result : f32
  } -> !tokens
  return %normed : !tokens
}

func.func private @project(%x: !tokens, %w: !projection) -> !heads {
  %zeros = arith.constant dense<0.0> : !heads
  %y = linalg.contract
      indexing_maps = [affine_map<(b, s, h, e, d) -> (b, s, d)>, affine_map<(b, s, h, e, d) -> (d, h, e)>, affine_map<(b, s, h, e, d) -> (b, s, h, e)>]
      ins(%x, %w : !tokens, !projection) outs(%zeros : !heads) -> !heads
  return %y : !heads
}

func.func private @causal_attention(%q: !heads, %k: !heads, %v: !heads) -> !heads {
  %no_scores = arith.constant dense<0.0> : !scores
  %raw = linalg.contract
      indexing_maps = [affine_map<(b, h, q, k, e) -> (b, q, h, e)>, affine_map<(b, h, q, k, e) -> (b, k, h, e)>, affine_map<(b, h, q, k, e) -> (b, h, q, k)>]
      ins(%q, %k : !heads, !heads) outs(%no_scores : !scores) -> !scores
  %empty = tensor.empty() : !scores
  %masked = linalg.generic {indexing_maps = [#score, #score], iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      ins(%raw : !scores) outs(%empty : !scores) {
  ^bb0(%score: f32, %out: f32):
    %query = linalg.index 2 : index
    %key = linalg.index 3 : index
    %visible = arith.cmpi ule, %key, %query : index
    %scale = arith.constant 0.25 : f32
    %scaled = arith.mulf %score, %scale : f32
    %never = arith.constant -1.0e9 : f32
    %result = arith.select %visible, %scaled, %never : f32
    linalg.yield %result : f32
  } -> !scores
  %weights = linalg.softmax dimension(3) ins(%masked : !scores) outs(%empty : !scores) -> !scores
  %zeros = arith.constant dense<0.0> : !heads
  %mixed = linalg.contract
      indexing_maps = [affine_map<(b, q, h, e, k) -> (b, h, q, k)>, affine_map<(b, q, h, e, k) -> (b, k, h, e)>, affine_map<(b, q, h, e, k) -> (b, q, h, e)>]
      ins(%weights, %v : !scores, !heads) outs(%zeros : !heads) -> !heads
  return %mixed : !heads
}
