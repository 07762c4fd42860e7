// Each case must match its emulation on one device, and finite differences.
// RUN: %check-gradients %s %t

// Every collective, on values that differ and on one that is shared.
mw.mesh @mesh = <["x"=3, "free"=2]>
!block = tensor<3x3x3xf64>
!whole = tensor<9x3x3xf64>
func.func @case(%a: !whole {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}, {}, {"free"}]>}, %b: !block {mw.param}) -> (!whole, !block, !whole) {
  %r:3 = mw.manual @mesh {"x"} ins(%a [{"x"}, {}, {}]) outs([{"x"}, {}, {}], [{}, {}, {}], [{"x"}, {}, {}])
      : (!whole) -> (!whole, !block, !whole) {
  ^bb0(%own: !block):
    %next = mw.permute %own @mesh {"x"} to {"x"} shift 1 wrap : !block
    %edge = mw.permute %b @mesh {"x"} to {"x"} shift -1 : !block
    %0 = math.fma %next, %own, %edge : !block
    %swapped = mw.all_to_all %0 @mesh concat [{"x"}, {}, {}] split [{}, {"x"}, {}] : !block -> tensor<9x1x3xf64>
    %wave = math.sin %swapped : tensor<9x1x3xf64>
    %all = mw.all_gather %wave @mesh [{}, {"x"}, {}] : tensor<9x1x3xf64> -> !whole
    %mine = mw.local_slice %all @mesh [{"x"}, {}, {}] : !whole -> !block
    %thrice = mw.reduce_scatter sum %all @mesh [{"x"}, {}, {}] : !whole -> !block
    %1 = math.fma %mine, %thrice, %b : !block
    %largest = mw.all_reduce max %own @mesh {"x"} : !block
    %second = mw.broadcast %1 @mesh {"x"} root 1 : !block
    %tripled = mw.all_reduce sum %b @mesh {"x"} : !block
    %shared = math.fma %largest, %second, %tripled : !block
    mw.return %1, %shared, %shared : !block, !block, !block
  }
  return %r#0, %r#1, %r#2 : !whole, !block, !whole
}

// -----

// A collective matmul: a loop that starts from a shared value, with a branch
// that only some devices take, and a scalar from above.
mw.mesh @mesh = <["free"=2, "x"=4]>
func.func @case(%a: tensor<8x5xf64> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}, {"free"}]>},
                %start: tensor<2x5xf64> {mw.param}, %s: tensor<f64> {mw.param}) -> tensor<8x5xf64> {
  %scale = tensor.extract %s[] : tensor<f64>
  %r = mw.manual @mesh {"x"} ins(%a [{"x"}, {}]) outs([{"x"}, {}]) : (tensor<8x5xf64>) -> tensor<8x5xf64> {
  ^bb0(%own: tensor<2x5xf64>):
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %me = mw.axis_index @mesh {"x"}
    %end:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%sum = %start, %held = %own) -> (tensor<2x5xf64>, tensor<2x5xf64>) {
      %next = mw.permute %held @mesh {"x"} to {"x"} shift 1 wrap : tensor<2x5xf64>
      %visible = arith.cmpi ult, %i, %me : index
      %new = scf.if %visible -> tensor<2x5xf64> {
        %scales = tensor.splat %scale : tensor<2x5xf64>
        %weight = arith.mulf %scales, %start : tensor<2x5xf64>
        %0 = math.fma %next, %weight, %sum : tensor<2x5xf64>
        scf.yield %0 : tensor<2x5xf64>
      } else {
        scf.yield %sum : tensor<2x5xf64>
      }
      scf.yield %new, %next : tensor<2x5xf64>, tensor<2x5xf64>
    }
    mw.return %end#0 : tensor<2x5xf64>
  }
  return %r : tensor<8x5xf64>
}

// -----

// Nested regions over groups that cut across the axes, and a called function.
mw.mesh @mesh = <topology dp=2, tp=3, ep=2>
func.func private @total(%v: tensor<1xf64>) -> tensor<1xf64> {
  %sum = mw.all_reduce sum %v @mesh {"expert_dp"} : tensor<1xf64>
  return %sum : tensor<1xf64>
}
func.func @case(%a: tensor<6xf64> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"dp"}]>}, %b: tensor<1xf64> {mw.param}) -> tensor<6xf64> {
  %r = mw.manual @mesh {"expert_dp"} ins(%a [{"expert_dp"}]) outs([{"expert_dp"}]) : (tensor<6xf64>) -> tensor<6xf64> {
  ^bb0(%pair: tensor<2xf64>):
    %inner = mw.manual @mesh {"ep"} ins(%pair [{"ep"}]) outs([{"ep"}]) : (tensor<2xf64>) -> tensor<2xf64> {
    ^bb0(%one: tensor<1xf64>):
      %sum = func.call @total(%one) : (tensor<1xf64>) -> tensor<1xf64>
      %shared = arith.mulf %sum, %b : tensor<1xf64>
      %own = arith.mulf %shared, %one : tensor<1xf64>
      mw.return %own : tensor<1xf64>
    }
    mw.return %inner : tensor<2xf64>
  }
  return %r : tensor<6xf64>
}
