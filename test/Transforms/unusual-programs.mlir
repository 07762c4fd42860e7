// Valid programs of unusual kinds match the unsharded run, or at least compile.
// RUN: split-file %s %t
// RUN: mw-run %t/argument-sliced-twice.mlir --check
// RUN: mw-run %t/product-of-pending-sum.mlir --check
// RUN: mw-run %t/map-that-reads-its-init.mlir --check
// RUN: mw-run %t/lookup-with-mixed-results.mlir --check
// RUN: mw-run %t/argmax-whose-index-wraps.mlir --check
// RUN: mw-run %t/selection-that-starts-with-nan.mlir --check --allow-nonfinite
// RUN: mw-run %t/branching-callee-in-loop.mlir --check
// RUN: mw-run %t/affine-callee-in-loop.mlir --check
// RUN: mw-run %t/dynamic-concat.mlir --check
// RUN: mw-run %t/concat-with-dynamic-result.mlir --check
// RUN: mw-opt %t/callee-that-never-returns.mlir --mw-pipeline | grep mw.partitioned
// RUN: mw-opt %t/slice-with-encoding.mlir --mw-pipeline | grep mw.partitioned
// RUN: mw-opt %t/region-that-never-yields.mlir --mw-pipeline | grep mw.partitioned
// RUN: mw-opt %t/cycle-in-dead-block.mlir --mw-pipeline | grep mw.partitioned
// RUN: mw-opt %t/max-without-infinity.mlir --mw-pipeline | grep -e "-4.480000e+02 : f8E4M3FN"
// RUN: not mw-opt %t/integer-softmax.mlir --mw-pipeline 2>&1 | grep "error: .*needs floating-point elements"
// RUN: not mw-opt %t/indirect-call.mlir --mw-pipeline 2>&1 | grep "error: .*must be inlined"
// RUN: not mw-opt %t/nested-module.mlir --mw-pipeline 2>&1 | grep "error: .*nested module has a mesh"

//--- product-of-pending-sum.mlir
mw.mesh @m = <["x"=2]>
func.func @main(%a: tensor<4x8xf32> {mw.sharding = #mw.sharding<@m, [{},{"x"}]>}, %b: tensor<8x6xf32> {mw.sharding = #mw.sharding<@m, [{"x"},{}]>}) -> tensor<4xf32> {
%z = arith.constant dense<0.0> : tensor<4x6xf32>
%m = linalg.matmul ins(%a, %b : tensor<4x8xf32>, tensor<8x6xf32>) outs(%z : tensor<4x6xf32>) -> tensor<4x6xf32>
%one = arith.constant dense<1.0> : tensor<4xf32>
%r = linalg.reduce ins(%m : tensor<4x6xf32>) outs(%one : tensor<4xf32>) dimensions=[1] (%x: f32, %o: f32) { %s = arith.mulf %x, %o : f32
linalg.yield %s : f32 }
return %r : tensor<4xf32> }

//--- map-that-reads-its-init.mlir
mw.mesh @m = <["x"=2]>
func.func @main(%a: tensor<4xf32> {mw.sharding = #mw.sharding<@m, [{"x"}]>}, %b: tensor<4xf32>) -> tensor<4xf32> {
%r = linalg.map ins(%a : tensor<4xf32>) outs(%b : tensor<4xf32>) (%x: f32, %o: f32) { %s = arith.addf %x, %o : f32
linalg.yield %s : f32 }
return %r : tensor<4xf32> }

//--- lookup-with-mixed-results.mlir
mw.mesh @m = <["x"=2]>
func.func @main(%t: tensor<64x4xf32> {mw.sharding = #mw.sharding<@m, [{"x"},{}]>}, %b: tensor<2x4xf32>, %c: tensor<2xf32>) -> (tensor<2x4xf32>, tensor<2xf32>) {
%ids = arith.constant dense<[1,6]> : tensor<2xindex>
%r:2 = linalg.generic {indexing_maps=[affine_map<(i,j)->(i)>,affine_map<(i,j)->(i,j)>,affine_map<(i,j)->(i)>], iterator_types=["parallel","reduction"]} ins(%ids : tensor<2xindex>) outs(%b,%c : tensor<2x4xf32>, tensor<2xf32>) {
^bb0(%k: index, %o: f32, %p: f32):
%j = linalg.index 1 : index
%v = tensor.extract %t[%k,%j] : tensor<64x4xf32>
%m = arith.mulf %o, %v : f32
%s = arith.mulf %p, %v : f32
linalg.yield %m, %s : f32, f32 } -> (tensor<2x4xf32>, tensor<2xf32>)
return %r#0, %r#1 : tensor<2x4xf32>, tensor<2xf32> }

//--- argmax-whose-index-wraps.mlir
mw.mesh @m = <["x"=2]>
func.func @main(%b: tensor<f32>) -> tensor<i8> {
%k = tensor.generate { ^bb0(%i: index): %c = arith.constant 100 : index
%p = arith.cmpi uge, %i, %c : index
%f = arith.uitofp %p : i1 to f32
tensor.yield %f : f32 } : tensor<200xf32>
%a = mw.sharding_constraint %k <@m, [{"x"}]> : tensor<200xf32>
%v = arith.constant dense<0xFF800000> : tensor<f32>
%i = arith.constant dense<0> : tensor<i8>
%r:2 = linalg.generic {indexing_maps=[affine_map<(i)->(i)>,affine_map<(i)->()>,affine_map<(i)->()>], iterator_types=["reduction"]} ins(%a : tensor<200xf32>) outs(%v,%i : tensor<f32>, tensor<i8>) {
^bb0(%x: f32, %o: f32, %p: i8):
%j = linalg.index 0 : index
%jj = arith.index_castui %j : index to i8
%m = arith.maximumf %x, %o : f32
%g = arith.cmpf ogt, %x, %o : f32
%s = arith.select %g, %jj, %p : i8
linalg.yield %m, %s : f32, i8 } -> (tensor<f32>, tensor<i8>)
return %r#1 : tensor<i8> }

//--- selection-that-starts-with-nan.mlir
mw.mesh @m = <["x"=2]>
func.func @main(%a: tensor<4xf32> {mw.sharding = #mw.sharding<@m, [{"x"}]>}) -> tensor<f32> {
%v = arith.constant dense<0x7FC00000> : tensor<f32>
%r = linalg.reduce ins(%a : tensor<4xf32>) outs(%v : tensor<f32>) dimensions=[0] (%x: f32, %o: f32) { %g = arith.cmpf ogt, %x, %o : f32
%s = arith.select %g, %x, %o : f32
linalg.yield %s : f32 }
return %r : tensor<f32> }

//--- branching-callee-in-loop.mlir
mw.mesh @m = <["x"=2]>
func.func private @f(%a: tensor<4xf32>, %c: i1) -> tensor<4xf32> { cf.cond_br %c, ^b1, ^b2
^b1: return %a : tensor<4xf32>
^b2: %n = arith.negf %a : tensor<4xf32>
return %n : tensor<4xf32> }
func.func @main(%a: tensor<4xf32> {mw.sharding = #mw.sharding<@m, [{"x"}]>}, %p: i1) -> tensor<4xf32> { %z = arith.constant 0 : index
%o = arith.constant 1 : index
%n = arith.constant 3 : index
%r = scf.for %i = %z to %n step %o iter_args(%c = %a) -> tensor<4xf32> { %q = func.call @f(%c, %p) : (tensor<4xf32>, i1) -> tensor<4xf32>
scf.yield %q : tensor<4xf32> }
return %r : tensor<4xf32> }

//--- affine-callee-in-loop.mlir
mw.mesh @m = <["x"=2]>
func.func private @f(%a: tensor<4xf32>, %n: index) -> tensor<4xf32> {
%r = affine.for %i = 0 to %n iter_args(%c = %a) -> tensor<4xf32> { %q = arith.negf %c : tensor<4xf32>
affine.yield %q : tensor<4xf32> }
return %r : tensor<4xf32> }
func.func @main(%a: tensor<4xf32> {mw.sharding = #mw.sharding<@m, [{"x"}]>}) -> tensor<4xf32> { %z = arith.constant 0 : index
%o = arith.constant 1 : index
%n = arith.constant 3 : index
%r = scf.for %i = %z to %n step %o iter_args(%c = %a) -> tensor<4xf32> { %q = func.call @f(%c, %i) : (tensor<4xf32>, index) -> tensor<4xf32>
scf.yield %q : tensor<4xf32> }
return %r : tensor<4xf32> }

//--- dynamic-concat.mlir
mw.mesh @m = <["x"=2]>
func.func @main(%a: tensor<8x?xf32> {mw.sharding = #mw.sharding<@m, [{"x"},{}]>}, %b: tensor<4x3xf32>) -> (tensor<12x3xf32> {mw.sharding = #mw.sharding<@m, [{"x"},{}]>}) {
%r = tensor.concat dim(0) %a, %b : (tensor<8x?xf32>, tensor<4x3xf32>) -> tensor<12x3xf32>
return %r : tensor<12x3xf32> }

//--- concat-with-dynamic-result.mlir
mw.mesh @m = <["x"=2]>
func.func @main(%a: tensor<8x3xf32> {mw.sharding = #mw.sharding<@m, [{"x"},{}]>}, %b: tensor<4x3xf32>) -> (tensor<12x?xf32> {mw.sharding = #mw.sharding<@m, [{"x"},{}]>}) {
%r = tensor.concat dim(0) %a, %b : (tensor<8x3xf32>, tensor<4x3xf32>) -> tensor<12x?xf32>
return %r : tensor<12x?xf32> }

//--- callee-that-never-returns.mlir
mw.mesh @m = <["x"=2]>
func.func private @f(%a: tensor<4xf32>) -> tensor<4xf32> { ub.unreachable }
func.func @main(%a: tensor<4xf32> {mw.sharding = #mw.sharding<@m, [{"x"}]>}) -> tensor<4xf32> { %r = call @f(%a) : (tensor<4xf32>) -> tensor<4xf32>
return %r : tensor<4xf32> }

//--- slice-with-encoding.mlir
mw.mesh @m = <["x"=2]>
func.func @main(%a: tensor<9xf32,"e"> {mw.sharding = #mw.sharding<@m, [{"x"}]>}) -> (tensor<5xf32,"e"> {mw.sharding = #mw.sharding<@m, [{"x"}]>}) {
%r = tensor.extract_slice %a[2][5][1] : tensor<9xf32,"e"> to tensor<5xf32,"e">
return %r : tensor<5xf32,"e"> }

//--- region-that-never-yields.mlir
mw.mesh @m = <["x"=2]>
func.func @main(%a: tensor<4xf32> {mw.sharding = #mw.sharding<@m, [{"x"}]>}) -> tensor<4xf32> {
%r = scf.execute_region -> tensor<4xf32> { cf.br ^b
^b: cf.br ^b }
return %r : tensor<4xf32> }

//--- cycle-in-dead-block.mlir
mw.mesh @m = <["x"=2]>
func.func @main(%a: tensor<4xf32> {mw.sharding = #mw.sharding<@m, [{"x"}]>}) -> tensor<4xf32> { return %a : tensor<4xf32>
^b: %r = mw.sharding_constraint %r <@m, [{}]> : tensor<4xf32>
%q = arith.addf %r, %a : tensor<4xf32>
return %q : tensor<4xf32> }

//--- max-without-infinity.mlir
mw.mesh @m = <["x"=2]>
func.func @main(%a: tensor<5xf8E4M3FN> {mw.sharding = #mw.sharding<@m, [{"x"}]>}, %b: tensor<f8E4M3FN>) -> tensor<f8E4M3FN> {
%r = linalg.reduce ins(%a : tensor<5xf8E4M3FN>) outs(%b : tensor<f8E4M3FN>) dimensions=[0] (%x: f8E4M3FN, %o: f8E4M3FN) { %s = arith.maximumf %x, %o : f8E4M3FN
linalg.yield %s : f8E4M3FN }
return %r : tensor<f8E4M3FN> }

//--- integer-softmax.mlir
mw.mesh @m = <["x"=2]>
func.func @main(%a: tensor<4x4xi32> {mw.sharding = #mw.sharding<@m, [{"x"},{}]>}) -> tensor<4x4xi32> {
%r = linalg.softmax dimension(1) ins(%a : tensor<4x4xi32>) outs(%a : tensor<4x4xi32>) -> tensor<4x4xi32>
return %r : tensor<4x4xi32> }

//--- indirect-call.mlir
mw.mesh @m = <["x"=2]>
func.func @f(%a: tensor<4xf32>) -> tensor<4xf32> { return %a : tensor<4xf32> }
func.func private @g(%a: tensor<4xf32> {mw.sharding = #mw.sharding<@m, [{"x"}]>}) -> tensor<4xf32> { return %a : tensor<4xf32> }
func.func @main(%a: tensor<4xf32> {mw.sharding = #mw.sharding<@m, [{"x"}]>}) -> tensor<4xf32> { %f = func.constant @g : (tensor<4xf32>) -> tensor<4xf32>
%r = func.call_indirect %f(%a) : (tensor<4xf32>) -> tensor<4xf32>
return %r : tensor<4xf32> }

//--- nested-module.mlir
mw.mesh @m = <["x"=2]>
module @inner { mw.mesh @m = <["x"=2]>
func.func @main(%a: tensor<4xf32> {mw.sharding = #mw.sharding<@m, [{"x"}]>}) -> (tensor<4xf32> {mw.sharding = #mw.sharding<@m, [{}]>}) { return %a : tensor<4xf32> } }

//--- argument-sliced-twice.mlir
mw.mesh @mesh = <["x"=2]>
func.func @main(%t: tensor<4x8xf32> {mw.sharding = #mw.sharding<@mesh, [{}, {"x"}]>}) -> (tensor<8xf32>, tensor<4x5xf32>) {
  %0 = tensor.extract_slice %t[1, 0] [1, 8] [1, 1] : tensor<4x8xf32> to tensor<8xf32>
  %1 = tensor.extract_slice %t[0, 2] [4, 5] [1, 1] : tensor<4x8xf32> to tensor<4x5xf32>
  return %0, %1 : tensor<8xf32>, tensor<4x5xf32>
}
