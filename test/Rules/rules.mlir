// RUN: mw-opt %s --mw-explain-rules --verify-diagnostics=only-expected -o /dev/null

func.func @matmul(%a: tensor<4x16xf32>, %b: tensor<16x8xf32>, %c: tensor<4x8xf32>) {
  // expected-remark @below {{([i, k], [k, j], [i, j]) -> ([i, j]) {i=4, j=8, k=16 sum}}}
  linalg.matmul ins(%a, %b : tensor<4x16xf32>, tensor<16x8xf32>) outs(%c : tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

func.func @windows(%x: tensor<2x9x3xf32>, %w: tensor<3x3x5xf32>, %y: tensor<2x4x5xf32>) {
  // expected-remark @below {{([i, 2j+0..2, m], [l, m, k], [i, j, k]) -> ([i, j, k]) {i=2, j=4, k=5, l=3 whole, m=3 sum}}}
  linalg.conv_1d_nwc_wcf {strides = dense<2> : tensor<1xi64>, dilations = dense<1> : tensor<1xi64>}
      ins(%x, %w : tensor<2x9x3xf32>, tensor<3x3x5xf32>) outs(%y : tensor<2x4x5xf32>) -> tensor<2x4x5xf32>
  return
}

func.func @combiners(%x: tensor<4x8xi32>, %y: tensor<4xi32>) {
  // expected-remark @below {{{i=4, j=8 umax}}}
  linalg.reduce { arith.maxui } ins(%x : tensor<4x8xi32>) outs(%y : tensor<4xi32>) dimensions = [1]
  // The order of a shift matters, so its loop cannot be split.
  // expected-remark @below {{{i=4, j=8 whole}}}
  linalg.reduce { arith.shli } ins(%x : tensor<4x8xi32>) outs(%y : tensor<4xi32>) dimensions = [1]
  return
}

func.func @diagonal_and_reverse(%x: tensor<4x4xf32>, %v: tensor<4xf32>) {
  // expected-remark @below {{([i, i], [i]) -> ([i]) {i=4 whole}}}
  linalg.generic {indexing_maps = [affine_map<(i) -> (i, i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<4x4xf32>) outs(%v : tensor<4xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<4xf32>
  // expected-remark @below {{([*], [i]) -> ([i]) {i=4 whole}}}
  linalg.generic {indexing_maps = [affine_map<(i) -> (3 - i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%v : tensor<4xf32>) outs(%v : tensor<4xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<4xf32>
  return
}

func.func @lookup(%table: tensor<10x3xf32>, %ids: tensor<4xindex>, %y: tensor<4x3xf32>) {
  // expected-remark @below {{([i], [i, j], [k, j]) -> ([i, j]) {i=4, j=3, k=10 indexed}}}
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<4xindex>) outs(%y : tensor<4x3xf32>) {
  ^bb0(%id: index, %out: f32):
    %j = linalg.index 1 : index
    %row = tensor.extract %table[%id, %j] : tensor<10x3xf32>
    linalg.yield %row : f32
  } -> tensor<4x3xf32>
  return
}

func.func @shapes(%x: tensor<6x8xf32>, %row: index, %zero: f32) {
  // expected-remark @below {{([i, jk]) -> ([i, j, *, k]) {i=6, j=2, k=4}}}
  tensor.expand_shape %x [[0], [1, 2, 3]] output_shape [6, 2, 1, 4] : tensor<6x8xf32> into tensor<6x2x1x4xf32>
  // expected-remark @below {{([i, j]) -> ([ij]) {i=6, j=8}}}
  tensor.collapse_shape %x [[0, 1]] : tensor<6x8xf32> into tensor<48xf32>
  // expected-remark @below {{([i, 2j+1]) -> ([j]) {i=6 indexed, j=3}}}
  tensor.extract_slice %x[%row, 1] [1, 3] [1, 2] : tensor<6x8xf32> to tensor<3xf32>
  // expected-remark @below {{([i, j+0], [i, j-8]) -> ([i, j]) {i=6, j=16}}}
  %both = tensor.concat dim(1) %x, %x : (tensor<6x8xf32>, tensor<6x8xf32>) -> tensor<6x16xf32>
  // expected-remark @below {{([i, j-3], [i, j]) -> ([i, j]) {i=6, j=16}}}
  tensor.insert_slice %x into %both[%row, 3] [6, 8] [1, 1] : tensor<6x8xf32> into tensor<6x16xf32>
  // expected-remark @below {{([i-1, j], []) -> ([i, j]) {i=9, j=8}}}
  tensor.pad %x low[1, 0] high[2, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } : tensor<6x8xf32> to tensor<9x8xf32>
  return
}

func.func @elementwise(%x: tensor<4x8xf32>, %bias: tensor<1x8xf32>, %open: tensor<?x8xf32>) {
  // expected-remark @below {{([i, j], [*, j]) -> ([i, j]) {i=4, j=8}}}
  tosa.add %x, %bias : (tensor<4x8xf32>, tensor<1x8xf32>) -> tensor<4x8xf32>
  // expected-remark @below {{([i, j]) -> ([i, j]) {i=? whole, j=8}}}
  math.exp %open : tensor<?x8xf32>
  // expected-remark @below {{{i=4, j=8 whole}}}
  linalg.softmax dimension(1) ins(%x : tensor<4x8xf32>) outs(%x : tensor<4x8xf32>) -> tensor<4x8xf32>
  // expected-remark @below {{tosa.reverse: no rule}}
  tosa.reverse %x {axis = 0 : i32} : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}
