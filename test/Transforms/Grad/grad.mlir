// RUN: mw-opt %s --split-input-file --mw-grad | FileCheck %s

// Gradients follow the loss, and lie as their parameters do. The backward ops
// of a contraction are contractions, and data gets none.
// CHECK-LABEL: module @signature
// CHECK: @main(%[[X:[a-z0-9]+]]:
// CHECK-SAME: -> (tensor<f32>, tensor<2xf32> {mw.global_type = tensor<3xf32>, mw.sharding = #mw.sharding<@mesh, [{"x"}]>}, f32)
// CHECK: linalg.dot
// CHECK: %[[DW:.*]] = linalg.generic {{.*}} ins(%{{.*}}, %[[X]] : tensor<f32>, tensor<2xf32>)
// CHECK-NOT: linalg.generic
// CHECK: %[[ZERO:.*]] = arith.constant 0.0
// CHECK: return %{{.*}}, %[[DW]], %[[ZERO]]
module @signature {
  mw.mesh @mesh = <["x"=2]>
  func.func @main(%x: tensor<2xf32>, %w: tensor<2xf32> {mw.param, mw.global_type = tensor<3xf32>, mw.sharding = #mw.sharding<@mesh, [{"x"}]>},
                  %unused: f32 {mw.param}) -> tensor<f32> attributes {mw.partitioned = @mesh} {
    %zero = arith.constant dense<0.0> : tensor<f32>
    %0 = linalg.dot ins(%x, %w : tensor<2xf32>, tensor<2xf32>) outs(%zero : tensor<f32>) -> tensor<f32>
    return %0 : tensor<f32>
  }
}

// -----

// A contraction over a padded loop gets masked inputs, and keeps a plain body.
// CHECK-LABEL: module @masks
// CHECK: linalg.matmul
// CHECK: %[[LHS:.*]] = linalg.generic {{.*}} outs(%{{.*}} : tensor<2x1xf32>) {
// CHECK: arith.select
// CHECK: %[[RHS:.*]] = linalg.generic {{.*}} outs(%{{.*}} : tensor<2x4xf32>) {
// CHECK: arith.select
// CHECK: linalg.generic {{.*}}["reduction", "parallel", "parallel"]} ins(%[[LHS]], %[[RHS]] :
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: arith.addf
// CHECK-NEXT: linalg.yield
module @masks {
  mw.mesh @mesh = <["x"=2]>
  func.func @main(%x: tensor<2x4xf32>, %w: tensor<4x1xf32> {mw.param}) -> tensor<1x1xf32> attributes {mw.partitioned = @mesh} {
    %zeros = arith.constant dense<0.0> : tensor<2x1xf32>
    %0 = linalg.matmul {mw.valid_extents = [#mw.valid_extent<loop 0 extent 3 over @mesh {"x"}>]}
        ins(%x, %w : tensor<2x4xf32>, tensor<4x1xf32>) outs(%zeros : tensor<2x1xf32>) -> tensor<2x1xf32>
    %1 = tensor.extract_slice %0[0, 0] [1, 1] [1, 1] : tensor<2x1xf32> to tensor<1x1xf32>
    return %1 : tensor<1x1xf32>
  }
}

// -----

// A sum passes its cotangent on with no op. The backward pass reads the result
// of an exponential, and the source of a broadcast.
// CHECK-LABEL: module @economy
// CHECK: @main(%{{.*}}, %[[SCALE:.*]]: tensor<f32>)
// CHECK: %[[EXP:.*]] = linalg.exp
// CHECK: linalg.reduce
// CHECK-NOT: math.exp
// CHECK: %[[DSUM:.*]] = linalg.generic
// CHECK: %[[DEXP:.*]] = linalg.generic {{.*}} ins(%[[DSUM]], %[[SCALE]] :
// CHECK: linalg.generic {{.*}} ins(%[[DEXP]], %[[EXP]] :
// CHECK-NOT: {{linalg.generic|math.exp}}
module @economy {
  func.func @main(%w: tensor<4xf32> {mw.param}, %x: tensor<4xf32>, %scale: tensor<f32>) -> tensor<f32> {
    %empty = tensor.empty() : tensor<4xf32>
    %scales = linalg.broadcast ins(%scale : tensor<f32>) outs(%empty : tensor<4xf32>) dimensions = [0]
    %0 = linalg.exp ins(%w : tensor<4xf32>) outs(%empty : tensor<4xf32>) -> tensor<4xf32>
    %1 = arith.mulf %0, %scales : tensor<4xf32>
    %2 = arith.addf %1, %x : tensor<4xf32>
    %zero = arith.constant dense<0.0> : tensor<f32>
    %3 = linalg.reduce { arith.addf } ins(%2 : tensor<4xf32>) outs(%zero : tensor<f32>) dimensions = [0]
    return %3 : tensor<f32>
  }
}

// -----

// A read at the op's own positions needs no loops; a lookup does.
// CHECK-LABEL: module @tables
// CHECK: linalg.generic {{.*}} outs(%{{.*}} : tensor<2xf32>)
// CHECK: tensor.insert_slice {{.*}}[2] [2] [1] : tensor<2xf32> into tensor<4xf32>
// CHECK: scf.for
// CHECK: arith.addf
// CHECK-NEXT: tensor.insert {{.*}} : tensor<9xf32>
// CHECK-NOT: scf.for
module @tables {
  func.func @main(%shifted: tensor<4xf32> {mw.param}, %table: tensor<9xf32> {mw.param}, %ids: tensor<2xindex>) -> tensor<f32> {
    %zero = arith.constant dense<0.0> : tensor<f32>
    %two = arith.constant 2 : index
    %0 = linalg.reduce ins(%ids : tensor<2xindex>) outs(%zero : tensor<f32>) dimensions = [0] (%id: index, %sum: f32) {
      %i = linalg.index 0 : index
      %j = arith.addi %two, %i : index
      %a = tensor.extract %shifted[%j] : tensor<4xf32>
      %b = tensor.extract %table[%id] : tensor<9xf32>
      %term = arith.mulf %a, %b : f32
      %next = arith.addf %sum, %term : f32
      linalg.yield %next : f32
    }
    return %0 : tensor<f32>
  }
}

// -----

// A loop saves only the carried values that the backward pass reads, and sums
// over devices once, afterwards.
// CHECK-LABEL: module @loop
// CHECK: %[[FORWARD:.*]]:3 = scf.for {{.*}} -> (f32, f32, tensor<8xf32>)
// CHECK: scf.for
// CHECK-NOT: mw.all_reduce
// CHECK: tensor.extract %[[FORWARD]]#2
// CHECK-NOT: mw.all_reduce
// CHECK: scf.yield
// CHECK: mw.all_reduce sum {{.*}} : tensor<f32>
module @loop {
  mw.mesh @mesh = <["x"=2]>
  func.func @main(%x: f32, %w: f32 {mw.param}) -> f32 attributes {mw.partitioned = @mesh} {
    %zero = arith.constant 0 : index
    %one = arith.constant 1 : index
    %eight = arith.constant 8 : index
    %0:2 = scf.for %i = %zero to %eight step %one iter_args(%h = %x, %sum = %x) -> (f32, f32) {
      %used = mw.identity_fwd_allreduce_bwd before %w @mesh {"x"} : f32
      %next = arith.mulf %h, %used : f32
      %total = arith.addf %sum, %next : f32
      scf.yield %next, %total : f32, f32
    }
    return %0#1 : f32
  }
}

// -----

// Ops with no gradient are fine before the parameters come in, behind a
// stop-gradient, under a custom gradient, and where the loss does not use them.
// CHECK-LABEL: module @off_the_path
// CHECK: scf.for
// CHECK: call @opaque_gradient
// CHECK: return %{{.*}}, %{{.*}} : f32, f32
module @off_the_path {
  func.func private @opaque(f32) -> f32
  func.func private @opaque_gradient(f32, f32) -> f32
  func.func @main(%x: f32, %w: f32 {mw.param}) -> f32 {
    %data = call @opaque(%x) : (f32) -> f32
    %side = call @opaque(%w) : (f32) -> f32
    %stopped = mw.stop_gradient %side : f32
    %0 = mw.custom_gradient %w : (f32) -> f32 forward {
    ^bb0(%in: f32):
      %out = func.call @opaque(%in) : (f32) -> f32
      mw.yield %out : f32
    } backward {
    ^bb0(%out: f32, %dOut: f32):
      %dIn = func.call @opaque_gradient(%w, %dOut) : (f32, f32) -> f32
      mw.yield %dIn : f32
    }
    %zero = arith.constant 0 : index
    %one = arith.constant 1 : index
    %two = arith.constant 2 : index
    %1:2 = scf.for %i = %zero to %two step %one iter_args(%h = %0, %metric = %w) -> (f32, f32) {
      %next = math.fma %h, %data, %stopped : f32
      %measured = func.call @opaque(%metric) : (f32) -> f32
      scf.yield %next, %measured : f32, f32
    }
    return %1#0 : f32
  }
}
