// Ops with regions, against the unsharded program and finite differences.

// RUN: %check-gradients %s %t
// RUN: %check-gradients %s %t --regather

// A scan over stacked, split weights, with a shared bias and a carried scalar.
mw.mesh @mesh = <["x"=2]>
!t = tensor<5x3xf64>

func.func @case(%x: !t {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>},
                %layers: tensor<4x3x3xf64> {mw.param, mw.sharding = #mw.sharding<@mesh, [{}, {"x"}, {}]>},
                %bias: tensor<3xf64> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}]>}, %s: f64 {mw.param}) -> (!t, !t) {
  %one = arith.constant 1 : i32
  %two = arith.constant 2 : i32
  %seven = arith.constant 7 : i32
  %empty = tensor.empty() : !t
  %whole = mw.reshard %bias <@mesh, [{}]> : tensor<3xf64>
  %0:4 = scf.for %i = %one to %seven step %two iter_args(%h = %x, %previous = %x, %scale = %s, %same = %layers)
      -> (!t, !t, f64, tensor<4x3x3xf64>) : i32 {
    %half = arith.divui %i, %two : i32
    %layer = arith.index_cast %half : i32 to index
    %w = tensor.extract_slice %same[%layer, 0, 0] [1, 3, 3] [1, 1, 1] : tensor<4x3x3xf64> to tensor<3x3xf64>
    %biases = linalg.broadcast ins(%whole : tensor<3xf64>) outs(%empty : !t) dimensions = [0]
    %y = linalg.matmul ins(%h, %w : !t, tensor<3x3xf64>) outs(%biases : !t) -> !t
    %scales = tensor.splat %scale : !t
    %z = math.fma %y, %scales, %previous : !t
    %next = math.sin %z : !t
    %smaller = arith.mulf %scale, %s : f64
    scf.yield %next, %h, %smaller, %same : !t, !t, f64, tensor<4x3x3xf64>
  }
  %none = scf.for %i = %two to %one step %one iter_args(%h = %0#0) -> !t : i32 {
    %next = math.exp %h : !t
    scf.yield %next : !t
  }
  return %0#0, %none : !t, !t
}

// -----

// Branches that take different values from above, in nested loops.
mw.mesh @mesh = <["x"=2]>
!t = tensor<5xf64>

func.func private @scaled(%t: !t, %s: f64) -> !t {
  %scales = tensor.splat %s : !t
  %0 = arith.mulf %t, %scales : !t
  return %0 : !t
}

func.func @case(%x: !t {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}]>}, %y: !t {mw.param}, %s: f64 {mw.param}) -> !t {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %three = arith.constant 3 : index
  %0 = scf.for %i = %zero to %three step %one iter_args(%outer = %x) -> !t {
    %1 = scf.for %j = %one to %three step %one iter_args(%h = %outer) -> !t {
      %isEqual = arith.cmpi eq, %i, %j : index
      %next = scf.if %isEqual -> !t {
        %2 = func.call @scaled(%h, %s) : (!t, f64) -> !t
        scf.yield %2 : !t
      } else {
        %3 = math.atan2 %h, %y : !t
        scf.yield %3 : !t
      }
      scf.yield %next : !t
    }
    %4 = arith.mulf %1, %outer : !t
    scf.yield %4 : !t
  }
  return %0 : !t
}

// -----

// A custom gradient that sums over a split dimension, inside a recomputed
// region that uses a gathered weight.
mw.mesh @mesh = <["x"=2]>
!t = tensor<5x3xf64>
!w = tensor<3x3xf64>

func.func @case(%x: !t {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>},
                %w: !w {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>}) -> (!t, !t) {
  %zeros = arith.constant dense<0.0> : !t
  %whole = mw.reshard %w <@mesh, [{}, {}]> : !w
  %0:2 = mw.recompute -> !t, !t {
    %h = linalg.matmul ins(%x, %whole : !t, !w) outs(%zeros : !t) -> !t
    %sin = math.sin %h : !t
    %y:2 = mw.custom_gradient %sin, %whole : (!t, !w) -> (!t, !t) forward {
    ^bb0(%a: !t, %b: !w):
      %product = linalg.matmul ins(%a, %b : !t, !w) outs(%zeros : !t) -> !t
      %result = math.sin %product : !t
      %slope = math.cos %product : !t
      mw.yield %result, %slope : !t, !t
    } backward {
    ^bb0(%result: !t, %slope: !t, %dResult: !t, %dSlope: !t):
      %dProduct = arith.mulf %dResult, %slope : !t
      %dA = linalg.matmul indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (j, k)>, affine_map<(i, j, k) -> (i, j)>]
          ins(%dProduct, %whole : !t, !w) outs(%zeros : !t) -> !t
      %none = arith.constant dense<0.0> : !w
      %dB = linalg.matmul indexing_maps = [affine_map<(i, j, k) -> (k, i)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>]
          ins(%sin, %dProduct : !t, !t) outs(%none : !w) -> !w
      mw.yield %dA, %dB : !t, !w
    }
    mw.yield %y#0, %h : !t, !t
  }
  %1:2 = mw.barrier %0#1, %w : !t, !w
  %2 = linalg.matmul ins(%1#0, %1#1 : !t, !w) outs(%x : !t) -> !t
  return %0#0, %2 : !t, !t
}
