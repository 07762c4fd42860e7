// Slices that upstream cannot lower as they are.

// RUN: mw-run %s --check --print | FileCheck %s

// CHECK: result0: tensor<1x2x2xi32> = {{\[\[}}[13, 14], [19, 20]]]
// CHECK: result1: tensor<2x1xi32> = {{\[}}[7], [8]]
// CHECK: result2: tensor<4xi32> = [1, 2, 3, 4]

mw.mesh @mesh = <["x"=2]>

func.func @main() -> (tensor<1x2x2xi32>, tensor<2x1xi32>, tensor<4xi32>) {
  %zero = arith.constant 0 : index
  %table = arith.constant dense<[[[[1, 2]], [[3, 4]], [[5, 6]], [[7, 8]]],
                                 [[[13, 14]], [[15, 16]], [[17, 18]], [[19, 20]]]]> : tensor<2x4x1x2xi32>
  %ids = arith.constant dense<[1, 0]> : tensor<2xindex>
  %split_ids = mw.sharding_constraint %ids <@mesh, [{"x"}]> : tensor<2xindex>
  %one = tensor.extract %split_ids[%zero] : tensor<2xindex>

  // Of two dimensions of size one, the later is dropped, and an offset folds.
  %rows = tensor.extract_slice %table[%one, %zero, 0, 0] [1, 2, 1, 2] [1, 3, 1, 1]
      : tensor<2x4x1x2xi32> to tensor<1x2x2xi32>

  // The dropped dimension has a stride.
  %pair = arith.constant dense<[7, 8]> : tensor<2xi32>
  %column = arith.constant dense<[[1], [2]]> : tensor<2x1xi32>
  %also_zero = tensor.extract %split_ids[%one] : tensor<2xindex>
  %replaced = tensor.insert_slice %pair into %column[0, %also_zero] [2, 1] [1, 3]
      : tensor<2xi32> into tensor<2x1xi32>

  // Nothing is inserted, into a tensor that is split.
  %nothing = tensor.empty() : tensor<1x0xi32>
  %matrix = arith.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>
  %same = tensor.insert_slice %nothing into %matrix[%one, 0] [1, 0] [1, 1]
      {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>} : tensor<1x0xi32> into tensor<2x2xi32>
  %flat = tensor.collapse_shape %same [[0, 1]] : tensor<2x2xi32> into tensor<4xi32>
  return %rows, %replaced, %flat : tensor<1x2x2xi32>, tensor<2x1xi32>, tensor<4xi32>
}
