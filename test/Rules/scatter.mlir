// RUN: mw-opt %s --mw-pipeline | FileCheck %s
// RUN: mw-run %s --check

mw.mesh @mesh = <["x"=2, "y"=2]>

// Five updates and three rows are split unevenly, and the random index 3 is out of range.
// CHECK-DAG: mw.scatter sum {{.*}} : tensor<3x4xf32> into tensor<2x4xf32>
// CHECK-DAG: mw.scatter max {{.*}} : tensor<3x4xf32> into tensor<2x4xf32>
// The last of several replacements must win, so those are not split.
// CHECK-DAG: mw.scatter replace {{.*}} : tensor<5x{{.}}xf32> into
func.func @main(%table: tensor<3x4xf32> {mw.sharding = #mw.sharding<@mesh, [{"y"}, {}]>},
                %rows: tensor<5x4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>},
                %ids: tensor<5xi32>) -> (tensor<3x4xf32>, tensor<3x4xf32>, tensor<3x4xf32>) {
  %sum = mw.scatter sum %rows into %table at(%ids : tensor<5xi32>) dest_dims [-1, 1] index_dims [0]
      {mw.sharding = #mw.sharding<@mesh, [{"y"}, {}], unreduced={"x"}>} : tensor<5x4xf32> into tensor<3x4xf32>
  %max = mw.scatter max %rows into %table at(%ids : tensor<5xi32>) dest_dims [-1, 1] index_dims [0]
      {mw.sharding = #mw.sharding<@mesh, [{"y"}, {}], unreduced=max{"x"}>} : tensor<5x4xf32> into tensor<3x4xf32>
  %last = mw.scatter replace %rows into %table at(%ids : tensor<5xi32>) dest_dims [-1, 1] index_dims [0]
      : tensor<5x4xf32> into tensor<3x4xf32>
  return %sum, %max, %last : tensor<3x4xf32>, tensor<3x4xf32>, tensor<3x4xf32>
}
