// A small language model whose batch and sequence have any length:
//
//   mw-run examples/dynamic_batch.mlir --grad --check
//   mw-opt examples/dynamic_batch.mlir --mw-pipeline=grad --mw-report -o /dev/null
//
// The plan and the report are for the sizes that `mw.size_hint` gives. The
// program runs on any batch that "dp" divides, and any sequence that "cp" does.

mw.mesh @mesh = <["dp"=2, "cp"=2, "tp"=2]>

!tokens = tensor<?x?xi32>        // batch, position
!perToken = tensor<?x?xf32>
!hidden = tensor<?x?x16xf32>     // batch, position, feature
!half = tensor<?x?x8xf32>
!scores = tensor<?x?x?xf32>      // batch, query, key
!rows = tensor<?x16xf32>         // token, feature
!weight = tensor<16x16xf32>

#each = affine_map<(b, s, d) -> (b, s, d)>
#token = affine_map<(b, s, d) -> (b, s)>
#both = affine_map<(b, s) -> (b, s)>

func.func @main(
    %tokens: !tokens {mw.name = "tokens", mw.size_hint = array<i64: 4, 12>,
                      mw.sharding = #mw.sharding<@mesh, [{"dp"}, {"cp"}]>},
    %labels: !tokens {mw.name = "labels", mw.size_hint = array<i64: 4, 12>},
    %embed: !weight {mw.name = "embed", mw.param},
    %head: !weight {mw.name = "head", mw.param,
                    mw.sharding = #mw.sharding<@mesh, [{}, {"tp"}]>}) -> tensor<f32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %batch = tensor.dim %tokens, %c0 : !tokens
  %length = tensor.dim %tokens, %c1 : !tokens
  %count = arith.muli %batch, %length : index

  %room = tensor.empty(%batch, %length) : !hidden
  %x = linalg.generic {indexing_maps = [#token, #each],
                       iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%tokens : !tokens) outs(%room : !hidden) {
  ^bb0(%token: i32, %unused: f32):
    %row = arith.index_cast %token : i32 to index
    %feature = linalg.index 2 : index
    %element = tensor.extract %embed[%row, %feature] : !weight
    linalg.yield %element : f32
  } -> !hidden

  // Keys are the features with their halves swapped, as in a rotary embedding.
  %low = tensor.extract_slice %x[0, 0, 0] [%batch, %length, 8] [1, 1, 1] : !hidden to !half
  %high = tensor.extract_slice %x[0, 0, 8] [%batch, %length, 8] [1, 1, 1] : !hidden to !half
  %keys = tensor.concat dim(2) %high, %low : (!half, !half) -> !hidden

  // Causal attention.
  %square = tensor.empty(%batch, %length, %length) : !scores
  %none = linalg.fill ins(%zero : f32) outs(%square : !scores) -> !scores
  %scores = linalg.contract
      indexing_maps = [affine_map<(b, q, k, d) -> (b, q, d)>, affine_map<(b, q, k, d) -> (b, k, d)>,
                       affine_map<(b, q, k, d) -> (b, q, k)>]
      ins(%x, %keys : !hidden, !hidden) outs(%none : !scores) -> !scores
  %masked = linalg.generic {indexing_maps = [#each, #each],
                            iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%scores : !scores) outs(%square : !scores) {
  ^bb0(%score: f32, %unused: f32):
    %query = linalg.index 1 : index
    %key = linalg.index 2 : index
    %sees = arith.cmpi ule, %key, %query : index
    %never = arith.constant -1.0e30 : f32
    %kept = arith.select %sees, %score, %never : f32
    linalg.yield %kept : f32
  } -> !scores
  %weights = linalg.softmax dimension(2) ins(%masked : !scores) outs(%square : !scores) -> !scores
  %mixed = linalg.batch_matmul ins(%weights, %x : !scores, !hidden) outs(%x : !hidden) -> !hidden

  %flat = tensor.collapse_shape %mixed [[0, 1], [2]] : !hidden into !rows
  %flatRoom = tensor.empty(%count) : !rows
  %zeros = linalg.fill ins(%zero : f32) outs(%flatRoom : !rows) -> !rows
  %product = linalg.matmul ins(%flat, %head : !rows, !weight) outs(%zeros : !rows) -> !rows
  %bent = math.tanh %product : !rows
  %logits = tensor.expand_shape %bent [[0, 1], [2]] output_shape [%batch, %length, 16]
      : !rows into !hidden

  // The mean of the labels' squared logits.
  %whole = arith.index_cast %count : index to i64
  %divisor = arith.sitofp %whole : i64 to f32
  %start = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.generic {indexing_maps = [#both, affine_map<(b, s) -> ()>],
                          iterator_types = ["reduction", "reduction"]}
      ins(%labels : !tokens) outs(%start : tensor<f32>) {
  ^bb0(%label: i32, %sum: f32):
    %b = linalg.index 0 : index
    %s = linalg.index 1 : index
    %column = arith.index_cast %label : i32 to index
    %logit = tensor.extract %logits[%b, %s, %column] : !hidden
    %squared = arith.mulf %logit, %logit : f32
    %share = arith.divf %squared, %divisor : f32
    %next = arith.addf %sum, %share : f32
    linalg.yield %next : f32
  } -> tensor<f32>
  return %loss : tensor<f32>
}
