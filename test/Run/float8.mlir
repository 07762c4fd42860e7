// RUN: %tensor-files %t.in arg0:F32:8:1.0625,1.1875,-0.0009,0.003,448,465,-1e9,NaN
// RUN: mw-run %s --inputs %t.in --check --print | FileCheck %s
// RUN: %if cuda %{ %mock-gpu mw-run %s --backend=nccl --inputs %t.in --check --print | FileCheck %s %}
// RUN: sed 's/f8E4M3FN/f8E5M2/g' %s | mw-run - --inputs %t.in --check --print | FileCheck %s --check-prefix=E5M2

// Ties go to even, and without infinities what is too large is NaN.
// CHECK: result0: tensor<8xf32> = [1, 1.25, -0, 0.00390625, 448, nan, nan, nan]
// CHECK: result1: tensor<8xf32> = [1, 1.5, 0, 0, nan, nan, nan, nan]
// E5M2: result0: tensor<8xf32> = [1, 1.25, -0.00085449{{[0-9]*}}, 0.00292968{{[0-9]*}}, 448, 448, -inf, nan]

mw.mesh @mesh = <["x"=2]>
func.func @main(%t: tensor<8xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>}) -> (tensor<8xf32>, tensor<8xf32>) {
  %narrow = arith.truncf %t : tensor<8xf32> to tensor<8xf8E4M3FN>
  %whole = mw.reshard %narrow <@mesh, [{}]> : tensor<8xf8E4M3FN>
  %square = arith.mulf %narrow, %narrow : tensor<8xf8E4M3FN>
  %0 = arith.extf %whole : tensor<8xf8E4M3FN> to tensor<8xf32>
  %1 = arith.extf %square : tensor<8xf8E4M3FN> to tensor<8xf32>
  return %0, %1 : tensor<8xf32>, tensor<8xf32>
}
