// A layer of Llama without its rotary embedding, in bf16 with norms and softmax
// in f32, and a loss. layer.py has the same in PyTorch. scripts/check_gpu.py
// fills in the sizes, which are in capitals.

mw.mesh @mesh = <["tp"=RANKS]>

!tokens = tensor<SEQUENCExWIDTHxbf16>
!wideTokens = tensor<SEQUENCExWIDTHxf32>
!gain = tensor<WIDTHxbf16>
!queries = tensor<SEQUENCExGROUPSxSHAREDxHEADxbf16>
!keys = tensor<SEQUENCExGROUPSxHEADxbf16>
!scores = tensor<GROUPSxSHAREDxSEQUENCExSEQUENCExf32>
!shares = tensor<GROUPSxSHAREDxSEQUENCExSEQUENCExbf16>
!hidden = tensor<SEQUENCExHIDDENxbf16>
!toQueries = tensor<WIDTHxGROUPSxSHAREDxHEADxbf16>
!toKeys = tensor<WIDTHxGROUPSxHEADxbf16>
!toHidden = tensor<WIDTHxHIDDENxbf16>

#queries = #mw.sharding<@mesh, [{}, {"tp"}, {}, {}]>
#keys = #mw.sharding<@mesh, [{}, {"tp"}, {}]>
#columns = #mw.sharding<@mesh, [{}, {"tp"}]>
#whole = #mw.sharding<@mesh, [{}, {}]>

#each = affine_map<(s, d) -> (s, d)>
#score = affine_map<(g, h, q, k) -> (g, h, q, k)>

func.func @main(
    %x: !tokens {mw.name = "x", mw.param, mw.sharding = #whole},
    %gain1: !gain {mw.name = "gain1", mw.param},
    %query: !toQueries {mw.name = "query", mw.param, mw.sharding = #queries},
    %key: !toKeys {mw.name = "key", mw.param, mw.sharding = #keys},
    %value: !toKeys {mw.name = "value", mw.param, mw.sharding = #keys},
    %mix: !toQueries {mw.name = "mix", mw.param, mw.sharding = #queries},
    %gain2: !gain {mw.name = "gain2", mw.param},
    %gate: !toHidden {mw.name = "gate", mw.param, mw.sharding = #columns},
    %up: !toHidden {mw.name = "up", mw.param, mw.sharding = #columns},
    %down: !toHidden {mw.name = "down", mw.param, mw.sharding = #columns}) -> tensor<f32> {
  %noTokens = arith.constant dense<0.0> : !tokens
  %noQueries = arith.constant dense<0.0> : !queries
  %n1 = call @normalize(%x, %gain1) : (!tokens, !gain) -> !tokens
  %q = linalg.contract indexing_maps = [
      affine_map<(s, g, h, e, d) -> (s, d)>, affine_map<(s, g, h, e, d) -> (d, g, h, e)>,
      affine_map<(s, g, h, e, d) -> (s, g, h, e)>]
      ins(%n1, %query : !tokens, !toQueries) outs(%noQueries : !queries) -> !queries
  %k = call @project(%n1, %key) : (!tokens, !toKeys) -> !keys
  %v = call @project(%n1, %value) : (!tokens, !toKeys) -> !keys
  %heads = call @attend(%q, %k, %v) : (!queries, !keys, !keys) -> !queries
  %mixed = linalg.contract indexing_maps = [
      affine_map<(s, d, g, h, e) -> (s, g, h, e)>, affine_map<(s, d, g, h, e) -> (d, g, h, e)>,
      affine_map<(s, d, g, h, e) -> (s, d)>]
      ins(%heads, %mix : !queries, !toQueries) outs(%noTokens : !tokens) -> !tokens
  %x1 = arith.addf %x, %mixed : !tokens

  %noHidden = arith.constant dense<0.0> : !hidden
  %n2 = call @normalize(%x1, %gain2) : (!tokens, !gain) -> !tokens
  %gates = linalg.matmul ins(%n2, %gate : !tokens, !toHidden) outs(%noHidden : !hidden) -> !hidden
  %ups = linalg.matmul ins(%n2, %up : !tokens, !toHidden) outs(%noHidden : !hidden) -> !hidden
  %gated = linalg.map ins(%gates, %ups : !hidden, !hidden) outs(%noHidden : !hidden)
      (%narrow: bf16, %factor: bf16, %unused: bf16) {
    %one = arith.constant 1.0 : f32
    %wide = arith.extf %narrow : bf16 to f32
    %minus = arith.negf %wide : f32
    %exp = math.exp %minus : f32
    %divisor = arith.addf %one, %exp : f32
    %silu = arith.divf %wide, %divisor : f32
    %rounded = arith.truncf %silu : f32 to bf16
    %product = arith.mulf %rounded, %factor : bf16
    linalg.yield %product : bf16
  }
  %fed = linalg.contract indexing_maps = [
      affine_map<(s, d, f) -> (s, f)>, affine_map<(s, d, f) -> (d, f)>, affine_map<(s, d, f) -> (s, d)>]
      ins(%gated, %down : !hidden, !toHidden) outs(%noTokens : !tokens) -> !tokens
  %x2 = arith.addf %x1, %fed : !tokens

  %wide = arith.extf %x2 : !tokens to !wideTokens
  %squares = arith.mulf %wide, %wide : !wideTokens
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce {arith.addf} ins(%squares : !wideTokens) outs(%zero : tensor<f32>) dimensions = [0, 1]
  return %loss : tensor<f32>
}

func.func private @normalize(%x: !tokens, %gain: !gain) -> !tokens {
  %wide = arith.extf %x : !tokens to !wideTokens
  %squares = arith.mulf %wide, %wide : !wideTokens
  %zeros = arith.constant dense<0.0> : tensor<SEQUENCExf32>
  %sums = linalg.reduce {arith.addf} ins(%squares : !wideTokens) outs(%zeros : tensor<SEQUENCExf32>) dimensions = [1]
  %room = tensor.empty() : !tokens
  %y = linalg.generic {
      indexing_maps = [#each, affine_map<(s, d) -> (s)>, affine_map<(s, d) -> (d)>, #each],
      iterator_types = ["parallel", "parallel"]}
      ins(%wide, %sums, %gain : !wideTokens, tensor<SEQUENCExf32>, !gain) outs(%room : !tokens) {
  ^bb0(%element: f32, %sum: f32, %factor: bf16, %unused: bf16):
    %width = arith.constant WIDTH.0 : f32
    %epsilon = arith.constant 1.0e-5 : f32
    %mean = arith.divf %sum, %width : f32
    %safe = arith.addf %mean, %epsilon : f32
    %scale = math.rsqrt %safe : f32
    %unit = arith.mulf %element, %scale : f32
    %rounded = arith.truncf %unit : f32 to bf16
    %product = arith.mulf %rounded, %factor : bf16
    linalg.yield %product : bf16
  } -> !tokens
  return %y : !tokens
}

func.func private @project(%x: !tokens, %w: !toKeys) -> !keys {
  %zeros = arith.constant dense<0.0> : !keys
  %y = linalg.contract indexing_maps = [
      affine_map<(s, g, e, d) -> (s, d)>, affine_map<(s, g, e, d) -> (d, g, e)>,
      affine_map<(s, g, e, d) -> (s, g, e)>]
      ins(%x, %w : !tokens, !toKeys) outs(%zeros : !keys) -> !keys
  return %y : !keys
}

func.func private @attend(%q: !queries, %k: !keys, %v: !keys) -> !queries {
  %noScores = arith.constant dense<0.0> : !scores
  %scores = linalg.contract indexing_maps = [
      affine_map<(g, h, q, k, e) -> (q, g, h, e)>, affine_map<(g, h, q, k, e) -> (k, g, e)>,
      affine_map<(g, h, q, k, e) -> (g, h, q, k)>]
      ins(%q, %k : !queries, !keys) outs(%noScores : !scores) -> !scores
  %room = tensor.empty() : !scores
  %causal = linalg.generic {
      indexing_maps = [#score, #score], iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      ins(%scores : !scores) outs(%room : !scores) {
  ^bb0(%score: f32, %unused: f32):
    %factor = arith.constant SCALE : f32
    %never = arith.constant 0xFF800000 : f32
    %i = linalg.index 2 : index
    %j = linalg.index 3 : index
    %visible = arith.cmpi ule, %j, %i : index
    %scaled = arith.mulf %score, %factor : f32
    %masked = arith.select %visible, %scaled, %never : f32
    linalg.yield %masked : f32
  } -> !scores
  %wide = linalg.softmax dimension(3) ins(%causal : !scores) outs(%room : !scores) -> !scores
  %shares = arith.truncf %wide : !scores to !shares
  %zeros = arith.constant dense<0.0> : !queries
  %heads = linalg.contract indexing_maps = [
      affine_map<(q, g, h, e, k) -> (g, h, q, k)>, affine_map<(q, g, h, e, k) -> (k, g, e)>,
      affine_map<(q, g, h, e, k) -> (q, g, h, e)>]
      ins(%shares, %v : !shares, !keys) outs(%zeros : !queries) -> !queries
  return %heads : !queries
}
