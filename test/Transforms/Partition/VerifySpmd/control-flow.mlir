// RUN: mw-opt %s --mw-verify-spmd --verify-diagnostics

mw.mesh @mesh = <["x"=2, "y"=2]>

#split = #mw.sharding<@mesh, [{"x"}]>
!vector = tensor<1xf32>

func.func @branch_on_the_position(%v: !vector) attributes {mw.partitioned = @mesh} {
  %c0 = arith.constant 0 : index
  // expected-note @below {{the result of this 'mw.axis_index' differs along {"x"}}}
  %i = mw.axis_index @mesh {"x"}
  %first = arith.cmpi eq, %i, %c0 : index
  // expected-note @below {{devices along {"x"} may take different paths here}}
  scf.if %first {
    // Each group along y takes the branch together, and a slice sends nothing.
    %0 = mw.all_reduce sum %v @mesh {"y"} : !vector
    %1 = mw.local_slice %v @mesh [{"x"}] : !vector -> !vector
    // expected-error @below {{'mw.all_reduce' op may run on only some devices of its group}}
    %2 = mw.all_reduce sum %v @mesh {"x", "y"} : !vector
  }
  return
}

func.func @trip_count_differs(%v: !vector) -> !vector
    attributes {mw.partitioned = @mesh} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // expected-note @below {{'mw.axis_index' differs along {"y"}}}
  %n = mw.axis_index @mesh {"y"}
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%carried = %v) -> !vector {
    %next = math.exp %carried : !vector
    scf.yield %next : !vector
  }
  // expected-error @below {{declared replicated along {"y"}}}
  return %0 : !vector
}

// The condition comes to differ only in the second iteration.
func.func @loop_on_local_data(
    // expected-note @below {{argument 0 differs along {"x"}}}
    %shard: !vector {mw.sharding = #split}, %start: !vector, %limit: f32)
    attributes {mw.partitioned = @mesh} {
  %c0 = arith.constant 0 : index
  %0 = scf.while (%v = %start) : (!vector) -> !vector {
    // expected-error @below {{may run on only some devices}}
    %total = mw.all_reduce sum %v @mesh {"x"} : !vector
    %own = tensor.extract %v[%c0] : !vector
    %more = arith.cmpf olt, %own, %limit : f32
    // expected-note @below {{may take different paths here}}
    scf.condition(%more) %total : !vector
  } do {
  ^bb0(%total: !vector):
    %next = arith.mulf %total, %shard : !vector
    scf.yield %next : !vector
  }
  return
}

func.func @loop_on_reduced_data(%shard: !vector {mw.sharding = #split}, %limit: f32)
    -> (!vector {mw.sharding = #split}) attributes {mw.partitioned = @mesh} {
  %c0 = arith.constant 0 : index
  %0 = scf.while (%v = %shard) : (!vector) -> !vector {
    %total = mw.all_reduce sum %v @mesh {"x"} : !vector
    %shared = tensor.extract %total[%c0] : !vector
    %more = arith.cmpf olt, %shared, %limit : f32
    scf.condition(%more) %v : !vector
  } do {
  ^bb0(%v: !vector):
    %next = arith.addf %v, %v : !vector
    scf.yield %next : !vector
  }
  return %0 : !vector
}

func.func @blocks(%v: !vector, %w: !vector) -> !vector
    attributes {mw.partitioned = @mesh} {
  %c0 = arith.constant 0 : index
  // expected-note @below {{'mw.axis_index' differs along {"x"}}}
  %i = mw.axis_index @mesh {"x"}
  %first = arith.cmpi eq, %i, %c0 : index
  // expected-note @below {{may take different paths here}}
  cf.cond_br %first, ^reduce, ^exit(%w : !vector)
^reduce:
  // expected-error @below {{may run on only some devices}}
  %0 = mw.all_reduce sum %v @mesh {"x"} : !vector
  cf.br ^exit(%0 : !vector)
^exit(%result: !vector):
  // expected-error @below {{declared replicated along {"x"}}}
  return %result : !vector
}

func.func @parallel_loop(
    // expected-note @below {{argument 0 differs along {"x"}}}
    %shard: !vector {mw.sharding = #split}, %whole: !vector)
    -> !vector attributes {mw.partitioned = @mesh} {
  %0 = scf.forall (%i) in (1) shared_outs(%out = %whole) -> !vector {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %shard into %out[%i] [1] [1] : !vector into !vector
    }
  }
  // expected-error @below {{declared replicated along {"x"}}}
  return %0 : !vector
}

func.func private @square(%v: !vector) -> !vector {
  %0 = arith.mulf %v, %v : !vector
  return %0 : !vector
}

func.func @calls_are_kept_apart(%shard: !vector {mw.sharding = #split}, %whole: !vector)
    -> (!vector {mw.sharding = #split}, !vector) attributes {mw.partitioned = @mesh} {
  %0 = call @square(%shard) : (!vector) -> !vector
  %1 = call @square(%whole) : (!vector) -> !vector
  return %0, %1 : !vector, !vector
}

func.func private @activate(%v: !vector) -> !vector {
  // expected-error @below {{uses a partial sum over {"x"}}}
  %0 = math.tanh %v : !vector
  return %0 : !vector
}

func.func @fault_in_a_callee(%whole: !vector) -> !vector
    attributes {mw.partitioned = @mesh} {
  %0 = call @activate(%whole) : (!vector) -> !vector
  // expected-note @below {{'mw.make_pending' awaits a reduction}}
  %1 = mw.make_pending sum %0 @mesh {"x"} : !vector
  // expected-note @below {{in this call}}
  %2 = call @activate(%1) : (!vector) -> !vector
  %3 = mw.all_reduce sum %2 @mesh {"x"} : !vector
  return %3 : !vector
}

func.func private @count_down(%v: !vector, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // expected-error @below {{may run on only some devices}}
  %0 = mw.all_reduce sum %v @mesh {"x"} : !vector
  %more = arith.cmpi ugt, %n, %c0 : index
  // expected-note @below {{may take different paths here}}
  scf.if %more {
    %less = arith.subi %n, %c1 : index
    func.call @count_down(%0, %less) : (!vector, index) -> ()
  }
  return
}

func.func @recursion(%v: !vector, %depth: index) attributes {mw.partitioned = @mesh} {
  call @count_down(%v, %depth) : (!vector, index) -> ()
  // expected-note @below {{'mw.axis_index' differs along {"x"}}}
  %i = mw.axis_index @mesh {"x"}
  // expected-note @below {{in this call}}
  call @count_down(%v, %i) : (!vector, index) -> ()
  return
}
