// REQUIRES: cuda

// Reductions and scatters give the CPU's results, and no thread runs as many
// instructions as half of their 20,000 or more terms.

// RUN: split-file --leading-lines %s %t
// RUN: %mock-gpu mw-run %t/reductions.mlir --backend=nccl --check --rtol=1e-5 | FileCheck %s
// RUN: %python %S/Inputs/longest_thread.py %t.gpu/log.0 10000
// RUN: %mock-gpu mw-run %t/scatters.mlir --backend=nccl --check --rtol=0 --atol=0 | FileCheck %s
// RUN: %python %S/Inputs/longest_thread.py %t.gpu/log.0 10000
// RUN: %mock-gpu mw-run %t/lookup.mlir --backend=nccl --grad --check | FileCheck %s
// RUN: %python %S/Inputs/longest_thread.py %t.gpu/log.0 10000
// CHECK: check passed: the results match

//--- reductions.mlir
mw.mesh @mesh = <["x"=1]>

func.func @main(%a: tensor<3x20001xf32>, %b: tensor<20001x2xf32>, %start: tensor<2xf32>, %count: tensor<?xf32>)
    -> (tensor<f32>, tensor<3xf32>, tensor<2xf32>, tensor<f32>) {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %squares = arith.mulf %a, %a : tensor<3x20001xf32>
  %norm = linalg.reduce { arith.addf } ins(%squares : tensor<3x20001xf32>) outs(%zero : tensor<f32>) dimensions = [0, 1]
  %lowest = arith.constant dense<-9.0> : tensor<3xf32>
  %rows = linalg.reduce { arith.maximumf } ins(%a : tensor<3x20001xf32>) outs(%lowest : tensor<3xf32>) dimensions = [1]
  %columns = linalg.reduce { arith.addf } ins(%b : tensor<20001x2xf32>) outs(%start : tensor<2xf32>) dimensions = [0]

  // A length that only the run knows.
  %c0 = arith.constant 0 : index
  %base = arith.constant 19000 : index
  %extra = tensor.dim %count, %c0 : tensor<?xf32>
  %length = arith.addi %base, %extra : index
  %part = tensor.extract_slice %a[1, 0] [1, %length] [1, 1] : tensor<3x20001xf32> to tensor<?xf32>
  %dot = linalg.dot ins(%part, %part : tensor<?xf32>, tensor<?xf32>) outs(%zero : tensor<f32>) -> tensor<f32>
  return %norm, %rows, %columns, %dot : tensor<f32>, tensor<3xf32>, tensor<2xf32>, tensor<f32>
}

//--- scatters.mlir
mw.mesh @mesh = <["x"=1]>

func.func @main(%rows: tensor<2x10000x2xi32>, %table: tensor<50x2xi32>, %tables: tensor<2x50x2xi32>)
    -> (tensor<50x2xi32>, tensor<50x2xi32>, tensor<2x50x2xi32>) {
  // Most go to row 7, and some are out of range.
  %ids = tensor.generate {
  ^bb0(%b: index, %s: index):
    %c3 = arith.constant 3 : index
    %c7 = arith.constant 7 : index
    %c53 = arith.constant 53 : index
    %sum = arith.addi %b, %s : index
    %spread = arith.remui %sum, %c53 : index
    %third = arith.remui %s, %c3 : index
    %isSpread = arith.cmpi eq, %third, %b : index
    %id = arith.select %isSpread, %spread, %c7 : index
    %narrow = arith.index_cast %id : index to i32
    tensor.yield %narrow : i32
  } : tensor<2x10000xi32>
  %sums = mw.scatter sum %rows into %table at(%ids : tensor<2x10000xi32>)
      dest_dims [-1, 2] index_dims [0, 1] : tensor<2x10000x2xi32> into tensor<50x2xi32>
  %last = mw.scatter replace %rows into %table at(%ids : tensor<2x10000xi32>)
      dest_dims [-1, 2] index_dims [0, 1] : tensor<2x10000x2xi32> into tensor<50x2xi32>
  %batched = mw.scatter xor %rows into %tables at(%ids : tensor<2x10000xi32>)
      dest_dims [0, -1, 2] index_dims [0, 1] : tensor<2x10000x2xi32> into tensor<2x50x2xi32>
  return %sums, %last, %batched : tensor<50x2xi32>, tensor<50x2xi32>, tensor<2x50x2xi32>
}

//--- lookup.mlir
mw.mesh @mesh = <["x"=2]>

func.func @main(%table: tensor<5x2xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>},
                %ids: tensor<20000xi32>, %weights: tensor<20000x2xf32>) -> tensor<f32> {
  %empty = tensor.empty() : tensor<20000x2xf32>
  %rows = linalg.generic {indexing_maps = [affine_map<(s, d) -> (s)>, affine_map<(s, d) -> (s, d)>],
                          iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<20000xi32>) outs(%empty : tensor<20000x2xf32>) {
  ^bb0(%id: i32, %old: f32):
    %c5 = arith.constant 5 : i32
    %rest = arith.remui %id, %c5 : i32
    %row = arith.index_cast %rest : i32 to index
    %column = linalg.index 1 : index
    %element = tensor.extract %table[%row, %column] : tensor<5x2xf32>
    linalg.yield %element : f32
  } -> tensor<20000x2xf32>
  %terms = arith.mulf %rows, %weights : tensor<20000x2xf32>
  %squares = arith.mulf %terms, %terms : tensor<20000x2xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%squares : tensor<20000x2xf32>) outs(%zero : tensor<f32>) dimensions = [0, 1]
  return %loss : tensor<f32>
}
