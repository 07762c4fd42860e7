// What users may write compiles and gives the right numbers. Each program runs
// as it is, so these numbers do not depend on the sharding passes.

// RUN: split-file --leading-lines %s %t
// DEFINE: %{name} =
// DEFINE: %{inputs} =
// DEFINE: %{run} = cat %t/%{name} %t/mesh > %t/program.mlir \
// DEFINE:   && %python %S/Inputs/tensor_files.py %t/inputs unused:F32::0 %{inputs} \
// DEFINE:   && mw-run %t/program.mlir --inputs %t/inputs --check --print | FileCheck %t/%{name}

//--- linalg
// REDEFINE: %{name} = linalg
// REDEFINE: %{inputs} = arg0:F32:2x3:1,2,3,4,5,6
// RUN: %{run}
// CHECK: result0: tensor<2x3xf32> = {{\[}}[0.0900{{[0-9]*}}, 0.2447{{[0-9]*}}, 0.6652{{[0-9]*}}], [0.0900
// CHECK: result1: tensor<2x2x2xf32> = {{\[\[}}[1, 2], [3, -1]], {{\[}}[4, 5], [6, -1]]]
// CHECK: result2: tensor<2x3xf32> = {{\[}}[1, 2, 3], [4, 5, 6]]
// CHECK: result3: tensor<1x1x2x1xf32> = {{\[\[\[}}[5], [6]]]]
// CHECK: result4: tensor<2x3xf32> = {{\[}}[2, 4, 6], [8, 10, 12]]
func.func @main(%a: tensor<2x3xf32>)
    -> (tensor<2x3xf32>, tensor<2x2x2xf32>, tensor<2x3xf32>, tensor<1x1x2x1xf32>, tensor<2x3xf32>)
    attributes {mw.partitioned = @mesh} {
  %empty = tensor.empty() : tensor<2x3xf32>
  %softmax = linalg.softmax dimension(1) ins(%a : tensor<2x3xf32>) outs(%empty : tensor<2x3xf32>) -> tensor<2x3xf32>
  %pad = arith.constant -1.0 : f32
  %tiles = tensor.empty() : tensor<2x2x2xf32>
  %packed = linalg.pack %a padding_value(%pad : f32) inner_dims_pos = [1] inner_tiles = [2] into %tiles : tensor<2x3xf32> -> tensor<2x2x2xf32>
  %unpacked = linalg.unpack %packed inner_dims_pos = [1] inner_tiles = [2] into %empty : tensor<2x2x2xf32> -> tensor<2x3xf32>
  %image = tensor.expand_shape %a [[0, 1], [2, 3]] output_shape [1, 2, 3, 1] : tensor<2x3xf32> into tensor<1x2x3x1xf32>
  %window = tensor.empty() : tensor<2x2xf32>
  %lowest = arith.constant dense<-9.0> : tensor<1x1x2x1xf32>
  %pooled = linalg.pooling_nhwc_max ins(%image, %window : tensor<1x2x3x1xf32>, tensor<2x2xf32>) outs(%lowest : tensor<1x1x2x1xf32>) -> tensor<1x1x2x1xf32>
  %sum = linalg.elementwise kind=#linalg.elementwise_kind<add> ins(%a, %a : tensor<2x3xf32>, tensor<2x3xf32>) outs(%empty : tensor<2x3xf32>) -> tensor<2x3xf32>
  return %softmax, %packed, %unpacked, %pooled, %sum
      : tensor<2x3xf32>, tensor<2x2x2xf32>, tensor<2x3xf32>, tensor<1x1x2x1xf32>, tensor<2x3xf32>
}

//--- tosa
// REDEFINE: %{name} = tosa
// RUN: %{run}
// CHECK: result0: tensor<1x2x2xf32> = {{\[\[}}[74, 92], [182, 227]]]
// CHECK: result1: tensor<2x1xf32> = {{\[}}[36], [45]]
// CHECK: result2: tensor<2xi32> = [2, 2]
// CHECK: result3: tensor<4x3xf32> = {{\[}}[1, 2, 3], [4, 5, 6], [11, 12, 13], [14, 15, 16]]
func.func @main(%a: tensor<2x3xf32>) -> (tensor<1x2x2xf32>, tensor<2x1xf32>, tensor<2xi32>, tensor<4x3xf32>)
    attributes {mw.partitioned = @mesh} {
  %ten = "tosa.const"() {values = dense<10.0> : tensor<1x1xf32>} : () -> tensor<1x1xf32>
  %zero = "tosa.const"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %shape = tosa.const_shape {values = dense<[1, 2, 3]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %b = tosa.add %a, %ten : (tensor<2x3xf32>, tensor<1x1xf32>) -> tensor<2x3xf32>
  %lhs = tosa.reshape %a, %shape : (tensor<2x3xf32>, !tosa.shape<3>) -> tensor<1x2x3xf32>
  %rows = tosa.reshape %b, %shape : (tensor<2x3xf32>, !tosa.shape<3>) -> tensor<1x2x3xf32>
  %rhs = tosa.transpose %rows {perms = array<i32: 0, 2, 1>} : (tensor<1x2x3xf32>) -> tensor<1x3x2xf32>
  %product = tosa.matmul %lhs, %rhs, %zero, %zero : (tensor<1x2x3xf32>, tensor<1x3x2xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x2x2xf32>
  %sum = tosa.reduce_sum %b {axis = 1 : i32} : (tensor<2x3xf32>) -> tensor<2x1xf32>
  %where = tosa.argmax %a {axis = 1 : i32} : (tensor<2x3xf32>) -> tensor<2xi32>
  %both = tosa.concat %a, %b {axis = 0 : i32} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<4x3xf32>
  return %product, %sum, %where, %both : tensor<1x2x2xf32>, tensor<2x1xf32>, tensor<2xi32>, tensor<4x3xf32>
}

//--- tensor
// REDEFINE: %{name} = tensor
// REDEFINE: %{inputs} = arg0:F32:2x3:1,2,3,4,5,6 arg1:I32:2x1:2,0 arg2:F32::9
// RUN: %{run}
// CHECK: result0: tensor<2x5xf32> = {{\[}}[9, 1, 2, 3, 9], [9, 4, 5, 6, 9]]
// CHECK: result1: tensor<2x4xf32> = {{\[}}[1, 2, 3, 9], [4, 5, 6, 9]]
// CHECK: result2: tensor<3xi64> = [0, 1, 4]
// CHECK: result3: tensor<3x2xf32> = {{\[}}[1, 2], [3, 4], [5, 6]]
// CHECK: result4: tensor<2x2xf32> = {{\[}}[3, 6], [1, 4]]
// CHECK: result5: tensor<2x3xf32> = {{\[}}[1, 9, 3], [4, 9, 6]]
// CHECK: result6: tensor<2xi32> = [1073741824, 1084227584]
func.func @main(%a: tensor<2x3xf32>, %ids: tensor<2x1xi32>, %nine: f32)
    -> (tensor<2x5xf32>, tensor<2x4xf32>, tensor<3xindex>, tensor<3x2xf32>, tensor<2x2xf32>, tensor<2x3xf32>, tensor<2xi32>)
    attributes {mw.partitioned = @mesh} {
  %padded = tensor.pad %a low[0, 1] high[0, 1] {
  ^bb0(%i: index, %j: index):
    tensor.yield %nine : f32
  } : tensor<2x3xf32> to tensor<2x5xf32>
  %column = tensor.splat %nine : tensor<2x1xf32>
  %joined = tensor.concat dim(1) %a, %column : (tensor<2x3xf32>, tensor<2x1xf32>) -> tensor<2x4xf32>
  %squares = tensor.generate {
  ^bb0(%i: index):
    %square = arith.muli %i, %i : index
    tensor.yield %square : index
  } : tensor<3xindex>
  %shape = arith.constant dense<[3, 2]> : tensor<2xindex>
  %reshaped = tensor.reshape %a(%shape) : (tensor<2x3xf32>, tensor<2xindex>) -> tensor<3x2xf32>
  %gathered = tensor.gather %a[%ids] gather_dims([1]) : (tensor<2x3xf32>, tensor<2x1xi32>) -> tensor<2x2xf32>
  %nines = tensor.splat %nine : tensor<2x3xf32>
  %scattered = tensor.scatter %gathered into %nines[%ids] scatter_dims([1]) unique
      : (tensor<2x2xf32>, tensor<2x3xf32>, tensor<2x1xi32>) -> tensor<2x3xf32>
  %middle = tensor.extract_slice %a[0, 1] [2, 1] [1, 1] : tensor<2x3xf32> to tensor<2xf32>
  %bits = tensor.bitcast %middle : tensor<2xf32> to tensor<2xi32>
  return %padded, %joined, %squares, %reshaped, %gathered, %scattered, %bits
      : tensor<2x5xf32>, tensor<2x4xf32>, tensor<3xindex>, tensor<3x2xf32>, tensor<2x2xf32>, tensor<2x3xf32>, tensor<2xi32>
}

//--- control-flow
// REDEFINE: %{name} = control-flow
// REDEFINE: %{inputs} = arg0:F32:2:1,8 arg1:I64::3 arg2:BOOL::true
// RUN: %{run}
// CHECK: result0: tensor<2xf32> = [0.125, 1]
// CHECK: result1: tensor<2xf32> = [8, 1]
// CHECK: result2: tensor<2xf32> = [8, 64]
// CHECK: result3: tensor<2xf32> = [4, 32]
// CHECK: result4: tensor<i64> = 6
// CHECK: result5: tensor<2xf32> = [1, 8]
// CHECK: result6: tensor<2xf32> = [1, 8]
func.func private @double_by_branches(%t: tensor<2xf32>, %times: index) -> tensor<2xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  cf.br ^test(%t, %times : tensor<2xf32>, index)
^test(%value: tensor<2xf32>, %left: index):
  %done = arith.cmpi eq, %left, %c0 : index
  cf.cond_br %done, ^exit, ^body
^body:
  %next = arith.addf %value, %value : tensor<2xf32>
  %less = arith.subi %left, %c1 : index
  cf.br ^test(%next, %less : tensor<2xf32>, index)
^exit:
  return %value : tensor<2xf32>
}
func.func private @factorial(%n: index) -> index {
  %c1 = arith.constant 1 : index
  %more = arith.cmpi sgt, %n, %c1 : index
  %result = scf.if %more -> index {
    %less = arith.subi %n, %c1 : index
    %rest = func.call @factorial(%less) : (index) -> index
    %product = arith.muli %n, %rest : index
    scf.yield %product : index
  } else {
    scf.yield %c1 : index
  }
  return %result : index
}
func.func private @never_called(tensor<2xf32>)
func.func @main(%a: tensor<2xf32>, %n: index, %flag: i1)
    -> (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, index, tensor<2xf32>, tensor<2xf32>)
    attributes {mw.partitioned = @mesh} {
  %c1 = arith.constant 1 : index
  %one = arith.constant 1.0 : f32
  %halves = arith.constant dense<0.5> : tensor<2xf32>
  cf.assert %flag, "holds"
  %halved = scf.while (%v = %a) : (tensor<2xf32>) -> tensor<2xf32> {
    %last = tensor.extract %v[%c1] : tensor<2xf32>
    %large = arith.cmpf ogt, %last, %one : f32
    scf.condition(%large) %v : tensor<2xf32>
  } do {
  ^bb0(%v: tensor<2xf32>):
    %half = arith.mulf %v, %halves : tensor<2xf32>
    scf.yield %half : tensor<2xf32>
  }
  %reversed = scf.forall (%i) in (2) shared_outs(%out = %a) -> tensor<2xf32> {
    %j = affine.apply affine_map<(i) -> (1 - i)>(%i)
    %element = tensor.extract_slice %a[%j] [1] [1] : tensor<2xf32> to tensor<1xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %element into %out[%i] [1] [1] : tensor<1xf32> into tensor<2xf32>
    }
  }
  %branched = call @double_by_branches(%a, %n) : (tensor<2xf32>, index) -> tensor<2xf32>
  %looped = affine.for %i = 0 to 2 iter_args(%v = %a) -> tensor<2xf32> {
    %twice = arith.addf %v, %v : tensor<2xf32>
    affine.yield %twice : tensor<2xf32>
  }
  %factorial = call @factorial(%n) : (index) -> index
  %chosen = arith.select %flag, %a, %halves : tensor<2xf32>
  return %halved, %reversed, %branched, %looped, %factorial, %chosen, %a
      : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, index, tensor<2xf32>, tensor<2xf32>
}

//--- math
// REDEFINE: %{name} = math
// REDEFINE: %{inputs} = arg0:F64:1:0.5 arg1:I32:2:-7,2
// RUN: %{run}
// CHECK: result0: tensor<1xf64> = [0.52049987781304{{[0-9]*}}]
// CHECK: result1: tensor<1xbf16> = [0.51953125]
// CHECK: result2: tensor<1xf16> = [0.648{{[0-9]*}}]
// CHECK: result3: tensor<f64> = 0.70710678118654
// CHECK: result4: tensor<2xi32> = [49, 4]
// CHECK: result5: tensor<2xi32> = [-4, 1]
// CHECK: result6: tensor<1xf64> = [1.4142135623730

// A function may have the name of one in the C library.
func.func private @erf(%x: tensor<1xf64>) -> tensor<1xf64> {
  %0 = math.erf %x : tensor<1xf64>
  return %0 : tensor<1xf64>
}
func.func @main(%x: tensor<1xf64>, %n: tensor<2xi32>)
    -> (tensor<1xf64>, tensor<1xbf16>, tensor<1xf16>, f64, tensor<2xi32>, tensor<2xi32>, tensor<1xf64>)
    attributes {mw.partitioned = @mesh} {
  %erf = call @erf(%x) : (tensor<1xf64>) -> tensor<1xf64>
  %brain = arith.truncf %x : tensor<1xf64> to tensor<1xbf16>
  %brain_erf = math.erf %brain : tensor<1xbf16>
  %half = arith.truncf %x : tensor<1xf64> to tensor<1xf16>
  %expm1 = math.expm1 %half : tensor<1xf16>
  %c0 = arith.constant 0 : index
  %part = tensor.extract %x[%c0] : tensor<1xf64>
  %z = complex.create %part, %part : complex<f64>
  %length = complex.abs %z : complex<f64>
  %two = arith.constant dense<2> : tensor<2xi32>
  %squares = math.ipowi %n, %two : tensor<2xi32>
  %floors = arith.floordivsi %n, %two : tensor<2xi32>
  %rsqrt = math.rsqrt %x : tensor<1xf64>
  return %erf, %brain_erf, %expm1, %length, %squares, %floors, %rsqrt
      : tensor<1xf64>, tensor<1xbf16>, tensor<1xf16>, f64, tensor<2xi32>, tensor<2xi32>, tensor<1xf64>
}

//--- unsigned
// REDEFINE: %{name} = unsigned
// REDEFINE: %{inputs} = arg0:U8:2:200,3
// RUN: %{run}
// CHECK: result0: tensor<2xui8> = [100, 1]
// CHECK: result1: tensor<2xi1> = [1, 0]
// CHECK: result2: tensor<ui8> = 200
func.func @main(%a: tensor<2xui8>) -> (tensor<2xui8>, tensor<2xi1>, ui8) attributes {mw.partitioned = @mesh} {
  %bits = builtin.unrealized_conversion_cast %a : tensor<2xui8> to tensor<2xi8>
  %two = arith.constant dense<2> : tensor<2xi8>
  %halves = arith.divui %bits, %two : tensor<2xi8>
  %result = builtin.unrealized_conversion_cast %halves : tensor<2xi8> to tensor<2xui8>
  %large = arith.cmpi ugt, %halves, %two : tensor<2xi8>
  %c0 = arith.constant 0 : index
  %first = tensor.extract %a[%c0] : tensor<2xui8>
  return %result, %large, %first : tensor<2xui8>, tensor<2xi1>, ui8
}

//--- shapes
// REDEFINE: %{name} = shapes
// REDEFINE: %{inputs} = arg0:F32:2x2:1,2,3,4 arg1:F32:2x0: arg2:F32:0x2:
// RUN: %{run}
// CHECK: result0: tensor<2x2xf32> = {{\[}}[8, 12], [18, 26]]
// CHECK: result1: tensor<2x2xf32> = {{\[}}[1, 2], [3, 4]]
// CHECK: result2: tensor<0xf32> = []
// CHECK: result3: tensor<2x2xf32> = {{\[}}[1, 2], [3, 4]]
func.func @main(%a: tensor<?x2xf32>, %none: tensor<2x0xf32>, %dynamic_none: tensor<?x2xf32>)
    -> (tensor<?x2xf32>, tensor<?x2xf32>, tensor<0xf32>, tensor<?x2xf32>) attributes {mw.partitioned = @mesh} {
  %square = linalg.matmul ins(%a, %a : tensor<?x2xf32>, tensor<?x2xf32>) outs(%a : tensor<?x2xf32>) -> tensor<?x2xf32>
  %same = linalg.matmul ins(%none, %dynamic_none : tensor<2x0xf32>, tensor<?x2xf32>) outs(%a : tensor<?x2xf32>) -> tensor<?x2xf32>
  %flat = tensor.collapse_shape %none [[0, 1]] : tensor<2x0xf32> into tensor<0xf32>
  %joined = tensor.concat dim(0) %a, %dynamic_none : (tensor<?x2xf32>, tensor<?x2xf32>) -> tensor<?x2xf32>
  return %square, %same, %flat, %joined : tensor<?x2xf32>, tensor<?x2xf32>, tensor<0xf32>, tensor<?x2xf32>
}

//--- rare
// REDEFINE: %{name} = rare
// REDEFINE: %{inputs} = arg0:F32:2x3:1,2,3,4,5,6 arg1:I64::2 arg2:F32:0: arg3:BOOL::true
// RUN: %{run}
// CHECK: result0: tensor<2x2x2xf32> = {{\[\[}}[1, 2], [4, 5]], {{\[}}[3, -1], [6, -1]]]
// CHECK: result1: tensor<2xf32> = [-1, -1]
// CHECK: result2: tensor<2xf32> = [1, 1]
func.func @main(%a: tensor<2x3xf32>, %tile: index, %none: tensor<0xf32>, %flag: tensor<i1>)
    -> (tensor<?x2x?xf32>, tensor<2xf32>, tensor<2xf32>) attributes {mw.partitioned = @mesh} {
  %pad = arith.constant -1.0 : f32
  %tiles = tensor.empty(%tile, %tile) : tensor<?x2x?xf32>
  %packed = linalg.pack %a padding_value(%pad : f32) outer_dims_perm = [1, 0] inner_dims_pos = [1] inner_tiles = [%tile]
      into %tiles : tensor<2x3xf32> -> tensor<?x2x?xf32>
  %padded = tensor.pad %none low[2] high[0] {
  ^bb0(%i: index):
    tensor.yield %pad : f32
  } : tensor<0xf32> to tensor<2xf32>
  %chosen = tosa.cond_if %flag : tensor<i1> -> tensor<2xf32> {
    %0 = tosa.abs %padded : (tensor<2xf32>) -> tensor<2xf32>
    tosa.yield %0 : tensor<2xf32>
  } else {
    tosa.yield %padded : tensor<2xf32>
  }
  return %packed, %padded, %chosen : tensor<?x2x?xf32>, tensor<2xf32>, tensor<2xf32>
}

//--- mesh
mw.mesh @mesh = <["x"=2]>
