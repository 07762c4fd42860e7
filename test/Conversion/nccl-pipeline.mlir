// RUN: mw-opt %s --mw-nccl-pipeline --verify-roundtrip --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s

// The IR is no larger for 16,384 devices than for 8.
// RUN: mw-opt %s --mw-nccl-pipeline | wc -l > %t.small
// RUN: sed 's/"x"=8/"x"=16384/' %s | mw-opt --mw-nccl-pipeline | wc -l | diff - %t.small

mw.mesh @mesh = <["x"=8]>

// CHECK: "mw.all_reduce at model.py:12:8\00"
// CHECK-LABEL: func.func @main
// CHECK-SAME: memref<4x4096xf32>
// CHECK: linalg.matmul
// CHECK: llvm.call @ncclAllReduce({{.*}} loc({{.*}}"model.py":12:8
func.func @main(%a: tensor<4x32768xf32> {mw.sharding = #mw.sharding<@mesh, [{}, {"x"}]>},
                %b: tensor<32768x4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>})
    -> (tensor<4x4xf32> {mw.sharding = #mw.sharding<@mesh, [{}, {}]>}) {
  %zeros = arith.constant dense<0.0> : tensor<4x4xf32>
  %0 = linalg.matmul ins(%a, %b : tensor<4x32768xf32>, tensor<32768x4xf32>) outs(%zeros : tensor<4x4xf32>) -> tensor<4x4xf32> loc("model.py":12:8)
  return %0 : tensor<4x4xf32> loc("model.py":12:8)
}
