// RUN: %tensor-files %t arg0:F32:2x2x2:0,1,2,3,4,5,6,7 arg1:F32:2:1,1
// RUN: mw-run %s --grad --check --inputs %t --print | FileCheck %s
// RUN: mw-opt %s --mw-pipeline=grad | FileCheck %s --check-prefix=IR

// Under sequence parallelism the scale's gradient is summed over both axes.
// CHECK: result1: tensor<2xf32> = [12, 16]
// IR: mw.all_reduce sum {{.*}} @mesh {"d", "t"} {{.*}}: tensor<2xf32>

mw.mesh @mesh = <["d"=2, "t"=2]>
!t = tensor<2x2x2xf32>

func.func @main(%x: !t {mw.sharding = #mw.sharding<@mesh, [{"d"}, {"t"}, {}]>},
                %g: tensor<2xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{}]>}) -> tensor<f32> {
  %empty = tensor.empty() : !t
  %scales = linalg.broadcast ins(%g : tensor<2xf32>) outs(%empty : !t) dimensions = [0, 1]
  %scaled = arith.mulf %x, %scales : !t
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%scaled : !t) outs(%zero : tensor<f32>) dimensions = [0, 1, 2]
  return %loss : tensor<f32>
}
