// A one-block language model, trained with AdamW on eight devices:
//
//   mw-run examples/train_transformer.mlir --steps 50 --check
//
// The batch is split over dp and fsdp, and the weights over fsdp and tp. Only
// the arguments of @main and one constraint say so. The other activations, the
// gradients and all of @update get their shardings from those.

mw.mesh @mesh = <["dp"=2, "fsdp"=2, "tp"=2]>

#batch = #mw.sharding<@mesh, [{"dp", "fsdp"}, {}]>
#columns = #mw.sharding<@mesh, [{"fsdp"}, {"tp"}]>
#rows = #mw.sharding<@mesh, [{"tp"}, {"fsdp"}]>

// The vocabulary, the sequence and the model's width are all 32, so that one
// function can update every weight.
!weight = tensor<32x32xf32>
!tokens = tensor<8x32xi32>       // batch, position
!perToken = tensor<8x32xf32>
!hidden = tensor<8x32x32xf32>    // batch, position, feature
!heads = tensor<8x32x4x8xf32>    // batch, position, head, feature
!scores = tensor<8x4x32x32xf32>  // batch, head, query, key
!scalar = tensor<f32>

#each = affine_map<(b, s, d) -> (b, s, d)>
#token = affine_map<(b, s, d) -> (b, s)>

//===----------------------------------------------------------------------===//
// The model
//===----------------------------------------------------------------------===//

func.func @main(
    %text: tensor<8x33xi32> {mw.name = "text", mw.sharding = #batch},
    %embed: !weight {mw.name = "embed", mw.param, mw.sharding = #rows},
    %place: !weight {mw.name = "place", mw.param, mw.sharding = #columns},
    %query: !weight {mw.name = "query", mw.param, mw.sharding = #columns},
    %key: !weight {mw.name = "key", mw.param, mw.sharding = #columns},
    %value: !weight {mw.name = "value", mw.param, mw.sharding = #columns},
    %mix: !weight {mw.name = "mix", mw.param, mw.sharding = #rows},
    %up: !weight {mw.name = "up", mw.param, mw.sharding = #columns},
    %down: !weight {mw.name = "down", mw.param, mw.sharding = #rows}) -> !scalar {
  %tokens = tensor.extract_slice %text[0, 0] [8, 32] [1, 1] : tensor<8x33xi32> to !tokens
  %next = tensor.extract_slice %text[0, 1] [8, 32] [1, 1] : tensor<8x33xi32> to !tokens
  %embedded = call @look_up(%tokens, %embed, %place) : (!tokens, !weight, !weight) -> !hidden
  %x0 = mw.sharding_constraint %embedded <@mesh, [{"dp", "fsdp"}, {}, {}]> : !hidden

  %n0 = call @normalize(%x0) : (!hidden) -> !hidden
  %q = call @project(%n0, %query) : (!hidden, !weight) -> !hidden
  %k = call @project(%n0, %key) : (!hidden, !weight) -> !hidden
  %v = call @project(%n0, %value) : (!hidden, !weight) -> !hidden
  %attended = call @attend(%q, %k, %v) : (!hidden, !hidden, !hidden) -> !hidden
  %mixed = call @project(%attended, %mix) : (!hidden, !weight) -> !hidden
  %x1 = arith.addf %x0, %mixed : !hidden

  %n1 = call @normalize(%x1) : (!hidden) -> !hidden
  %wide = call @project(%n1, %up) : (!hidden, !weight) -> !hidden
  %bent = math.tanh %wide : !hidden
  %narrow = call @project(%bent, %down) : (!hidden, !weight) -> !hidden
  %x2 = arith.addf %x1, %narrow : !hidden

  // The embedding serves as the output layer too.
  %empty = tensor.empty() : !weight
  %unembed = linalg.transpose ins(%embed : !weight) outs(%empty : !weight) permutation = [1, 0]
  %n2 = call @normalize(%x2) : (!hidden) -> !hidden
  %logits = call @project(%n2, %unembed) : (!hidden, !weight) -> !hidden
  %loss = call @cross_entropy(%logits, %next) : (!hidden, !tokens) -> !scalar
  return %loss : !scalar
}

// Each token's embedding plus that of its position.
func.func private @look_up(%tokens: !tokens, %embed: !weight, %place: !weight) -> !hidden {
  %empty = tensor.empty() : !hidden
  %x = linalg.generic {
      indexing_maps = [#token, affine_map<(b, s, d) -> (s, d)>, #each],
      iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%tokens, %place : !tokens, !weight) outs(%empty : !hidden) {
  ^bb0(%id: i32, %position: f32, %out: f32):
    %row = arith.index_cast %id : i32 to index
    %column = linalg.index 2 : index
    %word = tensor.extract %embed[%row, %column] : !weight
    %sum = arith.addf %word, %position : f32
    linalg.yield %sum : f32
  } -> !hidden
  return %x : !hidden
}

// x w / 4. The factor suits weights that start uniform in [-1, 1].
func.func private @project(%x: !hidden, %w: !weight) -> !hidden {
  %zeros = arith.constant dense<0.0> : !hidden
  %factor = arith.constant dense<0.25> : !hidden
  %product = linalg.contract indexing_maps = [
      affine_map<(b, s, e, d) -> (b, s, d)>,
      affine_map<(b, s, e, d) -> (d, e)>,
      affine_map<(b, s, e, d) -> (b, s, e)>]
      ins(%x, %w : !hidden, !weight) outs(%zeros : !hidden) -> !hidden
  %y = arith.mulf %product, %factor : !hidden
  return %y : !hidden
}

func.func private @sum_features(%x: !hidden) -> !perToken {
  %zeros = arith.constant dense<0.0> : !perToken
  %sums = linalg.reduce {arith.addf} ins(%x : !hidden) outs(%zeros : !perToken) dimensions = [2]
  return %sums : !perToken
}

// x over the root of its mean square.
func.func private @normalize(%x: !hidden) -> !hidden {
  %width = arith.constant dense<32.0> : !perToken
  %epsilon = arith.constant dense<1.0e-6> : !perToken
  %squares = arith.mulf %x, %x : !hidden
  %sums = call @sum_features(%squares) : (!hidden) -> !perToken
  %means = arith.divf %sums, %width : !perToken
  %safe = arith.addf %means, %epsilon : !perToken
  %inverse = math.rsqrt %safe : !perToken
  %empty = tensor.empty() : !hidden
  %factors = linalg.broadcast ins(%inverse : !perToken) outs(%empty : !hidden) dimensions = [2]
  %y = arith.mulf %x, %factors : !hidden
  return %y : !hidden
}

// Causal attention with four heads.
func.func private @attend(%q: !hidden, %k: !hidden, %v: !hidden) -> !hidden {
  %queries = tensor.expand_shape %q [[0], [1], [2, 3]] output_shape [8, 32, 4, 8] : !hidden into !heads
  %keys = tensor.expand_shape %k [[0], [1], [2, 3]] output_shape [8, 32, 4, 8] : !hidden into !heads
  %values = tensor.expand_shape %v [[0], [1], [2, 3]] output_shape [8, 32, 4, 8] : !hidden into !heads

  %noScores = arith.constant dense<0.0> : !scores
  %scores = linalg.contract indexing_maps = [
      affine_map<(b, h, i, j, d) -> (b, i, h, d)>,
      affine_map<(b, h, i, j, d) -> (b, j, h, d)>,
      affine_map<(b, h, i, j, d) -> (b, h, i, j)>]
      ins(%queries, %keys : !heads, !heads) outs(%noScores : !scores) -> !scores

  %factor = arith.constant 0.35355339 : f32  // 1 / sqrt(8)
  %never = arith.constant -1.0e9 : f32
  %empty = tensor.empty() : !scores
  %causal = linalg.map ins(%scores : !scores) outs(%empty : !scores) (%score: f32, %out: f32) {
    %i = linalg.index 2 : index
    %j = linalg.index 3 : index
    %visible = arith.cmpi ule, %j, %i : index
    %scaled = arith.mulf %score, %factor : f32
    %masked = arith.select %visible, %scaled, %never : f32
    linalg.yield %masked : f32
  }
  %shares = linalg.softmax dimension(3) ins(%causal : !scores) outs(%empty : !scores) -> !scores

  %zeros = arith.constant dense<0.0> : !heads
  %heads = linalg.contract indexing_maps = [
      affine_map<(b, i, h, d, j) -> (b, h, i, j)>,
      affine_map<(b, i, h, d, j) -> (b, j, h, d)>,
      affine_map<(b, i, h, d, j) -> (b, i, h, d)>]
      ins(%shares, %values : !scores, !heads) outs(%zeros : !heads) -> !heads
  %y = tensor.collapse_shape %heads [[0], [1], [2, 3]] : !heads into !hidden
  return %y : !hidden
}

// The mean over all tokens of -log(the probability of the right one).
func.func private @cross_entropy(%logits: !hidden, %labels: !tokens) -> !scalar {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !hidden
  %odds = linalg.softmax dimension(2) ins(%logits : !hidden) outs(%empty : !hidden) -> !hidden
  %ofLabel = linalg.generic {
      indexing_maps = [#each, #token, #each],
      iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%odds, %labels : !hidden, !tokens) outs(%empty : !hidden) {
  ^bb0(%p: f32, %label: i32, %out: f32):
    %word = linalg.index 2 : index
    %wanted = arith.index_cast %label : i32 to index
    %isRight = arith.cmpi eq, %word, %wanted : index
    %kept = arith.select %isRight, %p, %zero : f32
    linalg.yield %kept : f32
  } -> !hidden
  %right = call @sum_features(%ofLabel) : (!hidden) -> !perToken
  %logs = math.log %right : !perToken

  %nothing = arith.constant dense<0.0> : !scalar
  %minusCount = arith.constant dense<-256.0> : !scalar
  %total = linalg.reduce {arith.addf} ins(%logs : !perToken) outs(%nothing : !scalar) dimensions = [0, 1]
  %loss = arith.divf %total, %minusCount : !scalar
  return %loss : !scalar
}

//===----------------------------------------------------------------------===//
// The optimizer
//===----------------------------------------------------------------------===//

// Takes the parameters, their gradients and the state, which starts at zero.
// Returns the new parameters and the new state.
func.func @update(
    %w0: !weight, %w1: !weight, %w2: !weight, %w3: !weight,
    %w4: !weight, %w5: !weight, %w6: !weight, %w7: !weight,
    %g0: !weight, %g1: !weight, %g2: !weight, %g3: !weight,
    %g4: !weight, %g5: !weight, %g6: !weight, %g7: !weight,
    %m0: !weight {mw.name = "embed.m"}, %v0: !weight {mw.name = "embed.v"},
    %m1: !weight {mw.name = "place.m"}, %v1: !weight {mw.name = "place.v"},
    %m2: !weight {mw.name = "query.m"}, %v2: !weight {mw.name = "query.v"},
    %m3: !weight {mw.name = "key.m"}, %v3: !weight {mw.name = "key.v"},
    %m4: !weight {mw.name = "value.m"}, %v4: !weight {mw.name = "value.v"},
    %m5: !weight {mw.name = "mix.m"}, %v5: !weight {mw.name = "mix.v"},
    %m6: !weight {mw.name = "up.m"}, %v6: !weight {mw.name = "up.v"},
    %m7: !weight {mw.name = "down.m"}, %v7: !weight {mw.name = "down.v"},
    %done: i32 {mw.name = "step"})
    -> (!weight, !weight, !weight, !weight, !weight, !weight, !weight, !weight,
        !weight, !weight, !weight, !weight, !weight, !weight, !weight, !weight,
        !weight, !weight, !weight, !weight, !weight, !weight, !weight, !weight, i32) {
  %one = arith.constant 1 : i32
  %step = arith.addi %done, %one : i32
  %new0:3 = call @adamw(%w0, %g0, %m0, %v0, %step) : (!weight, !weight, !weight, !weight, i32) -> (!weight, !weight, !weight)
  %new1:3 = call @adamw(%w1, %g1, %m1, %v1, %step) : (!weight, !weight, !weight, !weight, i32) -> (!weight, !weight, !weight)
  %new2:3 = call @adamw(%w2, %g2, %m2, %v2, %step) : (!weight, !weight, !weight, !weight, i32) -> (!weight, !weight, !weight)
  %new3:3 = call @adamw(%w3, %g3, %m3, %v3, %step) : (!weight, !weight, !weight, !weight, i32) -> (!weight, !weight, !weight)
  %new4:3 = call @adamw(%w4, %g4, %m4, %v4, %step) : (!weight, !weight, !weight, !weight, i32) -> (!weight, !weight, !weight)
  %new5:3 = call @adamw(%w5, %g5, %m5, %v5, %step) : (!weight, !weight, !weight, !weight, i32) -> (!weight, !weight, !weight)
  %new6:3 = call @adamw(%w6, %g6, %m6, %v6, %step) : (!weight, !weight, !weight, !weight, i32) -> (!weight, !weight, !weight)
  %new7:3 = call @adamw(%w7, %g7, %m7, %v7, %step) : (!weight, !weight, !weight, !weight, i32) -> (!weight, !weight, !weight)
  return %new0#0, %new1#0, %new2#0, %new3#0, %new4#0, %new5#0, %new6#0, %new7#0,
         %new0#1, %new0#2, %new1#1, %new1#2, %new2#1, %new2#2, %new3#1, %new3#2,
         %new4#1, %new4#2, %new5#1, %new5#2, %new6#1, %new6#2, %new7#1, %new7#2, %step
      : !weight, !weight, !weight, !weight, !weight, !weight, !weight, !weight,
        !weight, !weight, !weight, !weight, !weight, !weight, !weight, !weight,
        !weight, !weight, !weight, !weight, !weight, !weight, !weight, !weight, i32
}

// Returns the new weight, and the new running means of its gradient and of the
// gradient's square.
func.func private @adamw(%w: !weight, %g: !weight, %m: !weight, %v: !weight, %step: i32)
    -> (!weight, !weight, !weight) {
  %rate = arith.constant dense<0.02> : !weight
  %decay = arith.constant dense<0.01> : !weight
  %epsilon = arith.constant dense<1.0e-8> : !weight
  %beta1 = arith.constant 0.9 : f32
  %beta2 = arith.constant 0.99 : f32

  %square = arith.mulf %g, %g : !weight
  %first:2 = call @average(%m, %g, %beta1, %step) : (!weight, !weight, f32, i32) -> (!weight, !weight)
  %second:2 = call @average(%v, %square, %beta2, %step) : (!weight, !weight, f32, i32) -> (!weight, !weight)
  %root = math.sqrt %second#1 : !weight
  %safe = arith.addf %root, %epsilon : !weight
  %direction = arith.divf %first#1, %safe : !weight

  %decayed = math.fma %decay, %w, %direction : !weight
  %change = arith.mulf %rate, %decayed : !weight
  %new = arith.subf %w, %change : !weight
  return %new, %first#0, %second#0 : !weight, !weight, !weight
}

// Returns beta mean + (1 - beta) sample, and the same without its bias towards
// the zero from which it started.
func.func private @average(%mean: !weight, %sample: !weight, %beta: f32, %step: i32)
    -> (!weight, !weight) {
  %one = arith.constant 1.0 : f32
  %count = arith.sitofp %step : i32 to f32
  %ofStart = math.powf %beta, %count : f32
  %ofSamples = arith.subf %one, %ofStart : f32
  %keep = tensor.splat %beta : !weight
  %correction = tensor.splat %ofSamples : !weight

  %gap = arith.subf %mean, %sample : !weight
  %new = math.fma %keep, %gap, %sample : !weight
  %unbiased = arith.divf %new, %correction : !weight
  return %new, %unbiased : !weight, !weight
}
