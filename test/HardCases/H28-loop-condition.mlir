// RUN: mw-run %s --check --print | FileCheck %s
// RUN: mw-opt %s --mw-pipeline | FileCheck %s --check-prefix=IR

// Both devices test the reduced sum, so both make four trips.
// CHECK: result0: tensor<2xf32> = [0.0625, 0.5]
// CHECK: result1: {{.*}} = 4{{$}}
// IR: scf.while {{.*}} : (tensor<1xf32>, i32)
// IR: mw.all_reduce sum
// IR: scf.condition

mw.mesh @mesh = <["x"=2]>
#split = #mw.sharding<@mesh, [{"x"}]>

func.func @main() -> (tensor<2xf32> {mw.sharding = #split}, i32) {
  %start = arith.constant {mw.sharding = #split} dense<[1.0, 8.0]> : tensor<2xf32>
  %none = arith.constant 0 : i32
  %end:2 = scf.while (%v = %start, %trips = %none) : (tensor<2xf32>, i32) -> (tensor<2xf32>, i32) {
    %zero = arith.constant dense<0.0> : tensor<f32>
    %sum = linalg.reduce { arith.addf } ins(%v : tensor<2xf32>) outs(%zero : tensor<f32>) dimensions = [0]
    %scalar = tensor.extract %sum[] : tensor<f32>
    %one = arith.constant 1.0 : f32
    %goOn = arith.cmpf ogt, %scalar, %one : f32
    scf.condition(%goOn) %v, %trips : tensor<2xf32>, i32
  } do {
  ^bb0(%v: tensor<2xf32>, %trips: i32):
    %half = arith.constant dense<0.5> : tensor<2xf32>
    %halved = arith.mulf %v, %half : tensor<2xf32>
    %one = arith.constant 1 : i32
    %more = arith.addi %trips, %one : i32
    scf.yield %halved, %more : tensor<2xf32>, i32
  } attributes {mw.sharding = [#split, unit, #split, unit]}
  return %end#0, %end#1 : tensor<2xf32>, i32
}
