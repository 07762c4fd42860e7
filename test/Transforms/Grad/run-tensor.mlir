// Ops that move elements, along and across uneven splits, against the unsharded
// program and finite differences. Padding holds NaN.

// RUN: %check-gradients %s %t

mw.mesh @mesh = <["x"=2, "y"=3]>
!t = tensor<7x5xf64>

func.func @case(%a: !t {mw.param, mw.sharding = #mw.sharding<@mesh, [{"y"}, {"x"}]>},
                %b: tensor<2x5xf64> {mw.param, mw.sharding = #mw.sharding<@mesh, [{}, {"x"}]>}, %s: f64 {mw.param})
    -> (tensor<3x4xf64>, tensor<5xf64>, !t, tensor<10x6xf64>, tensor<10x5xf64>, tensor<16x5xf64>) {
  %log = math.log %a : !t
  %0 = tensor.extract_slice %log[1, 1] [3, 4] [2, 1] : !t to tensor<3x4xf64>
  %row = arith.constant dense<4> : tensor<index>
  %i = tensor.extract %row[] : tensor<index>
  %1 = tensor.extract_slice %log[%i, 0] [1, 5] [1, 1] : !t to tensor<5xf64>
  %2 = tensor.insert_slice %b into %log[2, 0] [2, 5] [3, 1] : tensor<2x5xf64> into !t
  %3 = tensor.pad %log low[2, 0] high[1, 1] {
  ^bb0(%k: index, %l: index):
    tensor.yield %s : f64
  } : !t to tensor<10x6xf64>
  %4 = tensor.pad %log low[0, 0] high[3, 0] {
  ^bb0(%k: index, %l: index):
    tensor.yield %s : f64
  } : !t to tensor<10x5xf64>
  %5 = tensor.concat dim(0) %log, %b, %a : (!t, tensor<2x5xf64>, !t) -> tensor<16x5xf64>
  return %0, %1, %2, %3, %4, %5 : tensor<3x4xf64>, tensor<5xf64>, !t, tensor<10x6xf64>, tensor<10x5xf64>, tensor<16x5xf64>
}

// -----

mw.mesh @mesh = <["x"=2, "y"=3]>
!t = tensor<4x6xf64>

func.func @case(%a: !t {mw.param, mw.sharding = #mw.sharding<@mesh, [{"y"}, {"x"}]>}, %s: f64 {mw.param})
    -> (tensor<24xf64>, tensor<4x2x3xf64>, tensor<3x8xf64>, tensor<?x6xf64>, !t, tensor<2x2xf64>, tensor<3xf64>) {
  %0 = tensor.collapse_shape %a [[0, 1]] : !t into tensor<24xf64>
  %1 = tensor.expand_shape %a [[0], [1, 2]] output_shape [4, 2, 3] : !t into tensor<4x2x3xf64>
  %shape = arith.constant dense<[3, 8]> : tensor<2xindex>
  %2 = tensor.reshape %a(%shape) : (!t, tensor<2xindex>) -> tensor<3x8xf64>
  %top = tensor.extract_slice %a[0, 0] [3, 6] [1, 1] : !t to tensor<3x6xf64>
  %3 = tensor.cast %top : tensor<3x6xf64> to tensor<?x6xf64>
  %one = arith.constant 1 : index
  %three = arith.constant 3 : index
  %element = tensor.extract %a[%three, %one] : !t
  %product = arith.mulf %element, %s : f64
  %4 = tensor.insert %product into %a[%one, %three] : !t
  %5 = tensor.from_elements %s, %element, %product, %s : tensor<2x2xf64>
  %6 = tensor.generate {
  ^bb0(%i: index):
    %diagonal = tensor.extract %a[%i, %i] : !t
    %scaled = arith.mulf %diagonal, %s : f64
    tensor.yield %scaled : f64
  } : tensor<3xf64>
  return %0, %1, %2, %3, %4, %5, %6 : tensor<24xf64>, tensor<4x2x3xf64>, tensor<3x8xf64>, tensor<?x6xf64>, !t, tensor<2x2xf64>, tensor<3xf64>
}

// -----

// Tensors without elements.
mw.mesh @mesh = <["x"=2]>

func.func @case(%a: tensor<3x1xf64> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>}, %none: tensor<3x0xf64> {mw.param})
    -> (tensor<3x1xf64>, tensor<3x0xf64>) {
  %0 = tensor.concat dim(1) %none, %a : (tensor<3x0xf64>, tensor<3x1xf64>) -> tensor<3x1xf64>
  %1 = tensor.extract_slice %a[0, 0] [3, 0] [1, 1] : tensor<3x1xf64> to tensor<3x0xf64>
  return %0, %1 : tensor<3x1xf64>, tensor<3x0xf64>
}

// -----

// Every kind of reshard, pending sums included.
mw.mesh @mesh = <["x"=2, "y"=2, "z"=2]>
!t = tensor<5x7xf64>

func.func @case(%a: !t {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}, {"y"}]>},
                %b: !t {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x", "y"}, {"z"}]>},
                %c: tensor<7x3xf64> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x", "y"}, {}]>})
    -> (!t, !t, !t, !t, !t, tensor<5x3xf64>) {
  %0 = mw.reshard %a <@mesh, [{"y"}, {"x"}]> : !t
  %1 = mw.reshard %a <@mesh, [{}, {"y", "x"}]> : !t
  %2 = mw.reshard %b <@mesh, [{}, {}]> : !t
  %3 = mw.reshard %2 <@mesh, [{"z"}, {"y", "x"}]> : !t
  %pending = mw.reshard %a <@mesh, [{}, {"y"}], unreduced={"x", "z"}> : !t
  %4 = mw.reshard %pending <@mesh, [{"z"}, {"y"}]> : !t
  // Only some of the axes that the weight is gathered over split its use.
  %whole = mw.reshard %c <@mesh, [{}, {}]> : tensor<7x3xf64>
  %rows = mw.reshard %a <@mesh, [{"y", "z"}, {}]> : !t
  %zeros = arith.constant dense<0.0> : tensor<5x3xf64>
  %5 = linalg.matmul {mw.sharding = #mw.sharding<@mesh, [{"y", "z"}, {}]>}
      ins(%rows, %whole : !t, tensor<7x3xf64>) outs(%zeros : tensor<5x3xf64>) -> tensor<5x3xf64>
  return %0, %1, %2, %3, %4, %5 : !t, !t, !t, !t, !t, tensor<5x3xf64>
}
