// RUN: mw-run %s --check
// RUN: mw-opt %s --mw-pipeline | FileCheck %s --implicit-check-not=mw.all_ --implicit-check-not=mw.reduce_scatter --implicit-check-not=mw.local_slice

// CHECK-DAG: mw.all_reduce sum %{{.*}} @mesh {"x", "y"}
// CHECK-DAG: mw.reduce_scatter sum %{{.*}} @mesh [{"x", "y"}, {}]

mw.mesh @mesh = <["x"=2, "y"=2]>
#pending = #mw.sharding<@mesh, [{}, {}], unreduced={"x", "y"}>

func.func @main(%a: tensor<4x4xf32> {mw.sharding = #pending}, %b: tensor<4x4xf32> {mw.sharding = #pending})
    -> (tensor<4x4xf32> {mw.sharding = #mw.sharding<@mesh, [{}, {}]>},
        tensor<4x4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x", "y"}, {}]>}) {
  return %a, %b : tensor<4x4xf32>, tensor<4x4xf32>
}
