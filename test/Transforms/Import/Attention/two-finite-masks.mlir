// Together the masks hide the first rows whole, so their later keys count too,
// and no block may be skipped.
// RUN: mw-opt %s --mw-prepare --mw-raise-attention | grep mw.attention | not grep ahead
// RUN: mw-run %s --grad --check

mw.mesh @mesh = <["dp"=2]>
!x = tensor<2x1x512x4xf32>
!s = tensor<2x1x512x512xf32>
#id = affine_map<(b,h,q,k)->(b,h,q,k)>
func.func @main(%w: tensor<4x4xf32> {mw.param}, %x: !x {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}, {}, {}]>}) -> tensor<f32> {
  %zs = arith.constant dense<0.0> : !s
  %zx = arith.constant dense<0.0> : !x
  %zero = arith.constant dense<0.0> : tensor<f32>
  %p = linalg.contract indexing_maps = [affine_map<(b,h,q,e,d)->(b,h,q,d)>, affine_map<(b,h,q,e,d)->(d,e)>, affine_map<(b,h,q,e,d)->(b,h,q,e)>]
      ins(%x, %w : !x, tensor<4x4xf32>) outs(%zx : !x) -> !x
  %scores = linalg.contract indexing_maps = [affine_map<(b,h,q,k,d)->(b,h,q,d)>, affine_map<(b,h,q,k,d)->(b,h,k,d)>, affine_map<(b,h,q,k,d)->(b,h,q,k)>]
      ins(%p, %x : !x, !x) outs(%zs : !s) -> !s
  %logits = linalg.generic {indexing_maps=[#id,#id], iterator_types=["parallel","parallel","parallel","parallel"]}
      ins(%scores : !s) outs(%zs : !s) {
  ^bb0(%score: f32, %u: f32):
    %query = linalg.index 2 : index
    %key = linalg.index 3 : index
    %isPast = arith.cmpi sge, %query, %key : index
    %big = arith.constant -1.0e9 : f32
    %c8 = arith.constant 8 : index
    %pad = arith.cmpi slt, %key, %c8 : index
    %padf = arith.uitofp %pad : i1 to f32
    %m = arith.mulf %padf, %big : f32
    %s2 = arith.addf %score, %m : f32
    %l2 = arith.select %isPast, %s2, %big : f32
    linalg.yield %l2 : f32
  } -> !s
  %weights = linalg.softmax dimension(3) ins(%logits : !s) outs(%zs : !s) -> !s
  %out = linalg.contract indexing_maps = [affine_map<(b,h,q,d,k)->(b,h,q,k)>, affine_map<(b,h,q,d,k)->(b,h,k,d)>, affine_map<(b,h,q,d,k)->(b,h,q,d)>]
      ins(%weights, %p : !s, !x) outs(%zx : !x) -> !x
  %t = math.tanh %out : !x
  %all = linalg.reduce {arith.addf} ins(%t : !x) outs(%zero : tensor<f32>) dimensions = [0,1,2,3]
  return %all : tensor<f32>
}
