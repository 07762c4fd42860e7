// RUN: mw-opt %s --mw-pipeline="grad schedule=false" | FileCheck %s --check-prefix=BLOCKING --implicit-check-not=mw.start
// RUN: mw-opt %s --mw-pipeline=grad | FileCheck %s --check-prefix=SCHEDULED
// RUN: mw-opt %s --mw-pipeline="grad overlap-bytes=0" | not grep mw.start
// RUN: mw-opt %s --mw-pipeline="grad bucket-bytes=0" | not grep ':[0-9] = mw.start'
// RUN: mw-run %s --grad --check

// A scheduled program can still be checked, and differentiated.
// RUN: mw-opt %s --mw-pipeline=grad --mw-verify-spmd -o /dev/null
// RUN: sed 's/= #columns})/= #rows})/; s/= #columns},/= #rows},/' %s | mw-opt --mw-pipeline -o %t
// RUN: grep mw.start %t
// RUN: mw-run %t --grad --check

// Three column-parallel products share an input, whose gradient takes a single
// all-reduce over "tp". The weights' gradients go into buckets.
// BLOCKING: mw.all_reduce sum {{.*}} {"tp"} {{.*}}: tensor<4x8xf32>
// BLOCKING-NOT: mw.all_reduce sum {{.*}} {"tp"}
// SCHEDULED: mw.start
// SCHEDULED: mw.all_reduce sum {{.*}} {"dp"} {{.*}}: tensor<8x4xf32>
// SCHEDULED-NEXT: mw.all_reduce sum {{.*}} {"dp"} {{.*}}: tensor<8x4xf32>
// SCHEDULED: linalg.{{generic|matmul}}
// SCHEDULED: mw.wait

mw.mesh @mesh = <["dp"=2, "tp"=2]>
#rows = #mw.sharding<@mesh, [{"dp"}, {}]>
#columns = #mw.sharding<@mesh, [{}, {"tp"}]>
!t = tensor<8x8xf32>

func.func @main(%x: !t {mw.param, mw.sharding = #rows},
                %wq: !t {mw.param, mw.sharding = #columns},
                %wk: !t {mw.param, mw.sharding = #columns},
                %wv: !t {mw.param, mw.sharding = #columns}) -> tensor<f32> {
  %zeros = arith.constant dense<0.0> : !t
  %zero = arith.constant dense<0.0> : tensor<f32>
  %h = math.tanh %x : !t
  %in = mw.sharding_constraint %h <@mesh, [{"dp"}, {}]> : !t
  %q = linalg.matmul ins(%in, %wq : !t, !t) outs(%zeros : !t) -> !t
  %k = linalg.matmul ins(%in, %wk : !t, !t) outs(%zeros : !t) -> !t
  %v = linalg.matmul ins(%in, %wv : !t, !t) outs(%zeros : !t) -> !t
  %qk = arith.mulf %q, %k : !t
  %qkv = arith.mulf %qk, %v : !t
  %loss = linalg.reduce { arith.addf } ins(%qkv : !t) outs(%zero : tensor<f32>) dimensions = [0, 1]
  return %loss : tensor<f32>
}
