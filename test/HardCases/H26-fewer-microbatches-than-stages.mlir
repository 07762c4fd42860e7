// RUN: %tensor-files %t x:F32::1
// RUN: mw-run %s --stages=pp --schedule=1f1b --grad --inputs %t --check --print | FileCheck %s

// The run fails if a send has no receive, or a receive no send.
// CHECK: result0: tensor<f32> = 16{{$}}
// CHECK: result1: tensor<f32> = 16{{$}}

// That gradient is a constant. This one comes back through all the stages.
// RUN: %python %root/test/Transforms/Stages/Inputs/layers.py pp=4 --cut-every 1 > %t.mlir
// RUN: mw-run %t.mlir --stages=pp --schedule=1f1b --grad --check
// RUN: sed '/^func.func @update/,$d' %t.mlir | mw-opt --mw-pipeline="grad stages=pp" | FileCheck %s --check-prefix=IR
// IR: mw.pass forward 0 {{.*}} receives 0 sends 1
// IR: mw.pass backward 0 {{.*}} receives 1 sends 0
// IR: mw.pass forward 1 {{.*}} receives 1 sends 1
// IR: mw.pass backward 1 {{.*}} receives 1 sends 1
// IR: mw.pass forward 2 {{.*}} receives 1 sends 1
// IR: mw.pass backward 2 {{.*}} receives 1 sends 1
// IR: mw.pass forward 3 {{.*}} receives 1 sends 0
// IR: mw.pass backward 3 {{.*}} receives 0 sends 1

mw.mesh @mesh = <["pp"=4]>

func.func @main(%x: tensor<f32> {mw.name = "x", mw.param}) -> tensor<f32> {
  %0 = arith.addf %x, %x : tensor<f32>
  %1 = arith.addf %0, %0 : tensor<f32>
  %2 = arith.addf %1, %1 : tensor<f32>
  %3 = arith.addf %2, %2 : tensor<f32>
  return %3 : tensor<f32>
}
