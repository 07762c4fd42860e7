// A gather may read any row, so the logits would have to exist whole.
// RUN: not mw-opt %s --mw-prepare --mw-split-loss=count=2 2>&1 | grep "cannot compute the loss in 2 pieces"

mw.mesh @mesh = <["dp"=2]>
!y = tensor<16x6xf32>
!g = tensor<4x6xf32>
func.func @main(%w: tensor<8x6xf32> {mw.param},
                %x: tensor<16x8xf32> {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}]>}) -> tensor<f32> {
  %zeros = arith.constant dense<0.0> : !y
  %zero = arith.constant dense<0.0> : tensor<f32>
  %ids = arith.constant dense<[1, 6, 11, 14]> : tensor<4xi32>
  %y = linalg.matmul ins(%x, %w : tensor<16x8xf32>, tensor<8x6xf32>) outs(%zeros : !y) -> !y
  %e = tensor.empty() : !g
  %g = linalg.generic {indexing_maps = [affine_map<(i,j)->(i)>, affine_map<(i,j)->(i,j)>], iterator_types = ["parallel","parallel"]}
      ins(%ids : tensor<4xi32>) outs(%e : !g) {
  ^bb0(%id: i32, %o: f32):
    %r = arith.index_cast %id : i32 to index
    %j = linalg.index 1 : index
    %v = tensor.extract %y[%r, %j] : !y
    linalg.yield %v : f32
  } -> !g
  %bent = math.tanh %g : !g
  %all = linalg.reduce {arith.addf} ins(%bent : !g) outs(%zero : tensor<f32>) dimensions = [0, 1]
  return %all : tensor<f32>
}
