// One device's programs, written by hand. Each loss is the parameter's path
// through some collectives, weighted by 1, 2, 3 and so on.

// RUN: split-file %s %t
// DEFINE: %{name} =
// DEFINE: %{test} = mw-opt %t/%{name}.mlir --mw-grad | FileCheck %t/%{name}.mlir && \
// DEFINE:   mw-run %t/%{name}.mlir --grad --check --print | FileCheck %t/%{name}.mlir --check-prefix=OUT
// REDEFINE: %{name} = gather-slice
// RUN: %{test}
// REDEFINE: %{name} = all-to-all
// RUN: %{test}
// REDEFINE: %{name} = reduce
// RUN: %{test}
// REDEFINE: %{name} = shared-gather
// RUN: %{test}
// REDEFINE: %{name} = move
// RUN: %{test}

//--- gather-slice.mlir
// One gather over two axes becomes a slice, and a slice a gather.
// CHECK: mw.all_gather {{.*}} [{"x"}, {"y"}]
// CHECK: mw.local_slice {{.*}} [{"y"}, {}]
// CHECK: mw.all_reduce
// CHECK-NOT: mw.all_reduce
// CHECK: mw.all_gather {{.*}} [{"y"}, {}] : tensor<1x2xf32> -> tensor<2x2xf32>
// CHECK-NEXT: mw.local_slice {{.*}} [{"x"}, {"y"}] moves <[2, 2] <@mesh, [{}, {}]> -> <@mesh, [{"x"}, {"y"}]>>
// CHECK-NEXT: return
// OUT: result1: tensor<2x2xf32> = {{\[}}[1, 2], [3, 4]]
mw.mesh @mesh = <["x"=2, "y"=2]>

func.func @main(%w: tensor<1x1xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}, {"y"}]>}) -> tensor<f32>
    attributes {mw.partitioned = @mesh} {
  %whole = mw.all_gather %w @mesh [{"x"}, {"y"}] moves <[2, 2] <@mesh, [{"x"}, {"y"}]> -> <@mesh, [{}, {}]>> : tensor<1x1xf32> -> tensor<2x2xf32>
  %row = mw.local_slice %whole @mesh [{"y"}, {}] : tensor<2x2xf32> -> tensor<1x2xf32>
  %weights = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %own = mw.local_slice %weights @mesh [{"y"}, {}] : tensor<2x2xf32> -> tensor<1x2xf32>
  %terms = arith.mulf %row, %own : tensor<1x2xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %part = linalg.reduce { arith.addf } ins(%terms : tensor<1x2xf32>) outs(%zero : tensor<f32>) dimensions = [0, 1]
  %loss = mw.all_reduce sum %part @mesh {"y"} : tensor<f32>
  return %loss : tensor<f32>
}

//--- all-to-all.mlir
// CHECK: mw.all_to_all {{.*}} concat [{"x"}, {}] split [{}, {"x"}]
// CHECK: mw.all_to_all {{.*}} concat [{}, {"x"}] split [{"x"}, {}] : tensor<2x1xf32> -> tensor<1x2xf32>
// CHECK-NEXT: return
// OUT: result1: tensor<2x2xf32> = {{\[}}[1, 2], [3, 4]]
mw.mesh @mesh = <["x"=2]>

func.func @main(%w: tensor<1x2xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>})
    -> (tensor<f32> {mw.sharding = #mw.sharding<@mesh, [], unreduced={"x"}>}) attributes {mw.partitioned = @mesh} {
  %column = mw.all_to_all %w @mesh concat [{"x"}, {}] split [{}, {"x"}] : tensor<1x2xf32> -> tensor<2x1xf32>
  %weights = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %own = mw.local_slice %weights @mesh [{}, {"x"}] : tensor<2x2xf32> -> tensor<2x1xf32>
  %terms = arith.mulf %column, %own : tensor<2x1xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%terms : tensor<2x1xf32>) outs(%zero : tensor<f32>) dimensions = [0, 1]
  return %loss : tensor<f32>
}

//--- reduce.mlir
// A reduce-scatter becomes a gather and an all-reduce nothing. Actions in a
// row, or side by side, make one sum.
// CHECK: mw.reduce_scatter
// CHECK: mw.all_reduce sum {{.*}} {"x"} : tensor<f32>
// CHECK-NOT: mw.all_reduce
// CHECK: mw.all_gather {{.*}} [{"x"}] : tensor<1xf32> -> tensor<2xf32>
// CHECK-NOT: mw.all_reduce
// CHECK: mw.all_reduce sum {{.*}} {"x", "y"} moves <[2] <@mesh, [{}], unreduced={"x", "y"}> -> <@mesh, [{}]>>
// CHECK-NEXT: return
// OUT: result1: tensor<2xf32> = [8, 16]
mw.mesh @mesh = <["x"=2, "y"=2]>

func.func @main(%w: tensor<2xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{}]>}) -> tensor<f32>
    attributes {mw.partitioned = @mesh} {
  %x = mw.identity_fwd_allreduce_bwd hook %w @mesh {"x"} : tensor<2xf32>
  %xy = mw.identity_fwd_allreduce_bwd hook %x @mesh {"y"} : tensor<2xf32>
  %yx = mw.identity_fwd_allreduce_bwd hook %w @mesh {"y", "x"} : tensor<2xf32>
  %twice = arith.addf %xy, %yx : tensor<2xf32>
  %half = mw.all_reduce sum %twice @mesh {"y"} : tensor<2xf32>
  %block = mw.reduce_scatter sum %half @mesh [{"x"}] : tensor<2xf32> -> tensor<1xf32>
  %weights = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %own = mw.local_slice %weights @mesh [{"x"}] : tensor<2xf32> -> tensor<1xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %part = linalg.dot ins(%block, %own : tensor<1xf32>, tensor<1xf32>) outs(%zero : tensor<f32>) -> tensor<f32>
  %loss = mw.all_reduce sum %part @mesh {"x"} : tensor<f32>
  return %loss : tensor<f32>
}

//--- shared-gather.mlir
// Two uses of a gather share a reduce-scatter, and only its block is summed
// over the other axis. A replicated third use takes a slice.
// CHECK: mw.all_reduce sum {{.*}} : tensor<f32>
// CHECK-NOT: mw.{{all_reduce|reduce_scatter}}
// CHECK: %[[BLOCK:.*]] = mw.reduce_scatter sum {{.*}} [{"x"}] moves <[3] <@mesh, [{}], unreduced={"x", "y"}> -> <@mesh, [{"x"}], unreduced={"y"}>>
// CHECK-NEXT: mw.all_reduce sum %[[BLOCK]] @mesh {"y"} moves <[3] <@mesh, [{"x"}], unreduced={"y"}> -> <@mesh, [{"x"}]>> : tensor<2xf32>
// CHECK-NOT: mw.{{all_reduce|reduce_scatter}}
// OUT: result1: tensor<3xf32> = [9, 18, 27]
mw.mesh @mesh = <["x"=2, "y"=2]>

func.func @main(%w: tensor<2xf32> {mw.param, mw.global_type = tensor<3xf32>, mw.sharding = #mw.sharding<@mesh, [{"x"}]>}) -> tensor<f32>
    attributes {mw.partitioned = @mesh} {
  %whole = mw.all_gather %w @mesh [{"x"}] moves <[3] <@mesh, [{"x"}]> -> <@mesh, [{}]>> : tensor<2xf32> -> tensor<3xf32>
  %first = mw.identity_fwd_allreduce_bwd before %whole @mesh {"x", "y"} : tensor<3xf32>
  %second = mw.identity_fwd_allreduce_bwd before %whole @mesh {"x", "y"} : tensor<3xf32>
  %twice = arith.addf %first, %second : tensor<3xf32>
  %weights = arith.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %part = linalg.dot ins(%twice, %weights : tensor<3xf32>, tensor<3xf32>) outs(%zero : tensor<f32>) -> tensor<f32>
  %sum = mw.all_reduce sum %part @mesh {"x", "y"} : tensor<f32>
  %loss = linalg.dot ins(%whole, %weights : tensor<3xf32>, tensor<3xf32>) outs(%sum : tensor<f32>) -> tensor<f32>
  return %loss : tensor<f32>
}

//--- move.mlir
// A shift becomes its inverse, and a broadcast keeps the cotangent on its root.
// CHECK: mw.broadcast
// CHECK: mw.make_pending sum {{.*}} {"x"} root 2
// CHECK: mw.permute {{.*}} {"x"} to {"x"} shift -2 wrap
// CHECK: mw.permute {{.*}} {"x"} to {"x"} shift -1 :
// OUT: result1: tensor<3xf32> = [0, 0, 0]
// OUT: result2: tensor<3xf32> = [2, 3, 0]
mw.mesh @mesh = <["x"=3]>

func.func @main(%unused: tensor<1xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}]>},
                %w: tensor<1xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}]>}) -> tensor<f32>
    attributes {mw.partitioned = @mesh} {
  %shifted = mw.permute %w @mesh {"x"} to {"x"} shift 1 : tensor<1xf32>
  %rotated = mw.permute %w @mesh {"x"} to {"x"} shift 2 wrap : tensor<1xf32>
  %first = mw.broadcast %rotated @mesh {"x"} root 2 : tensor<1xf32>
  %weights = arith.constant dense<[7.0, 1.0, 3.0]> : tensor<3xf32>
  %own = mw.local_slice %weights @mesh [{"x"}] : tensor<3xf32> -> tensor<1xf32>
  %scalar = tensor.collapse_shape %first [] : tensor<1xf32> into tensor<f32>
  %start = mw.make_pending sum %scalar @mesh {"x"} : tensor<f32>
  %part = linalg.dot ins(%shifted, %own : tensor<1xf32>, tensor<1xf32>) outs(%start : tensor<f32>) -> tensor<f32>
  %loss = mw.all_reduce sum %part @mesh {"x"} : tensor<f32>
  return %loss : tensor<f32>
}
