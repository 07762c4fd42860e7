// RUN: mw-opt %s --split-input-file --mw-pipeline --mw-report -o /dev/null 2>&1 | FileCheck %s

// The transposed parameter goes by the parameter's name.
// CHECK-LABEL: @sharded_weight on
// CHECK: gathers parameter "w" over "dp" because linalg.generic at model.py:2:1 splits dimension 0 of its result over "dp", following argument "x" at model.py:1:1
mw.mesh @mesh = <["dp"=2]>
func.func @sharded_weight(
    %x: tensor<64x4xf32> {mw.name = "x", mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}]>} loc("model.py":1:1),
    %w: tensor<4x4xf32> {mw.name = "w", mw.param, mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}]>}) -> tensor<64x4xf32> {
  %e = tensor.empty() : tensor<4x4xf32>
  %t = linalg.transpose ins(%w : tensor<4x4xf32>) outs(%e : tensor<4x4xf32>) permutation = [1, 0]
  %zeros = arith.constant dense<0.0> : tensor<64x4xf32>
  %0 = linalg.matmul ins(%x, %t : tensor<64x4xf32>, tensor<4x4xf32>) outs(%zeros : tensor<64x4xf32>) -> tensor<64x4xf32> loc("model.py":2:1)
  return %0 : tensor<64x4xf32>
}

// -----

// CHECK-LABEL: @asked_for on
// CHECK: moves "x" to another dimension of argument 0 because mw.sharding_constraint at model.py:1:1 asks for another sharding
// CHECK: gathers the result of mw.sharding_constraint at model.py:1:1 over "x" because result 1 of the function has another sharding
mw.mesh @mesh = <["x"=2]>
func.func @asked_for(%a: tensor<4x4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>})
    -> (tensor<4x4xf32>, tensor<4x4xf32> {mw.sharding = #mw.sharding<@mesh, [{}, {}]>}) {
  %0 = mw.sharding_constraint %a <@mesh, [{}, {"x"}]> : tensor<4x4xf32> loc("model.py":1:1)
  return %0, %0 : tensor<4x4xf32>, tensor<4x4xf32>
}

// -----

// CHECK-LABEL: @no_rule on
// CHECK: gathers argument 0 over "x" because func.call at model.py:1:1 has no sharding rule and runs whole
mw.mesh @mesh = <["x"=2]>
func.func private @sort(tensor<4xf32>) -> tensor<4xf32>
func.func @no_rule(%a: tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>}) -> tensor<4xf32> {
  %0 = call @sort(%a) : (tensor<4xf32>) -> tensor<4xf32> loc("model.py":1:1)
  return %0 : tensor<4xf32>
}

// -----

// CHECK-LABEL: @halo on
// CHECK: fetches a halo of argument 0 from a neighbour along "x", because linalg.conv_1d at model.py:1:1 reads past the edge of its shard
mw.mesh @mesh = <["x"=2]>
func.func @halo(%a: tensor<64xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>}, %k: tensor<2xf32>)
    -> (tensor<63xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>}) {
  %zeros = arith.constant dense<0.0> : tensor<63xf32>
  %0 = linalg.conv_1d ins(%a, %k : tensor<64xf32>, tensor<2xf32>) outs(%zeros : tensor<63xf32>) -> tensor<63xf32> loc("model.py":1:1)
  return %0 : tensor<63xf32>
}

// -----

// CHECK-LABEL: @loop on
// CHECK: gathers argument 0 over "x" because scf.for at model.py:1:1 carries it in another sharding
mw.mesh @mesh = <["x"=2]>
func.func @loop(%a: tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>}, %n: index) -> tensor<4xf32> {
  %0 = scf.for %i = %n to %n step %n iter_args(%v = %a) -> tensor<4xf32> {
    %1 = math.exp %v : tensor<4xf32>
    scf.yield %1 : tensor<4xf32>
  } {mw.sharding = #mw.sharding<@mesh, [{}]>} loc("model.py":1:1)
  return %0 : tensor<4xf32>
}
