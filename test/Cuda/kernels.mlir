// REQUIRES: cuda

// The PTX that LLVM makes, run by the mock's interpreter, gives the results of
// the CPU. So do the calls to cuBLAS in each layout.

// RUN: split-file --leading-lines %s %t
// RUN: %mock-gpu mw-run %t/mixed.mlir --backend=nccl --check --rtol=1e-5 | FileCheck %s
// RUN: %mock-gpu mw-run %S/../Run/contractions.mlir --backend=nccl --print | FileCheck %s --check-prefix=PRODUCTS
// RUN: %mock-gpu mw-run %t/many.mlir --backend=nccl --check --timeline %t/timeline | FileCheck %s
// CHECK: check passed: the results match
// PRODUCTS: result0: tensor<4xi32> = [0, 0, 0, 0]

// RUN: %tensor-files %t/terms arg0:F32:8:0,1,2,3,4,5,6,7
// RUN: %mock-gpu mw-run %t/running-sum.mlir --backend=nccl --inputs %t/terms --print | FileCheck %s --check-prefix=SUMS
// SUMS: result0: tensor<8xf32> = [0, 1, 3, 6, 10, 15, 21, 7]

// RUN: %tensor-files %t/inputs arg0:F32:4:1,2,3,4 arg1:I64:2:1,4
// RUN: %mock-gpu not mw-run %t/lookup.mlir --backend=nccl --inputs %t/inputs 2>&1 | FileCheck %s --check-prefix=FAULT

//--- mixed.mlir
mw.mesh @mesh = <["x"=1]>

func.func private @halve(%x: f32) -> f32 {
  %half = arith.constant 0.5 : f32
  %0 = arith.mulf %x, %half : f32
  return %0 : f32
}

func.func @main(%a: tensor<?x5xf32>, %b: tensor<5x4xf32>, %c: tensor<4x4xf32>, %ids: tensor<3xi64>, %scale: f64)
    -> (tensor<?x4xf32>, tensor<4x4xf32>, tensor<5x4xf64>, tensor<5x4xf32>, tensor<4xf32>, f32, tensor<?x?xf32>, tensor<5x4xi1>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index

  // Extents that only the run knows.
  %rows = tensor.dim %a, %c0 : tensor<?x5xf32>
  %corner = tensor.extract %b[%c1, %c3] : tensor<5x4xf32>
  %start = tensor.splat %corner[%rows] : tensor<?x4xf32>
  %product = linalg.matmul ins(%a, %b : tensor<?x5xf32>, tensor<5x4xf32>) outs(%start : tensor<?x4xf32>) -> tensor<?x4xf32>
  %shape = tensor.from_elements %c1, %rows : tensor<2xindex>
  %column = tensor.extract_slice %a[0, 1] [%rows, 1] [1, 1] : tensor<?x5xf32> to tensor<?xf32>
  %reshaped = tensor.reshape %column(%shape) : (tensor<?xf32>, tensor<2xindex>) -> tensor<?x?xf32>

  // A left factor and a result that lie by columns.
  %exp = math.exp %b : tensor<5x4xf32>
  %transposed = linalg.generic {
      indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (n, m)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%b, %exp : tensor<5x4xf32>, tensor<5x4xf32>) outs(%c : tensor<4x4xf32>) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %0 = arith.mulf %y, %x : f32
    %1 = arith.addf %sum, %0 : f32
    linalg.yield %1 : f32
  } -> tensor<4x4xf32>

  // libdevice in f64, a scalar argument, and a call from a kernel.
  %wide = arith.extf %b : tensor<5x4xf32> to tensor<5x4xf64>
  %scales = tensor.splat %scale : tensor<5x4xf64>
  %scaled = arith.mulf %wide, %scales : tensor<5x4xf64>
  %erf = math.erf %scaled : tensor<5x4xf64>
  %halves = linalg.map ins(%b : tensor<5x4xf32>) outs(%b : tensor<5x4xf32>) (%x: f32, %old: f32) {
    %0 = math.sin %x : f32
    %1 = func.call @halve(%0) : (f32) -> f32
    linalg.yield %1 : f32
  }
  %larger = arith.cmpf ogt, %halves, %b : tensor<5x4xf32>

  // A loop whose iterations may meet, on a constant.
  %bins = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %counted = scf.for %i = %c0 to %c3 step %c1 iter_args(%sums = %bins) -> tensor<4xf32> {
    %id = tensor.extract %ids[%i] : tensor<3xi64>
    %bin = arith.index_cast %id : i64 to index
    %old = tensor.extract %sums[%bin] : tensor<4xf32>
    %new = arith.addf %old, %corner : f32
    %next = tensor.insert %new into %sums[%bin] : tensor<4xf32>
    scf.yield %next : tensor<4xf32>
  }
  %onHost = func.call @halve(%corner) : (f32) -> f32
  return %product, %transposed, %erf, %halves, %counted, %onHost, %reshaped, %larger
      : tensor<?x4xf32>, tensor<4x4xf32>, tensor<5x4xf64>, tensor<5x4xf32>, tensor<4xf32>, f32, tensor<?x?xf32>, tensor<5x4xi1>
}

//--- running-sum.mlir
mw.mesh @mesh = <["x"=1]>

// The loop reads what it has written, through a view that ends up outside it.
func.func @main(%a: tensor<8xf32>) -> (tensor<8xf32>, f32) attributes {mw.partitioned = @mesh} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c7 = arith.constant 7 : index
  %front = tensor.extract_slice %a[0] [7] [1] : tensor<8xf32> to tensor<7xf32>
  %second = tensor.extract %front[%c1] : tensor<7xf32>
  %sums = scf.for %i = %c0 to %c7 step %c1 iter_args(%t = %a) -> tensor<8xf32> {
    %view = tensor.extract_slice %t[0] [7] [1] : tensor<8xf32> to tensor<7xf32>
    %before = arith.subi %i, %c1 : index
    %last = arith.maxsi %before, %c0 : index
    %x = tensor.extract %view[%last] : tensor<7xf32>
    %y = tensor.extract %t[%i] : tensor<8xf32>
    %sum = arith.addf %x, %y : f32
    %next = tensor.insert %sum into %t[%i] : tensor<8xf32>
    scf.yield %next : tensor<8xf32>
  }
  return %sums, %second : tensor<8xf32>, f32
}

//--- many.mlir
mw.mesh @mesh = <["x"=1]>

// More kernels than a GPU's queue holds.
func.func @main(%a: tensor<2xf32>) -> tensor<2xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %count = arith.constant 2000 : index
  %0 = scf.for %i = %c0 to %count step %c1 iter_args(%t = %a) -> tensor<2xf32> {
    %next = arith.addf %t, %a : tensor<2xf32>
    scf.yield %next : tensor<2xf32>
  }
  return %0 : tensor<2xf32>
}

//--- lookup.mlir
mw.mesh @mesh = <["x"=1]>

func.func @main(%table: tensor<4xf32>, %ids: tensor<2xindex>) -> tensor<2xf32> attributes {mw.partitioned = @mesh} {
  %empty = tensor.empty() : tensor<2xf32>
  %0 = linalg.map ins(%ids : tensor<2xindex>) outs(%empty : tensor<2xf32>) (%id: index, %old: f32) {
    // FAULT: error: rank 0: {{.*}}lookup.mlir:[[@LINE+1]]:10: index out of range
    %1 = tensor.extract %table[%id] : tensor<4xf32>
    linalg.yield %1 : f32
  }
  return %0 : tensor<2xf32>
}
