// RUN: mw-run %s --check --print | FileCheck %s
// RUN: mw-opt %s --mw-pipeline | FileCheck %s --check-prefix=IR --implicit-check-not=all_gather

// Indices are global, and the lowest wins a tie, within a device and across two.
// CHECK: result0: tensor<f32> = 9{{$}}
// CHECK: result1: tensor<i32> = 4{{$}}
// CHECK: result2: tensor<f32> = 9{{$}}
// CHECK: result3: tensor<i32> = 0{{$}}
// IR: mw.all_reduce min

mw.mesh @mesh = <["x"=2]>

func.func private @argmax(%t: tensor<6xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>}) -> (tensor<f32>, tensor<i32>) {
  %lowest = arith.constant dense<0xFF800000> : tensor<f32>
  %first = arith.constant dense<0> : tensor<i32>
  %0:2 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>, affine_map<(i) -> ()>], iterator_types = ["reduction"]}
      ins(%t : tensor<6xf32>) outs(%lowest, %first : tensor<f32>, tensor<i32>) {
  ^bb0(%value: f32, %best: f32, %at: i32):
    %index = linalg.index 0 : index
    %here = arith.index_cast %index : index to i32
    %wins = arith.cmpf ogt, %value, %best : f32
    %newBest = arith.maximumf %value, %best : f32
    %newAt = arith.select %wins, %here, %at : i32
    linalg.yield %newBest, %newAt : f32, i32
  } -> (tensor<f32>, tensor<i32>)
  return %0#0, %0#1 : tensor<f32>, tensor<i32>
}

func.func @main() -> (tensor<f32>, tensor<i32>, tensor<f32>, tensor<i32>) {
  %a = arith.constant dense<[4.0, 1.0, 7.0, 2.0, 9.0, 9.0]> : tensor<6xf32>
  %b = arith.constant dense<[9.0, 1.0, 7.0, 2.0, 9.0, 3.0]> : tensor<6xf32>
  %0:2 = call @argmax(%a) : (tensor<6xf32>) -> (tensor<f32>, tensor<i32>)
  %1:2 = call @argmax(%b) : (tensor<6xf32>) -> (tensor<f32>, tensor<i32>)
  return %0#0, %0#1, %1#0, %1#1 : tensor<f32>, tensor<i32>, tensor<f32>, tensor<i32>
}
