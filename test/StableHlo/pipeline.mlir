// RUN: mw-opt %s --split-input-file --mw-stablehlo-pipeline --verify-diagnostics --mlir-print-debuginfo \
// RUN:   | FileCheck %s --implicit-check-not='{{\b(mw|sdy|arith|tensor|scf|linalg)\.}}'

// An uneven sum masks its padding, and the signature says what the blocks are of.

// CHECK-LABEL: module @uneven
// CHECK-SAME: meshwright.mesh = "[\22x\22=4]", mhlo.num_partitions = 4 : i32
// CHECK: @main(%arg0: tensor<2xf32> {meshwright.global_type = tensor<7xf32>, meshwright.sharding = "[{\22x\22}]", mhlo.sharding = "{manual}"}
// CHECK: "stablehlo.partition_id"
// CHECK: %[[MASKED:.*]] = "stablehlo.select"(%{{.*}}, %arg0,
// CHECK: %[[PART:.*]] = "stablehlo.reduce"(%[[MASKED]],
// CHECK: "stablehlo.all_reduce"(%[[PART]])
// CHECK: replica_groups = dense<{{\[}}[0, 1, 2, 3]]>
module @uneven {
  sdy.mesh @mesh = <["x"=4]>
  func.func @main(%a: tensor<7xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>}) -> tensor<f32> {
    %zero = "stablehlo.constant"() <{value = dense<0.0> : tensor<f32>}> : () -> tensor<f32>
    %0 = "stablehlo.reduce"(%a, %zero) <{dimensions = array<i64: 0>}> ({
    ^bb0(%x: tensor<f32>, %y: tensor<f32>):
      %z = "stablehlo.add"(%x, %y) : (tensor<f32>, tensor<f32>) -> tensor<f32>
      "stablehlo.return"(%z) : (tensor<f32>) -> ()
    }) : (tensor<7xf32>, tensor<f32>) -> tensor<f32>
    return %0 : tensor<f32>
  }
}

// -----

// CHECK-LABEL: module @custom_calls
// CHECK: %[[SPLIT:.*]] = "stablehlo.custom_call"(%arg0) {call_target_name = "known"} : (tensor<2x4xf32>) -> tensor<2x4xf32>
// CHECK: %[[ALL:.*]] = "stablehlo.all_gather"(%[[SPLIT]])
// CHECK-SAME: replica_groups = dense<{{\[}}[3, 2, 1, 0]]>
// CHECK: "stablehlo.custom_call"(%[[ALL]]) {call_target_name = "unknown"} : (tensor<8x4xf32>) -> tensor<8x4xf32>
// CHECK: "stablehlo.case"
// CHECK-NEXT: call_target_name = "print"
module @custom_calls {
  sdy.mesh @mesh = <["x"=4], device_ids=[3, 2, 1, 0]>
  func.func @main(%a: tensor<8x4xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>}) -> tensor<8x4xf32> {
    %0 = "stablehlo.custom_call"(%a) <{call_target_name = "known"}> {sdy.sharding_rule = #sdy.op_sharding_rule<([i, j])->([i, j]) {i=8, j=4}, custom>} : (tensor<8x4xf32>) -> tensor<8x4xf32>
    // expected-remark @+1 {{'stablehlo.custom_call' has no sharding rule}}
    %1 = "stablehlo.custom_call"(%0) <{call_target_name = "unknown"}> : (tensor<8x4xf32>) -> tensor<8x4xf32>
    "stablehlo.custom_call"(%1) <{call_target_name = "print", has_side_effect = true}> : (tensor<8x4xf32>) -> ()
    return %1 : tensor<8x4xf32>
  }
}

// -----

// A result that is split otherwise cannot take its donor's place.

// CHECK-LABEL: module @donation
// CHECK: @main(%arg0: tensor<2xf32> {jax.buffer_donor = true, {{.*}}, %arg1: tensor<2xf32> {{.*}}tf.aliasing_output = 1
module @donation {
  sdy.mesh @mesh = <["x"=4]>
  func.func @main(%a: tensor<8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>, tf.aliasing_output = 0 : i32},
                  %b: tensor<8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>, tf.aliasing_output = 1 : i32})
      -> (tensor<8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}]>}, tensor<8xf32>) {
    return %b, %a : tensor<8xf32>, tensor<8xf32>
  }
}
