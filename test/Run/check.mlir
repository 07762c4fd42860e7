// RUN: split-file %s %t
// RUN: %python %S/Inputs/tensor_files.py %t/in arg0:F32:4:1,1e8,-1e8,1

// The order of summation matters for these numbers, so the two runs differ.
// RUN: not mw-run %t/sum --inputs %t/in --check --output %t/out 2>&1 | FileCheck %s --check-prefix=DIFFERS
// RUN: not test -e %t/out
// RUN: mw-run %t/sum --inputs %t/in --check --atol=1 | FileCheck %s --check-prefix=ALLOWED
// RUN: mw-run %t/sum --inputs %t/in --check --rtol=1 | FileCheck %s --check-prefix=ALLOWED
// DIFFERS: check result0: MISMATCH, largest difference 1 (1 relative): {{.*}}is 0, expected 1
// DIFFERS: error: 1 of 1 results differ from the unsharded program's
// ALLOWED: check result0: ok, largest difference 1 (1 relative)
// ALLOWED: check passed: the results match the unsharded program's, and replicas agree

// RUN: mw-run %t/diverges --no-verify --print | FileCheck %s --check-prefix=FIRST
// RUN: not mw-run %t/diverges --no-verify --check 2>&1 | FileCheck %s --check-prefix=DIVERGES
// RUN: sed 's/{"x"}/{}/' %t/diverges | mw-run - --check | FileCheck %s --check-prefix=PARTITIONED
// FIRST: result0: tensor<i64> = 0
// DIVERGES: error: result0: {{.*}}device
// PARTITIONED: no value was checked, only that replicas agree

//--- sum
mw.mesh @mesh = <["x"=2]>
func.func @main(%t: tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>}) -> tensor<f32> {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %0 = linalg.reduce { arith.addf } ins(%t : tensor<4xf32>) outs(%zero : tensor<f32>) dimensions = [0]
  return %0 : tensor<f32>
}

//--- diverges
mw.mesh @mesh = <["x"=2]>
func.func @main() -> index attributes {mw.partitioned = @mesh} {
  %0 = mw.axis_index @mesh {"x"}
  return %0 : index
}
