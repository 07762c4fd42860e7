// REQUIRES: cuda

// The kernels for tensor cores, run by the mock, give the outputs and gradients
// that the tiles give on the CPU.

// RUN: split-file --leading-lines %s %t
// RUN: sed s/HALF/bf16/g %t/window.mlir > %t/bf16.mlir
// RUN: sed s/HALF/f16/g %t/window.mlir > %t/f16.mlir
// RUN: %mock-gpu mw-run %t/bf16.mlir --backend=nccl --grad --check | FileCheck %s
// RUN: %mock-gpu mw-run %t/f16.mlir --backend=nccl --grad --check | FileCheck %s
// RUN: sed 's/QUERIES/{}, {"x"}/; s/KEYS/{}, {"x"}/; s/RING//' %t/split.mlir > %t/heads.mlir
// RUN: sed 's/QUERIES/{"x"}, {}/; s/KEYS/{"x"}, {}/; s/RING/ring,/' %t/split.mlir > %t/ring.mlir
// RUN: sed 's/ring,/ring, balanced,/; s/100x/96x/g' %t/ring.mlir > %t/striped.mlir
// RUN: %mock-gpu mw-run %t/heads.mlir --backend=nccl --grad --check | FileCheck %s
// RUN: %mock-gpu mw-run %t/ring.mlir --backend=nccl --grad --check | FileCheck %s
// RUN: %mock-gpu mw-run %t/striped.mlir --backend=nccl --grad --check | FileCheck %s
// CHECK: check passed: the results match

// None of them falls back to tiles, and NVIDIA's assembler takes the code.
// RUN: mw-opt %t/f16.mlir --mw-pipeline=grad --mw-fuse-attention | FileCheck %s --check-prefix=FUSED --implicit-check-not=mw.attention
// RUN: mw-opt %t/heads.mlir --mw-pipeline=grad --mw-fuse-attention | FileCheck %s --check-prefix=FUSED --implicit-check-not=mw.attention
// RUN: mw-opt %t/ring.mlir --mw-pipeline=grad --mw-fuse-attention | FileCheck %s --check-prefix=FUSED --implicit-check-not=mw.attention
// FUSED: llvm.call @llvm.nvvm.mma.m16n8k16
// RUN: rm -rf %t/program && mw-run %t/bf16.mlir --grad --target=cuda --emit %t/program
// RUN: ptxas -arch=sm_80 %t/program/main.ptx -o %t/cubin

//--- window.mlir
mw.mesh @mesh = <["x"=1]>

// Shared heads, a window, a bias, a factor that depends on positions, sequences
// that end inside a tile, and an output whose features are not innermost.
!output = tensor<2x16x150xHALF>
!rows = tensor<2x150xf32>
func.func @main(%q: tensor<150x2x32xHALF> {mw.param}, %k: tensor<140x32xHALF> {mw.param},
                %v: tensor<140x16xHALF> {mw.param}, %bias: tensor<2x140xf32>, %weights: !output) -> tensor<f32> {
  %output, %maxima, %sums = mw.attention %q, %k, %v with(%bias) ahead 3 behind 50 {indexing_maps = [
      affine_map<(q, k, h, g, d, e) -> (q, g, d)>, affine_map<(q, k, h, g, d, e) -> (k, d)>,
      affine_map<(q, k, h, g, d, e) -> (k, e)>, affine_map<(q, k, h, g, d, e) -> (g, k)>,
      affine_map<(q, k, h, g, d, e) -> (g, e, q)>, affine_map<(q, k, h, g, d, e) -> (g, q)>]}
      : (tensor<150x2x32xHALF>, tensor<140x32xHALF>, tensor<140x16xHALF>, tensor<2x140xf32>) -> (!output, !rows, !rows)
      scores {
  ^bb0(%score: f32, %added: f32, %query: index, %key: index):
    %logit = arith.addf %score, %added : f32
    %c3 = arith.constant 3 : index
    %sum = arith.addi %query, %key : index
    %rest = arith.remui %sum, %c3 : index
    %number = arith.index_cast %rest : index to i32
    %factor = arith.sitofp %number : i32 to f32
    mw.attention_yield %logit, %factor : f32, f32
  }
  %terms = arith.mulf %output, %weights : !output
  %wide = arith.extf %terms : !output to tensor<2x16x150xf32>
  %squares = arith.mulf %wide, %wide : tensor<2x16x150xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%squares : tensor<2x16x150xf32>) outs(%zero : tensor<f32>) dimensions = [0, 1, 2]
  return %loss : tensor<f32>
}

//--- split.mlir
mw.mesh @mesh = <["x"=3]>

// Three devices divide neither the positions nor the heads.
!features = tensor<100x2x16xf16>
!rows = tensor<2x100xf32>
#queries = #mw.sharding<@mesh, [QUERIES, {}]>
#keys = #mw.sharding<@mesh, [KEYS, {}]>
func.func @main(%q: !features {mw.param, mw.sharding = #queries}, %k: !features {mw.param, mw.sharding = #keys},
                %v: !features {mw.param, mw.sharding = #keys}) -> tensor<f32> {
  %output, %maxima, %sums = mw.attention %q, %k, %v ahead 0 {RING indexing_maps = [
      affine_map<(q, k, h, g, d, e) -> (q, h, d)>, affine_map<(q, k, h, g, d, e) -> (k, h, d)>,
      affine_map<(q, k, h, g, d, e) -> (k, h, e)>, affine_map<(q, k, h, g, d, e) -> (q, h, e)>,
      affine_map<(q, k, h, g, d, e) -> (h, q)>]} : (!features, !features, !features) -> (!features, !rows, !rows)
  %wide = arith.extf %output : !features to tensor<100x2x16xf32>
  %squares = arith.mulf %wide, %wide : tensor<100x2x16xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%squares : tensor<100x2x16xf32>) outs(%zero : tensor<f32>) dimensions = [0, 1, 2]
  return %loss : tensor<f32>
}
