// RUN: rm -rf %t && split-file %s %t
// DEFINE: %{case} =
// DEFINE: %{program} = cat %t/head.mlir %t/%{case}.mlir
// DEFINE: %{check} = %{program} | mw-run - --check && %{program} | sed 's/"x"=2/"x"=3/' | mw-run - --check
// DEFINE: %{is-local} = %{program} | mw-run - --traffic %t.json && FileCheck %s --input-file %t.json --check-prefix=SILENT
// SILENT: "bytes_sent": 0,

//--- head.mlir
mw.mesh @mesh = <["x"=2]>
#columns = #mw.sharding<@mesh, [{}, {"x"}]>
#fused = {dim = 1, sizes = [4, 4, 4]}
#each = affine_map<(i, j) -> (i, j)>
!w = tensor<3x12xf32>
!part = tensor<3x4xf32>

// REDEFINE: %{case} = heads
// RUN: %{check} && %{is-local}
//--- heads.mlir
func.func @main(%w: !w {mw.chunks = #fused, mw.sharding = #columns}) -> tensor<3x2x2xf32> {
  %0 = tensor.expand_shape %w [[0], [1, 2, 3]] output_shape [3, 3, 2, 2] : !w into tensor<3x3x2x2xf32>
  %e = tensor.empty() : tensor<3x3x2x2xf32>
  %1 = linalg.transpose ins(%0 : tensor<3x3x2x2xf32>) outs(%e : tensor<3x3x2x2xf32>) permutation = [1, 0, 2, 3]
  %q = tensor.extract_slice %1[0, 0, 0, 0] [1, 3, 2, 2] [1, 1, 1, 1] : tensor<3x3x2x2xf32> to tensor<3x2x2xf32>
  %v = tensor.extract_slice %1[2, 0, 0, 0] [1, 3, 2, 2] [1, 1, 1, 1] : tensor<3x3x2x2xf32> to tensor<3x2x2xf32>
  %2 = arith.mulf %q, %v : tensor<3x2x2xf32>
  return %2 : tensor<3x2x2xf32>
}

// Positions are global, and a result with no annotation keeps the chunks.
// REDEFINE: %{case} = positions
// RUN: %{check} && %{is-local}
//--- positions.mlir
func.func @main(%w: !w {mw.chunks = #fused, mw.sharding = #columns}) -> !w {
  %0 = linalg.generic {indexing_maps = [#each], iterator_types = ["parallel", "parallel"]} outs(%w : !w) {
  ^bb0(%a: f32):
    %j = linalg.index 1 : index
    %integer = arith.index_cast %j : index to i32
    %float = arith.sitofp %integer : i32 to f32
    %sum = arith.addf %a, %float : f32
    linalg.yield %sum : f32
  } -> !w
  return %0 : !w
}

// What a framework's backward pass makes of the slices.
// REDEFINE: %{case} = gradient
// RUN: %{check} && %{is-local}
//--- gradient.mlir
func.func @main(%q: !part {mw.sharding = #columns}, %k: !part {mw.sharding = #columns})
    -> (!w {mw.chunks = #fused, mw.sharding = #columns}, !w {mw.chunks = #fused, mw.sharding = #columns}) {
  %zero = arith.constant 0.0 : f32
  %zeros = arith.constant dense<0.0> : !w
  %0 = tensor.pad %q low[0, 0] high[0, 8] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } : !part to !w
  %1 = tensor.insert_slice %k into %zeros[0, 4] [3, 4] [1, 1] : !part into !w
  %2 = arith.addf %0, %1 : !w
  %3 = tensor.concat dim(1) %q, %k, %q : (!part, !part, !part) -> !w
  return %2, %3 : !w, !w
}

// Layers that are stacked, and taken in turn by a loop.
// REDEFINE: %{case} = stacked
// RUN: %{check} && %{is-local}
//--- stacked.mlir
func.func @main(%w: !w {mw.chunks = #fused, mw.sharding = #columns}, %start: tensor<4xf32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %0 = scf.for %i = %c0 to %c3 step %c1 iter_args(%h = %start) -> tensor<4xf32> {
    %layer = tensor.extract_slice %w[%i, 0] [1, 12] [1, 1] : !w to tensor<12xf32>
    %q = tensor.extract_slice %layer[0] [4] [1] : tensor<12xf32> to tensor<4xf32>
    %v = tensor.extract_slice %layer[8] [4] [1] : tensor<12xf32> to tensor<4xf32>
    %next = math.fma %h, %q, %v : tensor<4xf32>
    scf.yield %next : tensor<4xf32>
  }
  return %0 : tensor<4xf32>
}

// Their gradients, which a loop stacks, or pads do.
// REDEFINE: %{case} = stacking
// RUN: %{check} && %{is-local}
//--- stacking.mlir
func.func @main(%q: tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>})
    -> (!w {mw.chunks = #fused, mw.sharding = #columns}, tensor<4xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant 0.0 : f32
  %row = tensor.concat dim(0) %q, %q, %q : (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<12xf32>
  %last = tensor.expand_shape %row [[0, 1]] output_shape [1, 12] : tensor<12xf32> into tensor<1x12xf32>
  %start = tensor.pad %last low[2, 0] high[0, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } : tensor<1x12xf32> to !w
  %0:2 = scf.for %i = %c0 to %c2 step %c1 iter_args(%stack = %start, %h = %q) -> (!w, tensor<4xf32>) {
    %next = arith.mulf %h, %q : tensor<4xf32>
    %layer = tensor.concat dim(0) %h, %next, %q : (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<12xf32>
    %more = tensor.insert_slice %layer into %stack[%i, %c0] [1, 12] [1, 1] : tensor<12xf32> into !w
    scf.yield %more, %next : !w, tensor<4xf32>
  }
  return %0#0, %0#1 : !w, tensor<4xf32>
}

// The rest need communication, and must still be right.
// REDEFINE: %{case} = across
// RUN: %{check}
//--- across.mlir
func.func @main(%w: !w {mw.chunks = #fused, mw.sharding = #columns}, %v: tensor<12xf32>)
    -> (tensor<3x4xf32>, tensor<3xf32>, !w {mw.sharding = #columns},
        !w {mw.chunks = {dim = 1, sizes = [7, 5]}, mw.sharding = #columns}) {
  %strided = tensor.extract_slice %w[0, 1] [3, 4] [1, 3] : !w to tensor<3x4xf32>
  %ones = arith.constant dense<1.0> : tensor<3xf32>
  %sum = linalg.matvec ins(%w, %v : !w, tensor<12xf32>) outs(%ones : tensor<3xf32>) -> tensor<3xf32>
  return %strided, %sum, %w, %w : tensor<3x4xf32>, tensor<3xf32>, !w, !w
}

// REDEFINE: %{case} = in-order
// RUN: %{check}
// RUN: %{program} | mw-opt --mw-prepare 2>&1 | FileCheck %s --check-prefix=REMARK
// REMARK: remark: 'tensor.collapse_shape' needs the chunks of its operand in their global order
//--- in-order.mlir
func.func @main(%w: !w {mw.chunks = #fused, mw.sharding = #columns}) -> tensor<36xf32> {
  %0 = tensor.collapse_shape %w [[0, 1]] : !w into tensor<36xf32>
  return %0 : tensor<36xf32>
}
