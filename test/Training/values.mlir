// The loss is the sum of v * w, with v = [1, 2, 3, 4], so its gradient is v.
// RUN: split-file %s %t
// RUN: cat %t/model.mlir %t/zero.mlir > %t/zero-program.mlir
// RUN: mw-run %t/zero-program.mlir --steps 3 --check --print | FileCheck %s
// CHECK: step 2: loss -30{{$}}
// CHECK-NEXT: step 3: loss -60{{$}}
// CHECK-NEXT: w: tensor<4xf32> = [-3, -6, -9, -12]
// CHECK-NEXT: total: tensor<4xf32> = [3, 6, 9, 12]
// CHECK-NEXT: before: tensor<4xf32> = [-2, -4, -6, -8]
// CHECK: check passed

// Without @update, each step finds the same gradients.
// RUN: mw-run %t/model.mlir --steps 2 --check --print | FileCheck %s --check-prefix=REPEAT
// REPEAT: step 1: loss [[LOSS:.*]]
// REPEAT-NEXT: step 2: loss [[LOSS]]
// REPEAT-NEXT: result1: tensor<4xf32> = [1, 2, 3, 4]
// REPEAT: check passed

// Both functions may be one device's programs already.
// RUN: mw-opt %t/model.mlir --mw-pipeline -o %t/device.mlir
// RUN: sed '/^module/,/^}/ { /^module/d; /^}/d; }' %t/device.mlir %t/by-hand.mlir > %t/device-program.mlir
// RUN: mw-run %t/device-program.mlir --steps 2 --check --print | FileCheck %s --check-prefix=DEVICE
// DEVICE: step 2: loss 30{{$}}
// DEVICE: no value was checked, only that replicas agree

// RUN: not mw-run %t/model.mlir --steps 0 2>&1 | FileCheck %s --check-prefix=NONE
// NONE: --steps option: must be at least 1

//--- model.mlir
mw.mesh @mesh = <["x"=2]>

func.func @main(%w: tensor<4xf32> {mw.name = "w", mw.param, mw.sharding = #mw.sharding<@mesh, [{}]>})
    -> tensor<f32> {
  %values = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %v = mw.reshard %values <@mesh, [{"x"}]> : tensor<4xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.dot ins(%v, %w : tensor<4xf32>, tensor<4xf32>) outs(%zero : tensor<f32>) -> tensor<f32>
  return %loss : tensor<f32>
}

//--- zero.mlir
// The state is split although the weight is not, as in ZeRO's first stage. It
// is enough to say so on the argument, or on the result.
#split = #mw.sharding<@mesh, [{"x"}]>
func.func @update(%w: tensor<4xf32>, %gradient: tensor<4xf32>,
                  %total: tensor<4xf32> {mw.name = "total", mw.sharding = #split},
                  %before: tensor<4xf32> {mw.name = "before"})
    -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32> {mw.sharding = #split}) {
  %sum = arith.addf %total, %gradient : tensor<4xf32>
  %new = arith.negf %sum : tensor<4xf32>
  return %new, %sum, %w : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}

//--- by-hand.mlir
func.func @update(%w: tensor<4xf32>, %gradient: tensor<4xf32>) -> tensor<4xf32>
    attributes {mw.partitioned = @mesh} {
  return %gradient : tensor<4xf32>
}
