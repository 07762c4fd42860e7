// RUN: mw-opt %s --mw-verify-spmd=grad --verify-diagnostics
// Without the option, all of these programs are right.
// RUN: mw-opt %s --mw-verify-spmd -o /dev/null

mw.mesh @mesh = <["x"=2, "y"=2]>

#split = #mw.sharding<@mesh, [{"x"}]>
!vector = tensor<2xf32>
!scalar = tensor<f32>

func.func private @dot(%a: !vector, %b: !vector) -> !scalar {
  %zero = arith.constant dense<0.0> : !scalar
  %0 = linalg.dot ins(%a, %b : !vector, !vector) outs(%zero : !scalar) -> !scalar
  %1 = mw.all_reduce sum %0 @mesh {"x"} : !scalar
  return %1 : !scalar
}

func.func @action_or_slice(
    %w: !vector {mw.param}, %big: tensor<4xf32> {mw.param}) -> !scalar
    attributes {mw.partitioned = @mesh} {
  %0 = mw.identity_fwd_allreduce_bwd hook %w @mesh {"x"} : !vector
  %1 = mw.local_slice %big @mesh [{"x"}] : tensor<4xf32> -> !vector
  %loss = call @dot(%0, %1) : (!vector, !vector) -> !scalar
  return %loss : !scalar
}

func.func @missing(
    // expected-note @below {{argument 0 is replicated along {"x"} and needs a gradient}}
    %w: !vector {mw.param},
    // expected-note @below {{argument 1 differs along {"x"}}}
    %v: !vector {mw.sharding = #split}) -> !scalar
    attributes {mw.partitioned = @mesh} {
  %0 = math.exp %w : !vector
  // expected-error @below {{'arith.mulf' op needs 'mw.identity_fwd_allreduce_bwd' over {"x"} on a replicated operand}}
  %1 = arith.mulf %0, %v : !vector
  %loss = call @dot(%1, %1) : (!vector, !vector) -> !scalar
  return %loss : !scalar
}

func.func @missing_after_a_gather(
    %w: tensor<1xf32> {mw.param, mw.sharding = #split},
    // expected-note @below {{argument 1 differs along {"x"}}}
    %v: !vector {mw.sharding = #split}) -> !scalar
    attributes {mw.partitioned = @mesh} {
  // expected-note @below {{the result of this 'mw.all_gather' is replicated along {"x"}}}
  %0 = mw.all_gather %w @mesh [{"x"}] : tensor<1xf32> -> !vector
  // expected-error @below {{needs 'mw.identity_fwd_allreduce_bwd' over {"x"}}}
  %1 = arith.mulf %0, %v : !vector
  %loss = call @dot(%1, %1) : (!vector, !vector) -> !scalar
  return %loss : !scalar
}

func.func @replicas_summed(
    // expected-note @below {{argument 0 is replicated along {"y"}}}
    %w: !scalar {mw.param}) -> !scalar attributes {mw.partitioned = @mesh} {
  // expected-error @below {{needs 'mw.identity_fwd_allreduce_bwd' over {"y"}}}
  %0 = mw.all_reduce sum %w @mesh {"y"} : !scalar
  return %0 : !scalar
}

func.func @chosen_by_position(
    // expected-note @below {{argument 0 is replicated along {"x"}}}
    %w: !scalar {mw.param}, %other: !scalar) -> !scalar
    attributes {mw.partitioned = @mesh} {
  %c0 = arith.constant 0 : index
  // expected-note @below {{differs along {"x"}}}
  %i = mw.axis_index @mesh {"x"}
  %first = arith.cmpi eq, %i, %c0 : index
  // expected-error @below {{needs 'mw.identity_fwd_allreduce_bwd' over {"x"}}}
  %0 = scf.if %first -> !scalar {
    scf.yield %w : !scalar
  } else {
    scf.yield %other : !scalar
  }
  %1 = mw.all_reduce sum %0 @mesh {"x"} : !scalar
  return %1 : !scalar
}

func.func @no_gradient_flows(
    %w: !vector {mw.param}, %constant: !vector, %v: !vector {mw.param, mw.sharding = #split})
    -> !scalar attributes {mw.partitioned = @mesh} {
  %0 = arith.subf %v, %w : !vector
  %above = arith.cmpf ogt, %0, %constant : !vector
  %1 = arith.select %above, %v, %constant : tensor<2xi1>, !vector
  %loss = call @dot(%1, %1) : (!vector, !vector) -> !scalar
  return %loss : !scalar
}

func.func @twice(%w: tensor<4xf32> {mw.param}) -> !scalar
    attributes {mw.partitioned = @mesh} {
  // expected-note @below {{already gets a gradient for each device along {"x"}}}
  %0 = mw.identity_fwd_allreduce_bwd hook %w @mesh {"x"} : tensor<4xf32>
  // expected-error @below {{'mw.local_slice' op would combine gradients over {"x"}}}
  %1 = mw.local_slice %0 @mesh [{"x"}] : tensor<4xf32> -> !vector
  %loss = call @dot(%1, %1) : (!vector, !vector) -> !scalar
  return %loss : !scalar
}

func.func @never_reduced(%w: !scalar {mw.param}) -> !scalar
    attributes {mw.partitioned = @mesh} {
  // expected-note @below {{already gets a gradient for each device along {"y"}}}
  %0 = mw.identity_fwd_allreduce_bwd hook %w @mesh {"y"} : !scalar
  // expected-error @below {{with no reduction over {"y"} after a comm action}}
  return %0 : !scalar
}

func.func @only_the_backward_pass_would_hang(%w: !scalar {mw.param})
    attributes {mw.partitioned = @mesh} {
  %c0 = arith.constant 0 : index
  // expected-note @below {{differs along {"x"}}}
  %i = mw.axis_index @mesh {"x"}
  %first = arith.cmpi eq, %i, %c0 : index
  // expected-note @below {{may take different paths here}}
  scf.if %first {
    // expected-error @below {{may run on only some devices}}
    %0 = mw.identity_fwd_allreduce_bwd before %w @mesh {"x"} : !scalar
  }
  return
}

func.func @gradient_ops(
    // expected-note @below {{argument 0 is replicated along {"x"}}}
    %w: !vector {mw.param},
    // expected-note @below {{argument 1 differs along {"x"}}}
    %v: !vector {mw.sharding = #split}) -> !scalar
    attributes {mw.partitioned = @mesh} {
  %frozen = mw.stop_gradient %w : !vector
  %0 = arith.mulf %frozen, %v : !vector
  // The region that gives the gradient does the sum itself.
  %1 = mw.custom_gradient %w : (!vector) -> !vector forward {
  ^bb0(%in: !vector):
    %product = arith.mulf %in, %0 : !vector
    mw.yield %product : !vector
  } backward {
  ^bb0(%out: !vector, %dOut: !vector):
    %own = arith.mulf %dOut, %0 : !vector
    %all = mw.all_reduce sum %own @mesh {"x"} : !vector
    mw.yield %all : !vector
  }
  %2 = mw.recompute -> !vector {
    %late = mw.barrier %w : !vector
    // expected-error @below {{needs 'mw.identity_fwd_allreduce_bwd' over {"x"}}}
    %product = arith.mulf %late, %1 : !vector
    mw.yield %product : !vector
  }
  %loss = call @dot(%2, %2) : (!vector, !vector) -> !scalar
  return %loss : !scalar
}
