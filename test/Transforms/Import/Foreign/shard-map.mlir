// RUN: mw-opt %s --mw-import | FileCheck %s
// RUN: mw-run %s --check

sdy.mesh @mesh = <["x"=2, "y"=4]>

// CHECK: mw.manual @mesh {"x", "y"} ins(%{{.*}} [{"x", "y"}]) outs([{"x", "y"}])
// CHECK: mw.all_reduce sum %{{.*}} @mesh {"y":(2)2}
// CHECK: mw.all_gather %{{.*}} @mesh [{"y", "x"}]
// CHECK: mw.permute %{{.*}} @mesh {"y"} to {"y"} shift -3 :
func.func @main(%whole: tensor<8xf32>) -> tensor<64xf32> {
  %joined = "sdy.manual_computation"(%whole) <{
      in_shardings = #sdy.sharding_per_value<[<@mesh, [{"x", "y"}]>]>,
      manual_axes = #sdy<manual_axes{"x", "y"}>,
      out_shardings = #sdy.sharding_per_value<[<@mesh, [{"x", "y"}]>]>}> ({
  ^bb0(%own: tensor<1xf32>):
    %pair = "stablehlo.all_reduce"(%own) <{replica_groups = dense<[[0, 1], [2, 3], [4, 5], [6, 7]]> : tensor<4x2xi64>}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %empty = tensor.empty() : tensor<f32>
      %sum = linalg.add ins(%a, %b : tensor<f32>, tensor<f32>) outs(%empty : tensor<f32>) -> tensor<f32>
      "stablehlo.return"(%sum) : (tensor<f32>) -> ()
    }) : (tensor<1xf32>) -> tensor<1xf32>
    %all = "stablehlo.all_gather"(%pair) <{all_gather_dim = 0 : i64,
        replica_groups = dense<[[0, 4, 1, 5, 2, 6, 3, 7]]> : tensor<1x8xi64>}> : (tensor<1xf32>) -> tensor<8xf32>
    %moved = "stablehlo.collective_permute"(%all) <{source_target_pairs = dense<[[3, 0], [7, 4]]> : tensor<2x2xi64>}>
        : (tensor<8xf32>) -> tensor<8xf32>
    "sdy.return"(%moved) : (tensor<8xf32>) -> ()
  }) : (tensor<8xf32>) -> tensor<64xf32>
  return %joined : tensor<64xf32>
}
