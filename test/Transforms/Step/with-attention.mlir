// The ring and Ulysses together, under the options of the step.
// DEFINE: %{run} = mw-run %s --grad --sequence-parallel --check
// RUN: %{run} --microbatches=2
// RUN: %{run} --microbatches=4 --zero=3 --recompute=full

// On axes of one device, a long attention is raised as it is without the option.
// RUN: sed 's/=2/=1/g; s/x16/x512/g' %s | mw-opt --mw-pipeline=sequence-parallel | grep mw.attention

mw.mesh @mesh = <["cp"=2,"ulysses"=2]>
!x = tensor<4x2x16x4xf32>
!s = tensor<4x2x16x16xf32>
#id = affine_map<(b,h,q,k)->(b,h,q,k)>
func.func @main(%w: tensor<4x4xf32> {mw.param}, %x: !x {mw.sharding = #mw.sharding<@mesh, [{}, {}, {"cp","ulysses"}, {}]>}) -> tensor<f32> {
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
    %hidden = arith.constant 0xFF800000 : f32
    %logit = arith.select %isPast, %score, %hidden : f32
    linalg.yield %logit : f32
  } -> !s
  %weights = linalg.softmax dimension(3) ins(%logits : !s) outs(%zs : !s) -> !s
  %out = linalg.contract indexing_maps = [affine_map<(b,h,q,d,k)->(b,h,q,k)>, affine_map<(b,h,q,d,k)->(b,h,k,d)>, affine_map<(b,h,q,d,k)->(b,h,q,d)>]
      ins(%weights, %p : !s, !x) outs(%zx : !x) -> !x
  %t = math.tanh %out : !x
  %all = linalg.reduce {arith.addf} ins(%t : !x) outs(%zero : tensor<f32>) dimensions = [0,1,2,3]
  return %all : tensor<f32>
}
