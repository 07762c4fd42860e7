// RUN: %tensor-files %t w:F32::3
// RUN: mw-opt %s --mw-pipeline="grad stages=pp" | FileCheck %s --check-prefix=IR
// RUN: mw-run %s --stages=pp --grad --inputs %t --check --print | FileCheck %s

// Both ranks hold w and get its gradient, and --check compares their copies.
// IR: func.func @main({{.*}}mw.name = "w", mw.param, mw.ranks = array<i64: 0, 1>
// IR-SAME: ->{{.*}}mw.ranks = array<i64: 0, 1>{{.*}}mw.ranks = array<i64: 0, 1>
// CHECK: result0: tensor<f32> = 18{{$}}
// CHECK: result1: tensor<f32> = 12{{$}}
// CHECK: check passed

// Each step takes w to w - w/2.
// RUN: mw-run %s --stages=pp --steps=2 --inputs %t --check --print | FileCheck %s --check-prefix=STEPS
// STEPS: w: tensor<f32> = 0.75{{$}}
// STEPS: check passed

mw.mesh @mesh = <["pp"=2]>

func.func @main(%w: tensor<f32> {mw.name = "w", mw.param}) -> tensor<f32> {
  %two = arith.constant dense<2.0> : tensor<f32>
  %doubled = arith.mulf %two, %w : tensor<f32>
  %h = mw.barrier %doubled {mw.cut} : tensor<f32>
  %loss = arith.mulf %w, %h : tensor<f32>
  return %loss : tensor<f32>
}

func.func @update(%w: tensor<f32>, %gradient: tensor<f32>) -> tensor<f32> {
  %rate = arith.constant dense<0.125> : tensor<f32>
  %step = arith.mulf %rate, %gradient : tensor<f32>
  %next = arith.subf %w, %step : tensor<f32>
  return %next : tensor<f32>
}
