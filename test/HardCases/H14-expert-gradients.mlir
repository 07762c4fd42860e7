// An expert's gradient is not summed over devices, and each counts once in the norm.
// RUN: split-file %s %t
// RUN: %tensor-files %t/in arg0:F32:2x1x1:1,1 arg1:F32::0 arg2:F32:4x1:4,6,8,10 arg3:I32:4x1:0,1,0,1
// RUN: mw-run %t/loss.mlir --grad --check --inputs %t/in --output %t/gradients --print | FileCheck %s
// CHECK: result1: tensor<2x1x1xf32> = {{\[+3\]*, \[*4\]+}}
// CHECK: result2: tensor<f32> = 12{{$}}
// RUN: mw-run %t/norm.mlir --check --inputs %t/gradients --print | FileCheck %s --check-prefix=NORM
// NORM: result0: tensor<f32> = 13{{$}}

//--- loss.mlir
mw.mesh @mesh = <["e"=2]>
#tokens = #mw.sharding<@mesh, [{"e"}, {}]>

func.func @main(%experts: tensor<2x1x1xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"e"}, {}, {}]>},
                %c: tensor<f32> {mw.param},
                %x: tensor<4x1xf32> {mw.sharding = #tokens}, %ids: tensor<4x1xi32> {mw.sharding = #tokens}) -> tensor<f32> {
  %quarters = arith.constant dense<0.25> : tensor<4x1xf32>
  %0 = mw.moe.dispatch_start %x, %ids, %quarters experts 2 over @mesh {"e"} : tensor<4x1xf32>, tensor<4x1xi32>, tensor<4x1xf32>
  %rows, %1 = mw.moe.dispatch_finish %0 : tensor<8x1xf32>
  %products = mw.moe.grouped_matmul %rows, %experts by %1 : tensor<8x1xf32>, tensor<2x1x1xf32> -> tensor<8x1xf32>
  %2 = mw.moe.combine_start %products by %1 : tensor<8x1xf32>
  %y = mw.moe.combine_finish %2 : tensor<4x1xf32>
  %twelve = arith.constant dense<12.0> : tensor<f32>
  %start = arith.mulf %twelve, %c : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%y : tensor<4x1xf32>) outs(%start : tensor<f32>) dimensions = [0, 1]
  return %loss : tensor<f32>
}

//--- norm.mlir
mw.mesh @mesh = <["e"=2]>

func.func @main(%dExperts: tensor<2x1x1xf32> {mw.name = "result1", mw.sharding = #mw.sharding<@mesh, [{"e"}, {}, {}]>},
                %dC: tensor<f32> {mw.name = "result2"}) -> tensor<f32> {
  %squares = arith.mulf %dExperts, %dExperts : tensor<2x1x1xf32>
  %start = arith.mulf %dC, %dC : tensor<f32>
  %sum = linalg.reduce { arith.addf } ins(%squares : tensor<2x1x1xf32>) outs(%start : tensor<f32>) dimensions = [0, 1, 2]
  %norm = math.sqrt %sum : tensor<f32>
  return %norm : tensor<f32>
}
