// RUN: split-file %s %t
// DEFINE: %{name} =
// DEFINE: %{check} = mw-run %t/%{name}.mlir --check && mw-opt %t/%{name}.mlir --mw-pipeline \
// DEFINE:   | FileCheck %t/%{name}.mlir --implicit-check-not=mw.all_ --implicit-check-not=mw.reduce_scatter --implicit-check-not=mw.permute
// Each program runs against the unsharded one, and has no collectives but those named.
// REDEFINE: %{name} = merged-attention
// RUN: %{check}
// REDEFINE: %{name} = merged-linear
// RUN: %{check}
// REDEFINE: %{name} = broadcast-weight
// RUN: %{check}
// REDEFINE: %{name} = added-sums
// RUN: %{check}
// REDEFINE: %{name} = shrinking-sum
// RUN: %{check}
// REDEFINE: %{name} = stacked-layers
// RUN: %{check}
// REDEFINE: %{name} = cache-update
// RUN: %{check}
// REDEFINE: %{name} = padded-convolution
// RUN: %{check}
// REDEFINE: %{name} = dilated-convolution
// RUN: %{check}
// REDEFINE: %{name} = branching-concat
// RUN: %{check}
// REDEFINE: %{name} = split-vocabulary
// RUN: %{check}

//--- merged-attention.mlir
// Batch and heads are merged for each batch_matmul, and nothing is sent.
// CHECK: func.func @main
mw.mesh @mesh = <["dp"=2, "tp"=2]>
#split = #mw.sharding<@mesh, [{"dp"}, {"tp"}, {}, {}]>
!heads = tensor<4x6x8x8xf32>
!merged = tensor<24x8x8xf32>
func.func private @bmm(%a: !heads, %b: !heads) -> !heads {
  %0 = tensor.collapse_shape %a [[0, 1], [2], [3]] : !heads into !merged
  %1 = tensor.collapse_shape %b [[0, 1], [2], [3]] : !heads into !merged
  %zeros = arith.constant dense<0.0> : !merged
  %2 = linalg.batch_matmul ins(%0, %1 : !merged, !merged) outs(%zeros : !merged) -> !merged
  %3 = tensor.expand_shape %2 [[0, 1], [2], [3]] output_shape [4, 6, 8, 8] : !merged into !heads
  return %3 : !heads
}
func.func @main(%q: !heads {mw.sharding = #split}, %k: !heads {mw.sharding = #split}, %v: !heads {mw.sharding = #split}) -> (!heads {mw.sharding = #split}) {
  %empty = tensor.empty() : !heads
  %kt = linalg.transpose ins(%k : !heads) outs(%empty : !heads) permutation = [0, 1, 3, 2]
  %scores = call @bmm(%q, %kt) : (!heads, !heads) -> !heads
  %weights = linalg.softmax dimension(3) ins(%scores : !heads) outs(%empty : !heads) -> !heads
  %out = call @bmm(%weights, %v) : (!heads, !heads) -> !heads
  return %out : !heads
}

//--- merged-linear.mlir
// Batch and sequence are merged for a matmul and its bias.
// CHECK: func.func @main
mw.mesh @mesh = <["dp"=2, "sp"=2]>
#split = #mw.sharding<@mesh, [{"dp"}, {"sp"}, {}]>
func.func @main(%x: tensor<4x6x8xf32> {mw.sharding = #split}, %w: tensor<8x8xf32>, %bias: tensor<8xf32>) -> (tensor<4x6x8xf32> {mw.sharding = #split}) {
  %rows = tensor.collapse_shape %x [[0, 1], [2]] : tensor<4x6x8xf32> into tensor<24x8xf32>
  %zeros = arith.constant dense<0.0> : tensor<24x8xf32>
  %0 = linalg.matmul ins(%rows, %w : tensor<24x8xf32>, tensor<8x8xf32>) outs(%zeros : tensor<24x8xf32>) -> tensor<24x8xf32>
  %wide = linalg.broadcast ins(%bias : tensor<8xf32>) outs(%zeros : tensor<24x8xf32>) dimensions = [0]
  %1 = linalg.add ins(%0, %wide : tensor<24x8xf32>, tensor<24x8xf32>) outs(%zeros : tensor<24x8xf32>) -> tensor<24x8xf32>
  %2 = tensor.expand_shape %1 [[0, 1], [2]] output_shape [4, 6, 8] : tensor<24x8xf32> into tensor<4x6x8xf32>
  return %2 : tensor<4x6x8xf32>
}

//--- broadcast-weight.mlir
// The weight is gathered once, not once for each example.
// CHECK: mw.all_gather {{.*}} : tensor<4x8xf32> -> tensor<8x8xf32>
mw.mesh @mesh = <["dp"=2]>
#batch = #mw.sharding<@mesh, [{"dp"}, {}, {}]>
func.func @main(%x: tensor<6x16x8xf32> {mw.sharding = #batch}, %w: tensor<8x8xf32> {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}]>}) -> (tensor<6x16x8xf32> {mw.sharding = #batch}) {
  %empty = tensor.empty() : tensor<6x8x8xf32>
  %copies = linalg.broadcast ins(%w : tensor<8x8xf32>) outs(%empty : tensor<6x8x8xf32>) dimensions = [0]
  %zeros = arith.constant dense<0.0> : tensor<6x16x8xf32>
  %0 = linalg.batch_matmul ins(%x, %copies : tensor<6x16x8xf32>, tensor<6x8x8xf32>) outs(%zeros : tensor<6x16x8xf32>) -> tensor<6x16x8xf32>
  return %0 : tensor<6x16x8xf32>
}

//--- added-sums.mlir
// CHECK: arith.subf
// CHECK: mw.all_reduce sum
mw.mesh @mesh = <["x"=2]>
#rows = #mw.sharding<@mesh, [{"x"}, {}]>
func.func @main(%a: tensor<64x8xf32> {mw.sharding = #rows}, %b: tensor<64x8xf32> {mw.sharding = #rows}) -> (tensor<8xf32> {mw.sharding = #mw.sharding<@mesh, [{}]>}) {
  %zeros = arith.constant dense<0.0> : tensor<8xf32>
  %half = arith.constant dense<0.5> : tensor<8xf32>
  %0 = linalg.reduce { arith.addf } ins(%a : tensor<64x8xf32>) outs(%zeros : tensor<8xf32>) dimensions = [0]
  %1 = linalg.reduce { arith.addf } ins(%b : tensor<64x8xf32>) outs(%zeros : tensor<8xf32>) dimensions = [0]
  %2 = arith.mulf %1, %half : tensor<8xf32>
  %3 = arith.subf %0, %2 : tensor<8xf32>
  return %3 : tensor<8xf32>
}

//--- shrinking-sum.mlir
// CHECK: mw.all_reduce sum {{.*}} : tensor<3xf32>
mw.mesh @mesh = <["x"=2]>
func.func @main(%t: tensor<16x8xf32> {mw.sharding = #mw.sharding<@mesh, [{}, {}], unreduced={"x"}>}) -> (tensor<3xf32> {mw.sharding = #mw.sharding<@mesh, [{}]>}) {
  %zeros = arith.constant dense<0.0> : tensor<8xf32>
  %0 = linalg.reduce { arith.addf } ins(%t : tensor<16x8xf32>) outs(%zeros : tensor<8xf32>) dimensions = [0]
  %1 = tensor.extract_slice %0[2] [3] [2] : tensor<8xf32> to tensor<3xf32>
  return %1 : tensor<3xf32>
}

//--- stacked-layers.mlir
// CHECK: scf.for
// CHECK: mw.all_gather {{.*}} : tensor<4x8xf32> -> tensor<8x8xf32>
// CHECK: scf.yield
mw.mesh @mesh = <["dp"=2]>
func.func @main(%x: tensor<64x8xf32> {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}]>},
                %layers: tensor<3x8x8xf32> {mw.sharding = #mw.sharding<@mesh, [{}, {"dp"}, {}]>}) -> tensor<64x8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%h = %x) -> tensor<64x8xf32> {
    %w = tensor.extract_slice %layers[%i, %c0, %c0] [1, 8, 8] [1, 1, 1] : tensor<3x8x8xf32> to tensor<8x8xf32>
    %zeros = arith.constant dense<0.0> : tensor<64x8xf32>
    %0 = linalg.matmul ins(%h, %w : tensor<64x8xf32>, tensor<8x8xf32>) outs(%zeros : tensor<64x8xf32>) -> tensor<64x8xf32>
    %1 = math.tanh %0 : tensor<64x8xf32>
    scf.yield %1 : tensor<64x8xf32>
  }
  return %y : tensor<64x8xf32>
}

//--- cache-update.mlir
// Even the dimension that the update falls in may be split.
// CHECK: func.func @main
mw.mesh @mesh = <["dp"=2, "sp"=2]>
#cache = #mw.sharding<@mesh, [{"dp"}, {"sp"}, {}]>
func.func @main(%cache: tensor<4x16x8xf32> {mw.sharding = #cache}, %new: tensor<4x1x8xf32> {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}, {}]>}, %position: index) -> (tensor<4x16x8xf32> {mw.sharding = #cache}) {
  %last = arith.constant 15 : index
  %at = arith.minui %position, %last : index
  %zero = arith.divui %at, %last : index
  %none = arith.shrui %zero, %last : index
  %0 = tensor.insert_slice %new into %cache[%none, %at, %none] [4, 1, 8] [1, 1, 1] : tensor<4x1x8xf32> into tensor<4x16x8xf32>
  return %0 : tensor<4x16x8xf32>
}

//--- padded-convolution.mlir
// One row goes each way; the padded tensor is never laid out in blocks.
// CHECK-COUNT-2: mw.permute {{.*}} : tensor<1xf32>
mw.mesh @mesh = <["x"=4]>
#split = #mw.sharding<@mesh, [{"x"}]>
func.func @main(%x: tensor<32xf32> {mw.sharding = #split}, %w: tensor<3xf32>) -> (tensor<32xf32> {mw.sharding = #split}) {
  %zero = arith.constant 0.0 : f32
  %padded = tensor.pad %x low[1] high[1] {
  ^bb0(%i: index):
    tensor.yield %zero : f32
  } : tensor<32xf32> to tensor<34xf32>
  %zeros = arith.constant dense<0.0> : tensor<32xf32>
  %y = linalg.conv_1d ins(%padded, %w : tensor<34xf32>, tensor<3xf32>) outs(%zeros : tensor<32xf32>) -> tensor<32xf32>
  return %y : tensor<32xf32>
}

//--- dilated-convolution.mlir
// The gradient of a strided convolution: one element moves, not the zeros too.
// CHECK: mw.permute {{.*}} : tensor<1xf32>
mw.mesh @mesh = <["x"=4]>
#split = #mw.sharding<@mesh, [{"x"}]>
func.func @main(%x: tensor<16xf32> {mw.sharding = #split}, %w: tensor<3xf32>) -> (tensor<32xf32> {mw.sharding = #split}) {
  %gaps = arith.constant dense<0.0> : tensor<34xf32>
  %spread = tensor.insert_slice %x into %gaps[2] [16] [2] : tensor<16xf32> into tensor<34xf32>
  %zeros = arith.constant dense<0.0> : tensor<32xf32>
  %y = linalg.conv_1d ins(%spread, %w : tensor<34xf32>, tensor<3xf32>) outs(%zeros : tensor<32xf32>) -> tensor<32xf32>
  return %y : tensor<32xf32>
}

//--- branching-concat.mlir
// Only the elements that change devices move.
// CHECK: mw.permute {{.*}} : tensor<2xf32>
mw.mesh @mesh = <["x"=4]>
#split = #mw.sharding<@mesh, [{"x"}]>
func.func @main(%new: tensor<2xf32> {mw.sharding = #mw.sharding<@mesh, [{}]>}, %old: tensor<30xf32> {mw.sharding = #split}) -> (tensor<32xf32> {mw.sharding = #split}) {
  %empty = tensor.empty() : tensor<32xf32>
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%empty : tensor<32xf32>) {
  ^bb0(%out: f32):
    %i = linalg.index 0 : index
    %c2 = arith.constant 2 : index
    %isNew = arith.cmpi ult, %i, %c2 : index
    %value = scf.if %isNew -> f32 {
      %1 = tensor.extract %new[%i] : tensor<2xf32>
      scf.yield %1 : f32
    } else {
      %j = arith.subi %i, %c2 : index
      %1 = tensor.extract %old[%j] : tensor<30xf32>
      scf.yield %1 : f32
    }
    linalg.yield %value : f32
  } -> tensor<32xf32>
  return %0 : tensor<32xf32>
}

//--- split-vocabulary.mlir
// Only a maximum and a sum for each row cross devices.
// CHECK: mw.all_reduce max {{.*}} : tensor<4xi32>
// CHECK: mw.all_reduce sum {{.*}} : tensor<4xf32>
mw.mesh @mesh = <["tp"=4]>
func.func @main(%logits: tensor<4x101xf32> {mw.sharding = #mw.sharding<@mesh, [{}, {"tp"}]>}) -> tensor<4x101xf32> {
  %empty = tensor.empty() : tensor<4x101xf32>
  %0 = linalg.softmax dimension(1) ins(%logits : tensor<4x101xf32>) outs(%empty : tensor<4x101xf32>) -> tensor<4x101xf32>
  return %0 : tensor<4x101xf32>
}
