// RUN: split-file %s %t

// The random inputs make the loss NaN.
// RUN: not mw-run %t/log --grad --check 2>&1 | FileCheck %s --check-prefix=NAN
// NAN: check result0: NOT CHECKED, both programs give only NaN or infinities
// NAN: check result1: ok, {{.*}} [the gradient of 'w']
// NAN: error: result0 has no finite value{{.*}} give --inputs {{.*}} or --allow-nonfinite
// RUN: mw-run %t/log --check --allow-nonfinite | FileCheck %s --check-prefix=ALLOWED
// ALLOWED: check result0: ok, {{.*}}; 1 of 1 elements are NaN or infinite in both
// RUN: sed 's/64x/2x/g' %t/log > %t/short
// RUN: %tensor-files %t/in w:F32:2:1,-1
// RUN: not mw-run %t/short --check --inputs %t/in
// RUN: mw-run %t/short --check --inputs %t/in --grad | grep 'result0: NOT CHECKED'
// RUN: not mw-run %t/log --steps 2 --check 2>&1 | grep 'error: step 1 has no finite value'
// RUN: mw-run %t/log --check --emit %t/compiled
// RUN: not mw-launch %t/compiled --check 2>&1 | grep 'NOT CHECKED'
// RUN: not mw-run %t/log --rtol 0.1 2>&1 | grep 'need --check'

// A shift of all scores leaves a softmax as it is, so its gradient is rounding.
// RUN: mw-run %t/softmax --grad --check | FileCheck %s --check-prefix=ZERO
// ZERO: check result2: ok, {{.*}}; rounding moves the unsharded result by {{.*}} [the gradient of 'shift']
// ZERO: check passed
// RUN: not mw-run %t/softmax --grad --check --rtol 0

// RUN: mw-opt %t/softmax --mw-pipeline="grad schedule=false" -o %t/right
// RUN: mw-run %t/right --check | FileCheck %s --check-prefix=REPLICAS --implicit-check-not=passed
// REPLICAS: no value was checked, only that replicas agree
// RUN: mw-run %t/right --check --reference %t/softmax | FileCheck %s --check-prefix=ZERO

// A gradient that is summed twice fails, though it is tiny beside the loss.
// RUN: mw-run %t/twice --check
// RUN: mw-run %t/twice --check --reference %t/tiny --emit %t/compiled
// RUN: not mw-launch %t/compiled --check 2>&1 | FileCheck %s --check-prefix=TWICE
// TWICE: check result0: ok
// TWICE: check result1: MISMATCH, {{.*}} (1 relative){{.*}} [the gradient of 'w']
// TWICE: error: 1 of 2 results differ from the unsharded program's, first in the gradient of 'w'

// RUN: not mw-run %t/twice --reference %t/tiny 2>&1 | grep -e '--reference needs --check'
// RUN: not mw-run %t/twice --check --reference %t/twice 2>&1 | grep 'must not be partitioned'
// RUN: not mw-run %t/twice --check --reference %t/log 2>&1 | FileCheck %s --check-prefix=OTHER
// OTHER: log:2:1: error: the reference has 1 argument(s), but the program has 2
// RUN: sed 's/f32/f64/g' %t/tiny | not mw-run %t/twice --check --reference - 2>&1 | FileCheck %s --check-prefix=TYPE
// TYPE: error: argument 0 of the reference is a tensor<f64>, but that of the program is a tensor<f32>

//--- log
mw.mesh @mesh = <["x"=2]>
func.func @main(%w: tensor<64xf32> {mw.name = "w", mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}]>}) -> tensor<f32> {
  %0 = math.log %w : tensor<64xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %1 = linalg.reduce { arith.addf } ins(%0 : tensor<64xf32>) outs(%zero : tensor<f32>) dimensions = [0]
  return %1 : tensor<f32>
}

//--- softmax
mw.mesh @mesh = <["x"=4]>
!rows = tensor<8x64xf32>
func.func @main(%scores: !rows {mw.param, mw.sharding = #mw.sharding<@mesh, [{}, {"x"}]>},
                %shift: tensor<8xf32> {mw.name = "shift", mw.param}, %values: !rows) -> tensor<f32> {
  %empty = tensor.empty() : !rows
  %wide = linalg.broadcast ins(%shift : tensor<8xf32>) outs(%empty : !rows) dimensions = [1]
  %shifted = arith.addf %scores, %wide : !rows
  %weights = linalg.softmax dimension(1) ins(%shifted : !rows) outs(%empty : !rows) -> !rows
  %terms = arith.mulf %weights, %values : !rows
  %zero = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.reduce { arith.addf } ins(%terms : !rows) outs(%zero : tensor<f32>) dimensions = [0, 1]
  return %sum : tensor<f32>
}

//--- tiny
func.func @main(%w: tensor<f32> {mw.name = "w", mw.param}, %x: tensor<f32>) -> tensor<f32> {
  %scale = arith.constant dense<1.0e-12> : tensor<f32>
  %small = arith.mulf %x, %scale : tensor<f32>
  %loss = math.fma %w, %small, %x : tensor<f32>
  return %loss : tensor<f32>
}

//--- twice
mw.mesh @mesh = <["x"=2]>
func.func @main(%w: tensor<f32> {mw.name = "w"}, %x: tensor<f32>) -> (tensor<f32>, tensor<f32>) attributes {mw.partitioned = @mesh} {
  %scale = arith.constant dense<1.0e-12> : tensor<f32>
  %small = arith.mulf %x, %scale : tensor<f32>
  %loss = math.fma %w, %small, %x : tensor<f32>
  %gradient = mw.all_reduce sum %small @mesh {"x"} : tensor<f32>
  return %loss, %gradient : tensor<f32>, tensor<f32>
}
