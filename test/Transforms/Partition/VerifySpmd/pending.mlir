// RUN: mw-opt %s --mw-verify-spmd --verify-diagnostics

mw.mesh @mesh = <["x"=2, "y"=2]>

#columns = #mw.sharding<@mesh, [{}, {"x"}]>
#rows = #mw.sharding<@mesh, [{"x"}, {}]>
#split = #mw.sharding<@mesh, [{"x"}]>
#partial = #mw.sharding<@mesh, [{}], unreduced={"x"}>
!matrix = tensor<2x2xf32>
!vector = tensor<2xf32>

func.func @relu_before_the_reduction(
    %a: !matrix {mw.sharding = #columns}, %b: !matrix {mw.sharding = #rows})
    -> !matrix attributes {mw.partitioned = @mesh} {
  %zeros = arith.constant dense<0.0> : !matrix
  // expected-note @below {{the result of this 'linalg.matmul' awaits a reduction over {"x"}}}
  %0 = linalg.matmul ins(%a, %b : !matrix, !matrix) outs(%zeros : !matrix) -> !matrix
  // expected-error @below {{'linalg.max' op uses a partial sum over {"x"} as if it were complete}}
  %1 = linalg.max ins(%0, %zeros : !matrix, !matrix) outs(%0 : !matrix) -> !matrix
  %2 = mw.all_reduce sum %1 @mesh {"x"} : !matrix
  return %2 : !matrix
}

func.func @bias_on_every_device(
    %a: !matrix {mw.sharding = #columns}, %b: !matrix {mw.sharding = #rows},
    %bias: !matrix) -> !matrix attributes {mw.partitioned = @mesh} {
  // expected-error @below {{mixes a partial sum over {"x"} with a complete value}}
  %0 = linalg.matmul ins(%a, %b : !matrix, !matrix) outs(%bias : !matrix) -> !matrix
  %1 = mw.all_reduce sum %0 @mesh {"x"} : !matrix
  return %1 : !matrix
}

func.func @bias_on_one_device(
    %a: !matrix {mw.sharding = #columns}, %b: !matrix {mw.sharding = #rows},
    %bias: !matrix) -> !matrix attributes {mw.partitioned = @mesh} {
  %once = mw.make_pending sum %bias @mesh {"x"} : !matrix
  %0 = linalg.matmul ins(%a, %b : !matrix, !matrix) outs(%once : !matrix) -> !matrix
  %1 = mw.all_reduce sum %0 @mesh {"x"} : !matrix
  return %1 : !matrix
}

// The result is rightly split, so only the partial sum gives this away.
func.func @normalized_by_the_local_sum(%v: !vector {mw.sharding = #split})
    -> (!vector {mw.sharding = #split}) attributes {mw.partitioned = @mesh} {
  %zero = arith.constant dense<0.0> : tensor<f32>
  // expected-note @below {{'linalg.reduce' awaits a reduction}}
  %sum = linalg.reduce {arith.addf} ins(%v : !vector) outs(%zero : tensor<f32>) dimensions = [0]
  %wide = linalg.broadcast ins(%sum : tensor<f32>) outs(%v : !vector) dimensions = [0]
  // expected-error @below {{uses a partial sum over {"x"} as if it were complete}}
  %0 = arith.divf %v, %wide : !vector
  return %0 : !vector
}

func.func @partial_maximum(%v: !vector {mw.sharding = #split}) -> tensor<f32>
    attributes {mw.partitioned = @mesh} {
  %lowest = arith.constant dense<0xFF800000> : tensor<f32>
  // expected-note @below {{'linalg.reduce' awaits a reduction}}
  %own = linalg.reduce {arith.maximumf} ins(%v : !vector) outs(%lowest : tensor<f32>) dimensions = [0]
  %all = mw.all_reduce max %own @mesh {"x"} : tensor<f32>
  // An online softmax rescales by this difference.
  %gap = arith.subf %own, %all : tensor<f32>
  // expected-error @below {{uses a partial max over {"x"} as if it were complete}}
  %sum = mw.all_reduce sum %own @mesh {"x"} : tensor<f32>
  // expected-error @below {{as a partial max over {"x"}}}
  return %own : tensor<f32>
}

func.func @reduction_over_a_whole_dimension(%m: !matrix {mw.sharding = #rows})
    -> (!vector {mw.sharding = #split}) attributes {mw.partitioned = @mesh} {
  %zeros = arith.constant dense<0.0> : !vector
  %sums = linalg.reduce {arith.addf} ins(%m : !matrix) outs(%zeros : !vector) dimensions = [1]
  %0 = math.log %sums : !vector
  return %0 : !vector
}

func.func @splits_follow_reshapes(%v: tensor<4xf32> {mw.sharding = #split})
    -> (!vector {mw.sharding = #split}, !vector {mw.sharding = #split})
    attributes {mw.partitioned = @mesh} {
  %zeros = arith.constant dense<0.0> : !vector
  %m = tensor.expand_shape %v [[0, 1]] output_shape [2, 2] : tensor<4xf32> into !matrix
  %t = linalg.transpose ins(%m : !matrix) outs(%m : !matrix) permutation = [1, 0]
  %whole = linalg.reduce {arith.addf} ins(%t : !matrix) outs(%zeros : !vector) dimensions = [0]
  // expected-note @below {{awaits a reduction over {"x"}}}
  %part = linalg.reduce {arith.addf} ins(%t : !matrix) outs(%zeros : !vector) dimensions = [1]
  // expected-error @below {{returns result 1 as a partial sum over {"x"}, which its sharding does not declare}}
  return %whole, %part : !vector, !vector
}

func.func @linear_ops(
    %p: !vector {mw.sharding = #partial}, %q: !vector {mw.sharding = #partial},
    %scale: !vector, %mask: tensor<2xi1>, %w: tensor<4x4xf64>)
    -> (tensor<4xf64> {mw.sharding = #partial})
    attributes {mw.partitioned = @mesh} {
  %zeros = arith.constant dense<0.0> : !vector
  %0 = arith.subf %p, %q : !vector
  %1 = math.fma %scale, %0, %q : !vector
  %2 = arith.divf %1, %scale : !vector
  %3 = arith.negf %2 : !vector
  %4 = arith.select %mask, %3, %zeros : tensor<2xi1>, !vector
  %5 = tensor.concat dim(0) %4, %p : (!vector, !vector) -> tensor<4xf32>
  %6 = arith.extf %5 : tensor<4xf32> to tensor<4xf64>
  %init = arith.constant dense<0.0> : tensor<4xf64>
  %7 = linalg.matvec ins(%w, %6 : tensor<4x4xf64>, tensor<4xf64>) outs(%init : tensor<4xf64>) -> tensor<4xf64>
  return %7 : tensor<4xf64>
}

func.func @ops_that_are_not_linear(
    // expected-note @below {{argument 0 awaits a reduction over {"x"}}}
    %p: !vector {mw.sharding = #partial},
    %shard: !vector {mw.sharding = #split}, %whole: !vector, %one: f32)
    attributes {mw.partitioned = @mesh} {
  // expected-error @below {{as if it were complete}}
  %0 = arith.mulf %p, %p : !vector
  // expected-error @below {{as if it were complete}}
  %1 = arith.mulf %p, %shard : !vector
  // expected-error @below {{as if it were complete}}
  %2 = arith.divf %whole, %p : !vector
  // expected-error @below {{as if it were complete}}
  %3 = mw.all_reduce max %p @mesh {"x"} : !vector
  // expected-error @below {{as if it were complete}}
  %4 = mw.local_slice %p @mesh [{"x"}] : !vector -> tensor<1xf32>
  // expected-error @below {{with a complete value}}
  %5 = arith.addf %p, %whole : !vector
  // expected-error @below {{with a complete value}}
  %6 = tensor.pad %p low[1] high[0] {
  ^bb0(%i: index):
    tensor.yield %one : f32
  } : !vector to tensor<3xf32>
  return
}

func.func @reduced_over_one_of_two_axes(
    // expected-note @below {{argument 0 awaits a reduction over {"y"}}}
    %p: !vector {mw.sharding = #mw.sharding<@mesh, [{}], unreduced={"x", "y"}>})
    -> (tensor<1xf32> {mw.sharding = #split}) attributes {mw.partitioned = @mesh} {
  %0 = mw.reduce_scatter sum %p @mesh [{"x"}] : !vector -> tensor<1xf32>
  // expected-error @below {{as a partial sum over {"y"}}}
  return %0 : tensor<1xf32>
}

func.func @complete_but_declared_partial(%v: !vector)
    -> (!vector {mw.sharding = #partial}) attributes {mw.partitioned = @mesh} {
  // expected-error @below {{is declared a partial sum over {"x"} but is complete}}
  return %v : !vector
}

func.func @reduction_after_a_loop(%p: !vector {mw.sharding = #partial}, %n: index)
    -> !vector attributes {mw.partitioned = @mesh} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : !vector
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zeros) -> !vector {
    %next = arith.addf %sum, %p : !vector
    scf.yield %next : !vector
  }
  %1 = mw.all_reduce sum %0 @mesh {"x"} : !vector
  return %1 : !vector
}

// A ring passes every block by every device, so the sum needs no reduction.
func.func @ring(%v: !vector {mw.sharding = #split}, %m: !matrix {mw.sharding = #rows})
    -> (!vector {mw.sharding = #split}) attributes {mw.partitioned = @mesh} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %ones = arith.constant dense<1.0> : !vector
  %0:2 = scf.for %i = %c0 to %c2 step %c1
      iter_args(%sum = %ones, %block = %v) -> (!vector, !vector) {
    %next = linalg.matvec ins(%m, %block : !matrix, !vector) outs(%sum : !vector) -> !vector
    %passed = mw.permute %block @mesh {"x"} to {"x"} shift 1 wrap : !vector
    scf.yield %next, %passed : !vector, !vector
  }
  %1 = math.exp %0#0 : !vector
  return %1 : !vector
}

func.func @loop_starts_from_a_complete_value(
    // expected-note @below {{argument 0 awaits a reduction}}
    %p: !vector {mw.sharding = #partial}, %start: !vector, %n: index)
    -> !vector attributes {mw.partitioned = @mesh} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // expected-error @below {{with a complete value}}
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %start) -> !vector {
    // expected-error @below {{with a complete value}}
    %next = arith.addf %sum, %p : !vector
    scf.yield %next : !vector
  }
  %1 = mw.all_reduce sum %0 @mesh {"x"} : !vector
  return %1 : !vector
}

// What looks like a fault here is right, and the pipelines generate it.
func.func @accepted_idioms(
    %p: !vector {mw.sharding = #partial},
    %column: tensor<2x1xf32> {mw.sharding = #columns},
    %nothing: tensor<0xf32> {mw.sharding = #split})
    -> (!vector {mw.sharding = #partial}, tensor<2x1xf32> {mw.sharding = #columns}, tensor<0xf32>)
    attributes {mw.partitioned = @mesh} {
  // Zeros stay zeros when they are moved.
  %zero = arith.constant dense<0.0> : tensor<1xf32>
  %zeros = mw.all_gather %zero @mesh [{"x"}] : tensor<1xf32> -> !vector
  %0 = arith.addf %p, %zeros : !vector
  // The split loop runs once, and stands for the dimension that is indexed by 0.
  %1 = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, 0)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%column : tensor<2x1xf32>) outs(%column : tensor<2x1xf32>) {
  ^bb0(%in: f32, %out: f32):
    %sum = arith.addf %out, %in : f32
    linalg.yield %sum : f32
  } -> tensor<2x1xf32>
  return %0, %1, %nothing : !vector, tensor<2x1xf32>, tensor<0xf32>
}
