// Data, tensor, expert and both kinds of sequence parallelism at once, in a layer
// that the backward pass computes again.

// RUN: mw-opt %s --mw-pipeline=sequence-parallel | FileCheck %s
// CHECK: mw.all_to_all {{.*}} split [{"ulysses"}
// CHECK: mw.permute {{.*}} {"cp"} to {"cp"}
// CHECK: mw.ragged_all_to_all {{.*}} @mesh {"ulysses", "tp"}
// RUN: mw-run %s --sequence-parallel --steps 2 --check 2>&1 | FileCheck %s --check-prefix=SAME --implicit-check-not=warning
// SAME: check passed

mw.mesh @mesh = <topology dp=2, cp=2, ulysses=2, tp=2, ep=4>

!heads = tensor<2x8x4x2xf64>
!scores = tensor<2x4x8x8xf64>
!tokens = tensor<16x8xf64>
!experts = tensor<8x8x8xf64>

func.func @main(%x: !heads {mw.param, mw.sharding = #mw.sharding<@mesh, [{"dp"}, {"unified"}, {"tp"}, {}]>},
                %experts: !experts {mw.param}) -> tensor<f64> {
  %y = mw.recompute -> !tokens {
    %noScores = arith.constant dense<0.0> : !scores
    %scores = linalg.contract indexing_maps = [affine_map<(b, h, q, k, d) -> (b, q, h, d)>,
        affine_map<(b, h, q, k, d) -> (b, k, h, d)>, affine_map<(b, h, q, k, d) -> (b, h, q, k)>]
        ins(%x, %x : !heads, !heads) outs(%noScores : !scores) -> !scores
    %shares = linalg.softmax dimension(3) ins(%scores : !scores) outs(%noScores : !scores) -> !scores
    %zeros = arith.constant dense<0.0> : !heads
    %mixed = linalg.contract indexing_maps = [affine_map<(b, h, q, k, d) -> (b, h, q, k)>,
        affine_map<(b, h, q, k, d) -> (b, k, h, d)>, affine_map<(b, h, q, k, d) -> (b, q, h, d)>]
        ins(%shares, %x : !scores, !heads) outs(%zeros : !heads) -> !heads

    %tokens = tensor.collapse_shape %mixed [[0, 1], [2, 3]] : !heads into !tokens
    %weights, %ids = mw.moe.top_k %tokens : !tokens -> tensor<16x2xf64>, tensor<16x2xi32>
    %0 = mw.moe.dispatch_start %tokens, %ids, %weights experts 8 over @mesh {"ep"} replicas {"expert_dp"}
        : !tokens, tensor<16x2xi32>, tensor<16x2xf64>
    %rows, %1 = mw.moe.dispatch_finish %0 : tensor<128x8xf64>
    %outputs = mw.moe.grouped_matmul %rows, %experts by %1 : tensor<128x8xf64>, !experts -> tensor<128x8xf64>
    %2 = mw.moe.combine_start %outputs by %1 : tensor<128x8xf64>
    %routed = mw.moe.combine_finish %2 : !tokens
    mw.yield %routed : !tokens
  }
  %squares = arith.mulf %y, %y : !tokens
  %zero = arith.constant dense<0.0> : tensor<f64>
  %loss = linalg.reduce { arith.addf } ins(%squares : !tokens) outs(%zero : tensor<f64>) dimensions = [0, 1]
  return %loss : tensor<f64>
}

func.func @update(%x: !heads, %experts: !experts, %dX: !heads, %dExperts: !experts) -> (!heads, !experts) {
  %0 = arith.subf %x, %dX : !heads
  %1 = arith.subf %experts, %dExperts : !experts
  return %0, %1 : !heads, !experts
}
