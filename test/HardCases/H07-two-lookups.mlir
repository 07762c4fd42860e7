// RUN: mw-run %s --check --print | FileCheck %s
// RUN: mw-opt %s --mw-pipeline | FileCheck %s --check-prefix=IR --implicit-check-not=all_gather --implicit-check-not=all_reduce

// Each lookup is masked by its own ids, and the two are reduced together.
// CHECK: result0: tensor<2x1xf32> = {{\[+}}13{{]?, \[?}}42]
// IR-COUNT-2: scf.if
// IR: arith.addf
// IR: mw.all_reduce sum

mw.mesh @mesh = <["x"=2]>
#rows = #mw.sharding<@mesh, [{"x"}, {}]>
#pending = #mw.sharding<@mesh, [{}, {}], unreduced={"x"}>

func.func @main() -> (tensor<2x1xf32> {mw.sharding = #mw.sharding<@mesh, [{}, {}]>}) {
  %tens = arith.constant {mw.sharding = #rows} dense<[[10.0], [20.0], [30.0], [40.0]]> : tensor<4x1xf32>
  %ones = arith.constant {mw.sharding = #rows} dense<[[1.0], [2.0], [3.0], [4.0]]> : tensor<4x1xf32>
  %i = arith.constant dense<[[0], [3]]> : tensor<2x1xi32>
  %j = arith.constant dense<[[2], [1]]> : tensor<2x1xi32>
  %a = tensor.gather %tens[%i] gather_dims([0]) {mw.sharding = #pending} : (tensor<4x1xf32>, tensor<2x1xi32>) -> tensor<2x1xf32>
  %b = tensor.gather %ones[%j] gather_dims([0]) {mw.sharding = #pending} : (tensor<4x1xf32>, tensor<2x1xi32>) -> tensor<2x1xf32>
  %sum = arith.addf %a, %b : tensor<2x1xf32>
  return %sum : tensor<2x1xf32>
}
