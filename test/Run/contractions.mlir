// BLAS against plain loops: each contraction of small integers is computed in
// floats and in integers, and the number of elements that differ is returned.

// RUN: mw-opt %s --mw-nccl-pipeline --mw-lower-contractions | grep -c 'call @mwcpuContract' | FileCheck %s --check-prefix=CALLS
// RUN: mw-run %s --print | FileCheck %s

// CALLS: 4
// CHECK: result0: tensor<4xi32> = [0, 0, 0, 0]

mw.mesh @mesh = <["x"=3]>

// Every operand is transposed, and the batch is innermost in one.
#batched = {
  indexing_maps = [affine_map<(b, m, n, k) -> (k, b, m)>, affine_map<(b, m, n, k) -> (n, k, b)>,
                   affine_map<(b, m, n, k) -> (b, n, m)>],
  iterator_types = ["parallel", "parallel", "parallel", "reduction"]
}
// A strided convolution whose window is reversed.
#convolution = {
  indexing_maps = [affine_map<(b, x, f, w, c) -> (b, x * 2 + 2 - w, c)>, affine_map<(b, x, f, w, c) -> (w, c, f)>,
                   affine_map<(b, x, f, w, c) -> (b, x, f)>],
  iterator_types = ["parallel", "parallel", "parallel", "reduction", "reduction"]
}

func.func private @count_differences(%floats: tensor<?x?x?xf32>, %integers: tensor<?x?x?xi32>) -> i32 {
  %expected = arith.sitofp %integers : tensor<?x?x?xi32> to tensor<?x?x?xf32>
  %differs = arith.cmpf une, %floats, %expected : tensor<?x?x?xf32>
  %ones = arith.extui %differs : tensor<?x?x?xi1> to tensor<?x?x?xi32>
  %zero = arith.constant dense<0> : tensor<i32>
  %sum = linalg.reduce { arith.addi } ins(%ones : tensor<?x?x?xi32>) outs(%zero : tensor<i32>) dimensions = [0, 1, 2]
  %count = tensor.extract %sum[] : tensor<i32>
  return %count : i32
}

// More than one tile in the rows and the depth, on a view with an offset.
func.func private @large(%whole: tensor<1x600x701xi32>, %b: tensor<1x700x9xi32>, %c: tensor<1x600x9xi32>) -> i32 {
  %a = tensor.extract_slice %whole[0, 0, 1] [1, 600, 700] [1, 1, 1] : tensor<1x600x701xi32> to tensor<1x600x700xi32>
  %fwhole = arith.sitofp %whole : tensor<1x600x701xi32> to tensor<1x600x701xf32>
  %fa = tensor.extract_slice %fwhole[0, 0, 1] [1, 600, 700] [1, 1, 1] : tensor<1x600x701xf32> to tensor<1x600x700xf32>
  %fc = arith.sitofp %c : tensor<1x600x9xi32> to tensor<1x600x9xf32>
  %f = linalg.batch_matmul ins(%fa, %b : tensor<1x600x700xf32>, tensor<1x700x9xi32>) outs(%fc : tensor<1x600x9xf32>) -> tensor<1x600x9xf32>
  %i = linalg.batch_matmul ins(%a, %b : tensor<1x600x700xi32>, tensor<1x700x9xi32>) outs(%c : tensor<1x600x9xi32>) -> tensor<1x600x9xi32>
  %df = tensor.cast %f : tensor<1x600x9xf32> to tensor<?x?x?xf32>
  %di = tensor.cast %i : tensor<1x600x9xi32> to tensor<?x?x?xi32>
  %count = call @count_differences(%df, %di) : (tensor<?x?x?xf32>, tensor<?x?x?xi32>) -> i32
  return %count : i32
}

func.func private @transposed(%a: tensor<?x?x?xi32>, %b: tensor<?x?x?xi32>, %c: tensor<?x?x?xi32>) -> i32 {
  %fc = arith.sitofp %c : tensor<?x?x?xi32> to tensor<?x?x?xf64>
  %wide = linalg.generic #batched ins(%a, %b : tensor<?x?x?xi32>, tensor<?x?x?xi32>) outs(%fc : tensor<?x?x?xf64>) {
  ^bb0(%x: i32, %y: i32, %sum: f64):
    %fx = arith.sitofp %x : i32 to f64
    %fy = arith.sitofp %y : i32 to f64
    %new = math.fma %fy, %fx, %sum : f64
    linalg.yield %new : f64
  } -> tensor<?x?x?xf64>
  %i = linalg.generic #batched ins(%a, %b : tensor<?x?x?xi32>, tensor<?x?x?xi32>) outs(%c : tensor<?x?x?xi32>) {
  ^bb0(%x: i32, %y: i32, %sum: i32):
    %product = arith.muli %x, %y : i32
    %new = arith.addi %sum, %product : i32
    linalg.yield %new : i32
  } -> tensor<?x?x?xi32>
  %f = arith.truncf %wide : tensor<?x?x?xf64> to tensor<?x?x?xf32>
  %count = call @count_differences(%f, %i) : (tensor<?x?x?xf32>, tensor<?x?x?xi32>) -> i32
  return %count : i32
}

func.func private @convolution(%a: tensor<2x11x4xi32>, %b: tensor<3x4x6xi32>, %c: tensor<2x5x6xi32>) -> i32 {
  %fc = arith.sitofp %c : tensor<2x5x6xi32> to tensor<2x5x6xf32>
  %f = linalg.generic #convolution ins(%a, %b : tensor<2x11x4xi32>, tensor<3x4x6xi32>) outs(%fc : tensor<2x5x6xf32>) {
  ^bb0(%x: i32, %y: i32, %sum: f32):
    %fx = arith.sitofp %x : i32 to f32
    %fy = arith.sitofp %y : i32 to f32
    %product = arith.mulf %fx, %fy : f32
    %new = arith.addf %product, %sum : f32
    linalg.yield %new : f32
  } -> tensor<2x5x6xf32>
  %i = linalg.generic #convolution ins(%a, %b : tensor<2x11x4xi32>, tensor<3x4x6xi32>) outs(%c : tensor<2x5x6xi32>) {
  ^bb0(%x: i32, %y: i32, %sum: i32):
    %product = arith.muli %x, %y : i32
    %new = arith.addi %sum, %product : i32
    linalg.yield %new : i32
  } -> tensor<2x5x6xi32>
  %df = tensor.cast %f : tensor<2x5x6xf32> to tensor<?x?x?xf32>
  %di = tensor.cast %i : tensor<2x5x6xi32> to tensor<?x?x?xi32>
  %count = call @count_differences(%df, %di) : (tensor<?x?x?xf32>, tensor<?x?x?xi32>) -> i32
  return %count : i32
}

// Both inputs are the same buffer, one of them read transposed.
func.func private @gram(%a: tensor<?x?x?xi32>) -> i32 {
  %fa = arith.sitofp %a : tensor<?x?x?xi32> to tensor<?x?x?xf32>
  %f = linalg.batch_matmul
      indexing_maps = [affine_map<(b, m, n, k) -> (b, k, m)>, affine_map<(b, m, n, k) -> (b, k, n)>, affine_map<(b, m, n, k) -> (b, m, n)>]
      ins(%fa, %fa : tensor<?x?x?xf32>, tensor<?x?x?xf32>) outs(%fa : tensor<?x?x?xf32>) -> tensor<?x?x?xf32>
  %i = linalg.batch_matmul
      indexing_maps = [affine_map<(b, m, n, k) -> (b, k, m)>, affine_map<(b, m, n, k) -> (b, k, n)>, affine_map<(b, m, n, k) -> (b, m, n)>]
      ins(%a, %a : tensor<?x?x?xi32>, tensor<?x?x?xi32>) outs(%a : tensor<?x?x?xi32>) -> tensor<?x?x?xi32>
  %count = call @count_differences(%f, %i) : (tensor<?x?x?xf32>, tensor<?x?x?xi32>) -> i32
  return %count : i32
}

func.func @main(%a0: tensor<1x600x701xi32>, %b0: tensor<1x700x9xi32>, %c0: tensor<1x600x9xi32>,
                %a1: tensor<?x?x?xi32>, %b1: tensor<?x?x?xi32>, %c1: tensor<?x?x?xi32>,
                %a2: tensor<2x11x4xi32>, %b2: tensor<3x4x6xi32>, %c2: tensor<2x5x6xi32>) -> tensor<4xi32>
    attributes {mw.partitioned = @mesh} {
  %0 = call @large(%a0, %b0, %c0) : (tensor<1x600x701xi32>, tensor<1x700x9xi32>, tensor<1x600x9xi32>) -> i32
  %1 = call @transposed(%a1, %b1, %c1) : (tensor<?x?x?xi32>, tensor<?x?x?xi32>, tensor<?x?x?xi32>) -> i32
  %2 = call @convolution(%a2, %b2, %c2) : (tensor<2x11x4xi32>, tensor<3x4x6xi32>, tensor<2x5x6xi32>) -> i32
  %3 = call @gram(%a1) : (tensor<?x?x?xi32>) -> i32
  %counts = tensor.from_elements %0, %1, %2, %3 : tensor<4xi32>
  return %counts : tensor<4xi32>
}
