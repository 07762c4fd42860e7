// Structured ops on uneven splits, against the unsharded program and finite
// differences. Padding holds NaN.

// RUN: %check-gradients %s %t

// Contractions, with every loop padded and a start value that has a gradient.
mw.mesh @mesh = <["x"=2, "y"=3]>

func.func @case(%a: tensor<5x7xf64> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}, {"y"}]>},
                %b: tensor<7x3xf64> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"y"}, {"x"}]>},
                %c: tensor<5x3xf64> {mw.param}, %v: tensor<7xf64> {mw.param})
    -> (tensor<5x3xf64>, tensor<5xf64>, tensor<f64>) {
  %0 = linalg.matmul ins(%a, %b : tensor<5x7xf64>, tensor<7x3xf64>) outs(%c : tensor<5x3xf64>) -> tensor<5x3xf64>
  %zeros = arith.constant dense<0.0> : tensor<5xf64>
  %1 = linalg.matvec ins(%a, %v : tensor<5x7xf64>, tensor<7xf64>) outs(%zeros : tensor<5xf64>) -> tensor<5xf64>
  %one = arith.constant dense<1.0> : tensor<f64>
  %2 = linalg.dot ins(%1, %1 : tensor<5xf64>, tensor<5xf64>) outs(%one : tensor<f64>) -> tensor<f64>
  return %0, %1, %2 : tensor<5x3xf64>, tensor<5xf64>, tensor<f64>
}

// -----

// Broadcasts of tensors and scalars, explicit and implicit. The second
// dimension leaves each device one column, and the last device none.
mw.mesh @mesh = <["x"=2, "y"=3]>
!t = tensor<5x2xf64>
#all = affine_map<(i, j) -> (i, j)>

func.func @case(%a: !t {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}, {"y"}]>},
                %row: tensor<2xf64> {mw.param}, %column: tensor<5x1xf64> {mw.param},
                %corner: tensor<1x1xf64> {mw.param}, %s: f64 {mw.param}) -> (!t, !t, !t, !t, !t, !t) {
  %empty = tensor.empty() : !t
  %rows = linalg.broadcast ins(%row : tensor<2xf64>) outs(%empty : !t) dimensions = [0]
  %0 = linalg.div ins(%rows, %a : !t, !t) outs(%empty : !t) -> !t
  %shift = "tosa.const"() {values = dense<0> : tensor<1xi8>} : () -> tensor<1xi8>
  %1 = tosa.mul %a, %column, %shift : (!t, tensor<5x1xf64>, tensor<1xi8>) -> !t
  %difference = tosa.sub %corner, %a : (tensor<1x1xf64>, !t) -> !t
  %2 = tosa.sigmoid %difference : (!t) -> !t
  %splat = tensor.splat %s : !t
  %3 = arith.mulf %splat, %a : !t
  %filled = linalg.fill ins(%s : f64) outs(%empty : !t) -> !t
  %4 = linalg.map { arith.mulf } ins(%filled, %a : !t, !t) outs(%empty : !t)
  %5 = linalg.generic {indexing_maps = [#all], iterator_types = ["parallel", "parallel"]} outs(%a : !t) {
  ^bb0(%old: f64):
    %power = math.powf %old, %s : f64
    linalg.yield %power : f64
  } -> !t
  return %0, %1, %2, %3, %4, %5 : !t, !t, !t, !t, !t, !t
}

// -----

// Reductions of a split dimension by every combiner, and softmax along one.
mw.mesh @mesh = <["x"=2, "y"=3]>
!t = tensor<5x4xf64>
!r = tensor<5xf64>

func.func @case(%a: !t {mw.param, mw.sharding = #mw.sharding<@mesh, [{}, {"y", "x"}]>}, %start: !r {mw.param})
    -> (!r, !r, !r, !r, !r, !t) {
  %0 = linalg.reduce { arith.addf } ins(%a : !t) outs(%start : !r) dimensions = [1]
  %1 = linalg.reduce { arith.mulf } ins(%a : !t) outs(%start : !r) dimensions = [1]
  %2 = linalg.reduce { arith.maximumf } ins(%a : !t) outs(%start : !r) dimensions = [1]
  %3 = linalg.reduce { arith.minnumf } ins(%a : !t) outs(%start : !r) dimensions = [1]
  %one = arith.constant dense<1.0> : !r
  %product = linalg.reduce { arith.mulf } ins(%a : !t) outs(%one : !r) dimensions = [1]
      {mw.sharding = #mw.sharding<@mesh, [{}], unreduced=product{"x", "y"}>}
  %4 = mw.reshard %product <@mesh, [{"x"}]> : !r
  %empty = tensor.empty() : !t
  %5 = linalg.softmax dimension(1) ins(%a : !t) outs(%empty : !t) -> !t
  return %0, %1, %2, %3, %4, %5 : !r, !r, !r, !r, !r, !t
}

// -----

// A reduction with no combiner, the value of an argmax, two results of one op,
// a diagonal, and a result that is written only in part.
mw.mesh @mesh = <["x"=2]>
!t = tensor<3x3xf64>
!r = tensor<3xf64>
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>

func.func @case(%a: !t {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>}, %start: !r {mw.param})
    -> (!r, !r, !t, !r, !t) {
  %0 = linalg.reduce ins(%a : !t) outs(%start : !r) dimensions = [1] (%x: f64, %state: f64) {
    %scaled = arith.mulf %state, %x : f64
    %next = math.cos %scaled : f64
    linalg.yield %next : f64
  }

  %lowest = arith.constant dense<-1.0> : !r
  %first = arith.constant dense<0> : tensor<3xindex>
  %1:2 = linalg.generic {indexing_maps = [#all, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%a : !t) outs(%lowest, %first : !r, tensor<3xindex>) {
  ^bb0(%x: f64, %best: f64, %where: index):
    %j = linalg.index 1 : index
    %wins = arith.cmpf ogt, %x, %best : f64
    %value = arith.select %wins, %x, %best : f64
    %position = arith.select %wins, %j, %where : index
    linalg.yield %value, %position : f64, index
  } -> (!r, tensor<3xindex>)

  %empty = tensor.empty() : !t
  %2:2 = linalg.generic {indexing_maps = [#all, #all, #row], iterator_types = ["parallel", "reduction"]}
      ins(%a : !t) outs(%empty, %start : !t, !r) {
  ^bb0(%x: f64, %unused: f64, %sum: f64):
    %exp = math.exp %x : f64
    %next = arith.subf %sum, %exp : f64
    linalg.yield %exp, %next : f64, f64
  } -> (!t, !r)

  %3 = linalg.generic {indexing_maps = [affine_map<(i) -> (i, i)>, affine_map<(i) -> (2 - i, i)>], iterator_types = ["parallel"]}
      ins(%a : !t) outs(%2#0 : !t) {
  ^bb0(%x: f64, %old: f64):
    %square = arith.mulf %x, %x : f64
    linalg.yield %square : f64
  } -> !t
  return %0, %1#0, %2#0, %2#1, %3 : !r, !r, !t, !r, !t
}

// -----

// Convolutions and pooling, with halos between uneven shards.
mw.mesh @mesh = <["x"=2, "y"=3]>
!image = tensor<3x11x5x2xf64>
!out = tensor<3x5x3x2xf64>

func.func @case(%image: !image {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}, {"y"}, {}, {}]>},
                %kernel: tensor<3x2x2x2xf64> {mw.param}, %depthwise: tensor<3x2x2xf64> {mw.param})
    -> (!out, !out, !out, !out) {
  %zeros = arith.constant dense<0.0> : !out
  %lowest = arith.constant dense<0xFFF0000000000000> : !out
  %window = tensor.empty() : tensor<3x2xf64>
  %0 = linalg.conv_2d_nhwc_hwcf {strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[1, 2]> : tensor<2xi64>}
      ins(%image, %kernel : !image, tensor<3x2x2x2xf64>) outs(%zeros : !out) -> !out
  %1 = linalg.depthwise_conv_2d_nhwc_hwc {strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[1, 2]> : tensor<2xi64>}
      ins(%image, %depthwise : !image, tensor<3x2x2xf64>) outs(%0 : !out) -> !out
  %2 = linalg.pooling_nhwc_max {strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%image, %window : !image, tensor<3x2xf64>) outs(%lowest : !out) -> !out
  %3 = linalg.pooling_nhwc_sum {strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%image, %window : !image, tensor<3x2xf64>) outs(%zeros : !out) -> !out
  %split = mw.sharding_constraint %0 <@mesh, [{"x"}, {"y"}, {}, {}]> : !out
  return %split, %1, %2, %3 : !out, !out, !out, !out
}

// -----

// Lookups with repeated rows in a split table, and reads at the op's own
// positions, as JAX writes a concatenation.
mw.mesh @mesh = <["x"=2, "y"=3]>
#all = affine_map<(i, j) -> (i, j)>

func.func @case(%table: tensor<7x3xf64> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"y"}, {}]>},
                %left: tensor<5x2xf64> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>})
    -> (tensor<5x3xf64>, tensor<5x5xf64>, tensor<5x1x3xf64>) {
  %ids = arith.constant {mw.sharding = #mw.sharding<@mesh, [{"x"}]>} dense<[6, 0, 6, 3, 0]> : tensor<5xindex>
  %rows = tensor.empty() : tensor<5x3xf64>
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, #all], iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<5xindex>) outs(%rows : tensor<5x3xf64>) {
  ^bb0(%id: index, %unused: f64):
    %j = linalg.index 1 : index
    %x = tensor.extract %table[%id, %j] : tensor<7x3xf64>
    %log = math.log %x : f64
    linalg.yield %log : f64
  } -> tensor<5x3xf64>

  %two = arith.constant 2 : index
  %joined = tensor.empty() : tensor<5x5xf64>
  %1 = linalg.generic {indexing_maps = [#all], iterator_types = ["parallel", "parallel"]} outs(%joined : tensor<5x5xf64>) {
  ^bb0(%unused: f64):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %isLeft = arith.cmpi ult, %j, %two : index
    %x = scf.if %isLeft -> f64 {
      %l = tensor.extract %left[%i, %j] : tensor<5x2xf64>
      scf.yield %l : f64
    } else {
      %k = arith.subi %j, %two : index
      %r = tensor.extract %0[%i, %k] : tensor<5x3xf64>
      %sin = math.sin %r : f64
      scf.yield %sin : f64
    }
    linalg.yield %x : f64
  } -> tensor<5x5xf64>

  %column = tensor.expand_shape %ids [[0, 1]] output_shape [5, 1] : tensor<5xindex> into tensor<5x1xindex>
  %2 = tensor.gather %table[%column] gather_dims([0]) : (tensor<7x3xf64>, tensor<5x1xindex>) -> tensor<5x1x3xf64>
  return %0, %1, %2 : tensor<5x3xf64>, tensor<5x5xf64>, tensor<5x1x3xf64>
}

// -----

// A dynamic dimension passes through unsplit.
mw.mesh @mesh = <["x"=2]>
#all = affine_map<(i, j) -> (i, j)>

func.func @case(%a: tensor<?x5xf64> {mw.param, mw.sharding = #mw.sharding<@mesh, [{}, {"x"}]>}, %b: tensor<5xf64> {mw.param})
    -> (tensor<5xf64>, tensor<?x5xf64>) {
  %0 = linalg.generic {indexing_maps = [#all, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (j)>], iterator_types = ["reduction", "parallel"]}
      ins(%a, %b : tensor<?x5xf64>, tensor<5xf64>) outs(%b : tensor<5xf64>) {
  ^bb0(%x: f64, %y: f64, %sum: f64):
    %term = arith.addf %x, %y : f64
    %next = arith.addf %sum, %term : f64
    linalg.yield %next : f64
  } -> tensor<5xf64>
  %exp = math.exp %a : tensor<?x5xf64>
  %both = tensor.concat dim(0) %a, %exp : (tensor<?x5xf64>, tensor<?x5xf64>) -> tensor<?x5xf64>
  %zero = arith.constant 0 : index
  %rows = tensor.dim %a, %zero : tensor<?x5xf64>
  %1 = tensor.extract_slice %both[1, 0] [%rows, 5] [1, 1] : tensor<?x5xf64> to tensor<?x5xf64>
  return %0, %1 : tensor<5xf64>, tensor<?x5xf64>
}
