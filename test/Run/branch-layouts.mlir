// RUN: mw-opt %s --mw-bufferize | FileCheck %s
// RUN: mw-run %s --check

mw.mesh @mesh = <["x"=2]>

// One branch yields a new buffer, and the other a view of one that is bufferized later.
// CHECK: scf.if {{.*}} -> (memref<5x3xf32, strided<[?, ?], offset: ?>>
func.func @main(%flag: i1, %x: tensor<6x3x1xf32>, %y: tensor<5x3xf32>) -> tensor<5x3xf32> {
  %result = scf.if %flag -> tensor<5x3xf32> {
    %exp = math.exp %y : tensor<5x3xf32>
    scf.yield %exp : tensor<5x3xf32>
  } else {
    %empty = tensor.empty() : tensor<6x3x1xf32>
    %exp = linalg.exp ins(%x : tensor<6x3x1xf32>) outs(%empty : tensor<6x3x1xf32>) -> tensor<6x3x1xf32>
    %rows = tensor.extract_slice %exp[1, 0, 0] [5, 3, 1] [1, 1, 1] : tensor<6x3x1xf32> to tensor<5x3x1xf32>
    %view = tensor.collapse_shape %rows [[0], [1, 2]] : tensor<5x3x1xf32> into tensor<5x3xf32>
    scf.yield %view : tensor<5x3xf32>
  }
  return %result : tensor<5x3xf32>
}
