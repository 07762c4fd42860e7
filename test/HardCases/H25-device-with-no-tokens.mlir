// The back end fails the run unless both devices make matching calls.
// RUN: %tensor-files %t arg0:F32:2x1x1:1,1 arg1:F32:4x1:1,2,3,4 arg2:I32:4x1:0,0,0,0
// RUN: mw-run %s --grad --check --inputs %t --print | FileCheck %s -DSUM=10
// RUN: sed 's/over @mesh {"e"}/& capacity 4/' %s | mw-run - --grad --check --inputs %t --print | FileCheck %s -DSUM=10
// CHECK: result1: tensor<2x1x1xf32> = {{\[+}}[[SUM]]{{\]*, \[*0\]+}}

// Device 1 has nothing to send either.
// RUN: %tensor-files %t arg0:F32:2x1x1:1,1 arg1:F32:4x1:1,2,3,4 arg2:I32:4x1:0,0,-1,-1
// RUN: mw-run %s --grad --check --inputs %t --print | FileCheck %s -DSUM=3

mw.mesh @mesh = <["e"=2]>
#tokens = #mw.sharding<@mesh, [{"e"}, {}]>

func.func @main(%experts: tensor<2x1x1xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"e"}, {}, {}]>},
                %x: tensor<4x1xf32> {mw.param, mw.sharding = #tokens}, %ids: tensor<4x1xi32> {mw.sharding = #tokens}) -> tensor<f32> {
  %ones = arith.constant dense<1.0> : tensor<4x1xf32>
  %0 = mw.moe.dispatch_start %x, %ids, %ones experts 2 over @mesh {"e"} : tensor<4x1xf32>, tensor<4x1xi32>, tensor<4x1xf32>
  %rows, %1 = mw.moe.dispatch_finish %0 : tensor<8x1xf32>
  %products = mw.moe.grouped_matmul %rows, %experts by %1 : tensor<8x1xf32>, tensor<2x1x1xf32> -> tensor<8x1xf32>
  %2 = mw.moe.combine_start %products by %1 : tensor<8x1xf32>
  %y = mw.moe.combine_finish %2 : tensor<4x1xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%y : tensor<4x1xf32>) outs(%zero : tensor<f32>) dimensions = [0, 1]
  return %loss : tensor<f32>
}
