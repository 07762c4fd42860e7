// Which keys a mask hides by their distance, however it is spelled.

// DEFINE: %{raise} = mw-opt --mw-prepare --mw-raise-attention=min-length=0 | grep
// RUN: cat %s | %{raise} 'mw.attention .*%%arg0 ahead 0 {'
// RUN: sed 's/cmpi sge/cmpi ugt/' %s | %{raise} 'arg0 ahead -1 {'
// RUN: sed 's/select %%isPast/select %%both/' %s | %{raise} 'arg0 ahead 0 behind 3 {'
// RUN: sed 's/select %%isPast, %%score, %%hidden/select %%isPast, %%hidden, %%score/' %s | %{raise} 'arg0 behind -1 {'
// RUN: sed 's/yield %%logit/yield %%added/' %s | %{raise} 'arg0 ahead 0 behind 3 {'
// RUN: sed 's/select %%isPast/select %%packed/' %s | %{raise} ') ahead 0 {'

// A large number masks too, unless a whole row may have it.
// DEFINE: %{finite} = sed 's/0xFF800000/-1.0e9/' %s
// RUN: %{finite} | %{raise} 'arg0 ahead 0 {'
// RUN: %{finite} | sed 's/cmpi sge/cmpi sgt/' | %{raise} 'mw.attention .*arg0 {'
// RUN: %{finite} | sed 's/select %%isPast/select %%packed/' | %{raise} 'mw.attention .*) {'
// RUN: sed 's/0xFF800000/-10.0/' %s | %{raise} 'mw.attention .*arg0 {'

// Without a sign, a future key's distance is large and not negative.
// RUN: sed 's/select %%isPast/select %%isNear/; s/cmpi slt/cmpi ult/' %s | %{raise} 'mw.attention .*arg0 {'

// The pipeline raises only long sequences.
// RUN: mw-opt %s --mw-pipeline | not grep mw.attention
// RUN: sed 's/16x/512x/g' %s | mw-opt --mw-pipeline | grep mw.attention

mw.mesh @mesh = <["x"=2]>

!x = tensor<16x4xf32>
!scores = tensor<16x16xf32>

func.func @main(%x: !x, %documents: tensor<16xi32>) -> !x {
  %noScores = arith.constant dense<0.0> : !scores
  %scores = linalg.contract indexing_maps = [affine_map<(q, k, d) -> (q, d)>, affine_map<(q, k, d) -> (k, d)>,
      affine_map<(q, k, d) -> (q, k)>] ins(%x, %x : !x, !x) outs(%noScores : !scores) -> !scores
  %logits = linalg.generic {indexing_maps = [affine_map<(q, k) -> (q, k)>, affine_map<(q, k) -> (q)>,
      affine_map<(q, k) -> (k)>, affine_map<(q, k) -> (q, k)>], iterator_types = ["parallel", "parallel"]}
      ins(%scores, %documents, %documents : !scores, tensor<16xi32>, tensor<16xi32>) outs(%noScores : !scores) {
  ^bb0(%score: f32, %ofQuery: i32, %ofKey: i32, %unused: f32):
    %query = linalg.index 0 : index
    %key = linalg.index 1 : index
    %isPast = arith.cmpi sge, %query, %key : index
    %distance = arith.subi %query, %key : index
    %window = arith.constant 4 : index
    %isNear = arith.cmpi slt, %distance, %window : index
    %both = arith.andi %isPast, %isNear : i1
    %isSame = arith.cmpi eq, %ofQuery, %ofKey : i32
    %packed = arith.andi %isSame, %isPast : i1
    %hidden = arith.constant 0xFF800000 : f32
    %zero = arith.constant 0.0 : f32
    %bias = arith.select %both, %zero, %hidden : f32
    %added = arith.addf %score, %bias : f32
    %logit = arith.select %isPast, %score, %hidden : f32
    linalg.yield %logit : f32
  } -> !scores
  %weights = linalg.softmax dimension(1) ins(%logits : !scores) outs(%noScores : !scores) -> !scores
  %zeros = arith.constant dense<0.0> : !x
  %out = linalg.matmul ins(%weights, %x : !scores, !x) outs(%zeros : !x) -> !x
  return %out : !x
}
