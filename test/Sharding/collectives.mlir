// Groups name the devices of a collective, even where they cut across axes.
// RUN: %tensor-files %t arg0:I32:6:0,1,2,3,4,5
// RUN: mw-run %s --inputs %t --print | FileCheck %s
// CHECK: result0: tensor<6xi32> = [1, 1, 5, 5, 9, 9]
// CHECK: result1: tensor<6xi32> = [3, 3, 3, 12, 12, 12]
// CHECK: result2: tensor<6xi32> = [0, 1, 2, 3, 4, 5]

mw.mesh @mesh = <topology dp=2, tp=3, ep=2>
#each = #mw.sharding<@mesh, [{"world"}]>

func.func @main(%rank: tensor<1xi32> {mw.sharding = #each})
    -> (tensor<1xi32> {mw.sharding = #each}, tensor<1xi32> {mw.sharding = #each}, tensor<1xi32> {mw.sharding = #each})
    attributes {mw.partitioned = @mesh} {
  %ep = mw.all_reduce sum %rank @mesh {"ep"} : tensor<1xi32>
  %tp = mw.all_reduce sum %rank @mesh {"tp"} : tensor<1xi32>
  %alone = mw.all_reduce sum %rank @mesh {"cp"} : tensor<1xi32>
  return %ep, %tp, %alone : tensor<1xi32>, tensor<1xi32>, tensor<1xi32>
}
