// Each case must match one device, and finite differences.
// RUN: %check-gradients %s %t

// Tokens that do not divide, two copies of the experts, and matrices that "tp"
// splits too. Rows with no slot are not zero after the exponential.
mw.mesh @mesh = <["dp"=2, "ep"=2, "tp"=2]>
func.func @case(%x: tensor<21x3xf64> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"dp", "ep"}, {}]>},
                %scores: tensor<21x4xf64> {mw.param},
                %up: tensor<4x3x5xf64> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"ep"}, {}, {"tp"}]>},
                %down: tensor<4x5x2xf64> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"ep"}, {"tp"}, {}]>})
    -> (tensor<21x2xf64>, tensor<144x2xf64>) {
  %weights, %ids = mw.moe.top_k %scores : tensor<21x4xf64> -> tensor<21x3xf64>, tensor<21x3xi32>
  %0 = mw.moe.dispatch_start %x, %ids, %weights experts 4 over @mesh {"ep"} replicas {"dp"}
      : tensor<21x3xf64>, tensor<21x3xi32>, tensor<21x3xf64>
  %rows, %1 = mw.moe.dispatch_finish %0 : tensor<144x3xf64>
  %hidden = mw.moe.grouped_matmul %rows, %up by %1 : tensor<144x3xf64>, tensor<4x3x5xf64> -> tensor<144x5xf64>
  %active = math.exp %hidden : tensor<144x5xf64>
  %outputs = mw.moe.grouped_matmul %active, %down by %1 : tensor<144x5xf64>, tensor<4x5x2xf64> -> tensor<144x2xf64>
  %2 = mw.moe.combine_start %outputs by %1 : tensor<144x2xf64>
  %y = mw.moe.combine_finish %2 : tensor<21x2xf64>
  return %y, %outputs : tensor<21x2xf64>, tensor<144x2xf64>
}

// -----

// A fixed capacity, while an axis that the dispatch does not name splits the tokens.
mw.mesh @mesh = <["other"=2, "ep"=3]>
func.func @case(%x: tensor<7x3xf64> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"other"}, {}]>},
                %scores: tensor<7x6xf64> {mw.param, mw.sharding = #mw.sharding<@mesh, [{"other"}, {"ep"}]>},
                %up: tensor<6x3x3xf64> {mw.param}) -> tensor<7x3xf64> {
  %weights, %ids = mw.moe.top_k %scores : tensor<7x6xf64> -> tensor<7x2xf64>, tensor<7x2xi32>
  %0 = mw.moe.dispatch_start %x, %ids, %weights experts 6 over @mesh {"ep"} capacity 7
      : tensor<7x3xf64>, tensor<7x2xi32>, tensor<7x2xf64>
  %rows, %1 = mw.moe.dispatch_finish %0 : tensor<42x3xf64>
  %active = math.exp %rows : tensor<42x3xf64>
  %outputs = mw.moe.grouped_matmul %active, %up by %1 : tensor<42x3xf64>, tensor<6x3x3xf64> -> tensor<42x3xf64>
  %2 = mw.moe.combine_start %outputs by %1 : tensor<42x3xf64>
  %y = mw.moe.combine_finish %2 : tensor<7x3xf64>
  return %y : tensor<7x3xf64>
}
