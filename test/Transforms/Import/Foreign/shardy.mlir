// RUN: mw-opt %s --mw-import | FileCheck %s
// RUN: mw-run %s --check
// RUN: not mw-opt %s --mw-pipeline=grad -o /dev/null 2>&1 | FileCheck %s --check-prefix=GRAD

// CHECK: module {
// CHECK-NEXT: mw.mesh @mesh = <["x"=2, "y"=2]>
// CHECK-NOT: empty_mesh
// CHECK: func.func @main(
// CHECK-SAME: %[[X:.*]]: tensor<8x4xf32> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>},
// CHECK-SAME: %{{.*}}: tensor<2xui32>) -> tensor<f32> attributes {mw.imported}
// CHECK-NEXT: %[[A:.*]] = mw.sharding_constraint %[[X]] <@mesh, [{"x"}, {"y", ?}]>
// CHECK-NEXT: %[[B:.*]] = mw.reshard %[[A]] <@mesh, [{"y"}, {}]>
// CHECK-NEXT: %[[C:.*]] = math.sin %[[B]] : tensor
// CHECK-NEXT: mw.sharding_constraint %[[C]] <@mesh, [{}, {"x"}]>
// CHECK-NOT: sdy

// GRAD: error: cannot differentiate @main: a framework has lowered it
module attributes {mhlo.num_partitions = 4 : i32} {
  sdy.mesh @mesh = <["x"=2, "y"=2]> {stablehlo.mesh = {}}
  "sdy.mesh"() <{mesh = #sdy.mesh<[]>, sym_name = "empty_mesh"}> : () -> ()
  func.func @main(%x: tensor<8x4xf32> {mw.param, sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>},
                  %key: tensor<2xui32> {sdy.sharding = #sdy.sharding<@empty_mesh, [{}]>}) -> tensor<f32> {
    %k = sdy.sharding_constraint %key <@empty_mesh, [{}]> : tensor<2xui32>
    %a = sdy.sharding_constraint %x <@mesh, [{"x"}, {"y", ?}]> : tensor<8x4xf32>
    %b = "sdy.reshard"(%a) <{sharding = #sdy.sharding<@mesh, [{"y"}, {}]>}> : (tensor<8x4xf32>) -> tensor<8x4xf32>
    %c = math.sin %b {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{}, {"x"}]>]>} : tensor<8x4xf32>
    %zero = arith.constant dense<0.0> : tensor<f32>
    %sum = linalg.reduce { arith.addf } ins(%c : tensor<8x4xf32>) outs(%zero : tensor<f32>) dimensions = [0, 1]
    return %sum : tensor<f32>
  }
}
