// RUN: mw-run %s --steps 4 --check --output %t.four.safetensors --print | FileCheck %s
// CHECK-COUNT-4: step {{[1-4]}}: loss
// CHECK: count: tensor<i32> = 4
// CHECK-COUNT-4: check step {{[1-4]}}: ok
// CHECK-NEXT: check w: ok
// CHECK-NEXT: check velocity: ok
// CHECK-NEXT: check state1: ok
// CHECK-NEXT: check count: ok
// CHECK-NEXT: check passed

// One step, and three more from its output, end where four steps do.
// RUN: mw-run %s --steps 1 --output %t.one.safetensors --traffic %t.one.json
// RUN: mw-run %s --steps 3 --inputs %t.one.safetensors --print | tail -n 4 > %t.resumed
// RUN: mw-run %s --steps 4 --print --traffic %t.four.json | tail -n 4 | diff - %t.resumed

// A step sums the loss over x and y, and 3 of w's elements over x. The update
// sends nothing, so the state must be split as w is. Steps leak no memory.
// RUN: cat %t.one.json %t.four.json | FileCheck %s --check-prefix=TRAFFIC
// TRAFFIC: "bytes_sent": 18,
// TRAFFIC: "peak_bytes": [[PEAK:[0-9]+]]
// TRAFFIC: "bytes_sent": 72,
// TRAFFIC: "peak_bytes": [[PEAK]]{{$}}

// A file with only a part of the state is refused.
// RUN: sed 's/"velocity"/"speed"/' %s > %t.renamed.mlir
// RUN: not mw-run %t.renamed.mlir --steps 1 --inputs %t.one.safetensors 2>&1 | FileCheck %s --check-prefix=PART
// PART: renamed.mlir:{{.*}} error: optimizer state: {{.*}} has no tensor 'speed'

mw.mesh @mesh = <["x"=2, "y"=2]>

!data = tensor<4x5xf32>
!weight = tensor<5xf32>

// The sum of the squares of data - w. The parameter gets its sharding by
// propagation, and the subtraction could overwrite the data.
func.func @main(
    %data: !data {mw.name = "data", mw.sharding = #mw.sharding<@mesh, [{"x"}, {"y"}]>},
    %w: !weight {mw.name = "w", mw.param}) -> tensor<f32> {
  %errors = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]} ins(%w : !weight) outs(%data : !data) {
  ^bb0(%guess: f32, %datum: f32):
    %error = arith.subf %datum, %guess : f32
    linalg.yield %error : f32
  } -> !data
  %squares = arith.mulf %errors, %errors : !data
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce {arith.addf} ins(%squares : !data) outs(%zero : tensor<f32>) dimensions = [0, 1]
  return %loss : tensor<f32>
}

func.func @update(
    %w: !weight, %gradient: !weight, %velocity: !weight {mw.name = "velocity"},
    %previous: !weight, %count: i32 {mw.name = "count"})
    -> (!weight, !weight, !weight, i32) {
  %half = arith.constant dense<0.5> : !weight
  %rate = arith.constant dense<-0.02> : !weight
  %one = arith.constant 1 : i32
  %newVelocity = math.fma %half, %velocity, %gradient : !weight
  %new = math.fma %rate, %newVelocity, %w : !weight
  %newCount = arith.addi %count, %one : i32
  // The old weight is returned as state, after its own buffer has been updated.
  return %new, %newVelocity, %w, %newCount : !weight, !weight, !weight, i32
}
