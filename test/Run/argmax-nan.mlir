// A split argmax gives the index that its loop would, whatever that makes of NaN.
// RUN: %tensor-files %t.late arg0:F32:13:1,5,0,5,0,0,0,0,NaN,9,NaN,0,0
// RUN: %tensor-files %t.early arg0:F32:13:NaN,5,0,0,0,0,0,0,0,9,0,NaN,0
// DEFINE: %{run} = mw-run %t.mlir --check --print --traffic %t.json --inputs

// PyTorch's exporters: the index stays at the best number before a NaN.
// RUN: cp %s %t.mlir
// RUN: %{run} %t.late | grep 'tensor<i32> = 1$'
// RUN: %{run} %t.early | grep 'tensor<i32> = 0$'
// RUN: not grep AllGather %t.json

// JAX: the first NaN wins.
// RUN: sed 's/select %%wins/select %%displaces/' %s > %t.mlir
// RUN: %{run} %t.late | grep 'tensor<i32> = 8$'
// RUN: %{run} %t.early | grep 'tensor<i32> = 0$'
// RUN: not grep AllGather %t.json

// After a NaN, this one takes every index. It is not split.
// RUN: sed 's/cmpf ogt/cmpf ugt/' %s > %t.mlir
// RUN: %{run} %t.late | grep 'tensor<i32> = 12$'

mw.mesh @mesh = <["x"=2]>
func.func @main(%t: tensor<13xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>}) -> tensor<i32> {
  %lowest = arith.constant dense<0xFF800000> : tensor<f32>
  %zero = arith.constant dense<0> : tensor<i32>
  %0:2 = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>, affine_map<(i) -> ()>],
      iterator_types = ["reduction"]}
      ins(%t : tensor<13xf32>) outs(%lowest, %zero : tensor<f32>, tensor<i32>) {
  ^bb0(%next: f32, %best: f32, %at: i32):
    %i = linalg.index 0 : index
    %index = arith.index_cast %i : index to i32
    %value = arith.maximumf %next, %best : f32
    %wins = arith.cmpf ogt, %next, %best : f32
    %mayWin = arith.cmpf ugt, %next, %best : f32
    %isNumber = arith.cmpf ord, %best, %best : f32
    %displaces = arith.andi %mayWin, %isNumber : i1
    %chosen = arith.select %wins, %index, %at : i32
    linalg.yield %value, %chosen : f32, i32
  } -> (tensor<f32>, tensor<i32>)
  return %0#1 : tensor<i32>
}
