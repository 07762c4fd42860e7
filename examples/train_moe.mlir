// A top-2 mixture of eight experts beside a shared one, trained by gradient
// descent to map random tokens to random targets:
//
//   mw-run examples/train_moe.mlir --steps 20 --check
//
// Only the sizes in the next line depend on the layout. Try `dp=2, tp=2`,
// `ep=4`, `dp=2, tp=2, ep=2` or `dp=2, tp=3, ep=2`.

mw.mesh @mesh = <topology dp=2, tp=2, ep=4>

#batch = #mw.sharding<@mesh, [{"dp"}, {}]>
#experts = #mw.sharding<@mesh, [{"ep"}, {}, {}]>

!tokens = tensor<24x16xf32>
!scores = tensor<24x8xf32>
!rows = tensor<192x16xf32>  // 24 tokens x 2 choices x up to 4 peers
!router = tensor<16x8xf32>
!matrix = tensor<16x16xf32>
!matrices = tensor<8x16x16xf32>

func.func @main(
    %x: !tokens {mw.name = "x", mw.sharding = #batch},
    %target: !tokens {mw.name = "target", mw.sharding = #batch},
    %router: !router {mw.name = "router", mw.param, mw.sharding = #mw.sharding<@mesh, [{}, {}]>},
    %up: !matrices {mw.name = "up", mw.param, mw.sharding = #experts},
    %down: !matrices {mw.name = "down", mw.param, mw.sharding = #experts},
    %shared: !matrix {mw.name = "shared", mw.param, mw.sharding = #mw.sharding<@mesh, [{}, {"tp"}]>})
    -> tensor<f32> {
  %noScores = arith.constant dense<0.0> : !scores
  %logits = linalg.matmul ins(%x, %router : !tokens, !router) outs(%noScores : !scores) -> !scores
  %scores = linalg.softmax dimension(1) ins(%logits : !scores) outs(%noScores : !scores) -> !scores
  %weights, %ids = mw.moe.top_k %scores : !scores -> tensor<24x2xf32>, tensor<24x2xi32>

  %sent = mw.moe.dispatch_start %x, %ids, %weights experts 8 over @mesh {"ep"} replicas {"expert_dp"}
      : !tokens, tensor<24x2xi32>, tensor<24x2xf32>
  // The shared expert works while the tokens travel.
  %zeros = arith.constant dense<0.0> : !tokens
  %common = linalg.matmul ins(%x, %shared : !tokens, !matrix) outs(%zeros : !tokens) -> !tokens
  %rows, %routing = mw.moe.dispatch_finish %sent : !rows

  %hidden = mw.moe.grouped_matmul %rows, %up by %routing : !rows, !matrices -> !rows
  %active = math.tanh %hidden : !rows
  %outputs = mw.moe.grouped_matmul %active, %down by %routing : !rows, !matrices -> !rows
  %returning = mw.moe.combine_start %outputs by %routing : !rows
  %routed = mw.moe.combine_finish %returning : !tokens

  %y = arith.addf %routed, %common : !tokens
  %error = arith.subf %y, %target : !tokens
  %squares = arith.mulf %error, %error : !tokens
  %zero = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.reduce { arith.addf } ins(%squares : !tokens) outs(%zero : tensor<f32>) dimensions = [0, 1]
  %count = arith.constant dense<384.0> : tensor<f32>
  %loss = arith.divf %sum, %count : tensor<f32>
  return %loss : tensor<f32>
}

func.func @update(%router: !router, %up: !matrices, %down: !matrices, %shared: !matrix,
                  %dRouter: !router, %dUp: !matrices, %dDown: !matrices, %dShared: !matrix)
    -> (!router, !matrices, !matrices, !matrix) {
  %routerRate = arith.constant dense<-1.0> : !router
  %expertRate = arith.constant dense<-4.0> : !matrices
  %sharedRate = arith.constant dense<-4.0> : !matrix
  %0 = math.fma %routerRate, %dRouter, %router : !router
  %1 = math.fma %expertRate, %dUp, %up : !matrices
  %2 = math.fma %expertRate, %dDown, %down : !matrices
  %3 = math.fma %sharedRate, %dShared, %shared : !matrix
  return %0, %1, %2, %3 : !router, !matrices, !matrices, !matrix
}
