// RUN: mw-opt %s --split-input-file --mw-pipeline --verify-diagnostics

mw.mesh @mesh = <["x"=2, "y"=2]>
func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{input 0 has blocks of type 'tensor<2xf32>', not 'tensor<4xf32>'}}
  %r = mw.manual @mesh {"x"} ins(%a [{"x"}]) outs([{"x"}]) : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%own: tensor<4xf32>):
    mw.return %own : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

// -----

mw.mesh @mesh = <["x"=2, "y"=2]>
func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{result 0 has blocks of type 'tensor<4xf32>', not 'tensor<2xf32>'}}
  %r = mw.manual @mesh {"x"} ins(%a [{"x"}]) outs([{}]) : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%own: tensor<2xf32>):
    mw.return %own : tensor<2xf32>
  }
  return %r : tensor<4xf32>
}

// -----

mw.mesh @mesh = <["x"=2, "y"=2]>
func.func @main(%a: tensor<3xf32>) -> tensor<3xf32> {
  // expected-error @below {{input 0 cannot split dimension 0 of 'tensor<3xf32>' evenly among 2 devices}}
  %r = mw.manual @mesh {"x"} ins(%a [{"x"}]) outs([{"x"}]) : (tensor<3xf32>) -> tensor<3xf32> {
  ^bb0(%own: tensor<2xf32>):
    mw.return %own : tensor<2xf32>
  }
  return %r : tensor<3xf32>
}

// -----

mw.mesh @mesh = <["x"=2, "y"=2]>
func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{input 0 is split along {"y"}, but the region is manual only along {"x"}}
  %r = mw.manual @mesh {"x"} ins(%a [{"y"}]) outs([{"x"}]) : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%own: tensor<2xf32>):
    mw.return %own : tensor<2xf32>
  }
  return %r : tensor<4xf32>
}

// -----

mw.mesh @mesh = <["x"=2, "y"=2]>
func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{input 0 lists axes for 2 dimensions, but the tensor has rank 1}}
  %r = mw.manual @mesh {"x"} ins(%a [{"x"}, {}]) outs([{"x"}]) : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%own: tensor<2xf32>):
    mw.return %own : tensor<2xf32>
  }
  return %r : tensor<4xf32>
}

// -----

mw.mesh @mesh = <["x"=2, "y"=2]>
func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{needs a list of axes and a returned value for each of its 1 results}}
  %r = mw.manual @mesh {"x"} ins(%a [{"x"}]) outs() : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%own: tensor<2xf32>):
    mw.return %own : tensor<2xf32>
  }
  return %r : tensor<4xf32>
}

// -----

mw.mesh @mesh = <["x"=2, "y"=2]>
func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{uses the unknown axis "z"}}
  %r = mw.manual @mesh {"z"} ins(%a [{"x"}]) outs([{"x"}]) : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%own: tensor<2xf32>):
    mw.return %own : tensor<2xf32>
  }
  return %r : tensor<4xf32>
}

// -----

mw.mesh @mesh = <["x"=2, "y"=2]>
func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  %r = mw.manual @mesh {"x"} ins(%a [{"x"}]) outs([{}]) : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%own: tensor<2xf32>):
    %twice = tensor.concat dim(0) %own, %own : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
    // expected-error @below {{result 0 of this manual region may differ along {"x"}, which does not split it}}
    mw.return %twice : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

// -----

mw.mesh @mesh = <["x"=2, "y"=2]>
func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  %r = mw.manual @mesh {"x"} ins(%a [{"x"}]) outs([{"x"}]) : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%own: tensor<2xf32>):
    // expected-error @below {{'mw.all_reduce' uses {"y"}, but its region is manual only along}}
    %sum = mw.all_reduce sum %own @mesh {"y"} : tensor<2xf32>
    mw.return %own : tensor<2xf32>
  }
  return %r : tensor<4xf32>
}

// -----

mw.mesh @mesh = <["x"=2, "y"=2]>
func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  %r = mw.manual @mesh {"x"} ins(%a [{"x"}]) outs([{"x"}]) : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%own: tensor<2xf32>):
    // expected-error @below {{a sharding can name only other axes}}
    %split = mw.sharding_constraint %own <@mesh, [{"x"}]> : tensor<2xf32>
    mw.return %own : tensor<2xf32>
  }
  return %r : tensor<4xf32>
}

// -----

mw.mesh @mesh = <["x"=2, "y"=2]>
func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  %r = mw.manual @mesh {"x"} ins(%a [{"x"}]) outs([{"x"}]) : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%own: tensor<2xf32>):
    // expected-error @below {{a region around it is already manual}}
    mw.manual @mesh {"x"} ins() outs() : () -> () { mw.return }
    mw.return %own : tensor<2xf32>
  }
  return %r : tensor<4xf32>
}

// -----

mw.mesh @mesh = <["x"=2, "y"=2]>
func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  %r = mw.manual @mesh {"x"} ins(%a [{"x"}]) outs([{"x"}]) : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%own: tensor<2xf32>):
    // expected-error @below {{must take a tensor from above its region}}
    %again = mw.to_local %own [{"x"}] : tensor<2xf32> -> tensor<1xf32>
    mw.return %own : tensor<2xf32>
  }
  return %r : tensor<4xf32>
}

// -----

mw.mesh @mesh = <["x"=2, "y"=2]>
func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  %r = mw.manual @mesh {"x"} ins(%a [{"x"}]) outs([{"x"}]) : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%own: tensor<2xf32>):
    %c0 = arith.constant 0 : index
    // expected-note @below {{differs along}}
    %me = mw.axis_index @mesh {"x"}
    %first = arith.cmpi eq, %me, %c0 : index
    // expected-note @below {{may take different paths here}}
    %some = scf.if %first -> tensor<2xf32> {
      // expected-error @below {{may run on only some devices of its group}}
      %sum = mw.all_reduce sum %own @mesh {"x"} : tensor<2xf32>
      scf.yield %sum : tensor<2xf32>
    } else {
      scf.yield %own : tensor<2xf32>
    }
    mw.return %some : tensor<2xf32>
  }
  return %r : tensor<4xf32>
}

// -----

mw.mesh @mesh = <["x"=2]>
func.func @main(%a: tensor<2xf32>) -> tensor<4xf32> {
  %r = mw.manual @mesh {"x"} ins() outs([{"x"}]) : () -> tensor<4xf32> {
    // expected-error @below {{cannot be in a manual region, where no value is pending}}
    %first = mw.make_pending sum %a @mesh {"x"} : tensor<2xf32>
    mw.return %first : tensor<2xf32>
  }
  return %r : tensor<4xf32>
}
