// loss = sum(w * v) with v = [1, 2, 3, 4] split over two devices, so dw is 10.
// RUN: mw-opt %s --mw-pipeline -o %t.right.mlir
// RUN: mw-run %t.right.mlir --grad --check --print | FileCheck %s --check-prefix=RIGHT
// RIGHT: result1: tensor<f32> = 10{{$}}

// An action over no axes does nothing, so this takes the only one out.
// RUN: sed -E 's/(identity_fwd_allreduce_bwd .* @mesh) \{"x"\}/\1 {}/' %t.right.mlir > %t.wrong.mlir

// The forward pass does not miss it.
// RUN: mw-run %t.wrong.mlir --check

// Each device now finds only its own part, 1 + 2 or 3 + 4.
// RUN: mw-run %t.wrong.mlir --grad --no-verify --print | FileCheck %s --check-prefix=WRONG
// RUN: not mw-run %t.wrong.mlir --grad --no-verify --check 2>&1 | FileCheck %s --check-prefix=DIFFER
// WRONG: result1: tensor<f32> = 3{{$}}
// DIFFER: error: result1: {{.*}}3{{.*}}7

// The verifier says so without a run, in the pipeline and in mw-run alike.
// RUN: not mw-opt %t.wrong.mlir --mw-pipeline=grad 2>&1 | FileCheck %s --check-prefix=SAID
// RUN: not mw-run %t.wrong.mlir --grad 2>&1 | FileCheck %s --check-prefix=SAID
// SAID: error: {{.*}} needs 'mw.identity_fwd_allreduce_bwd' over {"x"} on a replicated operand
// SAID: note: argument 0 is replicated along {"x"} and needs a gradient
// SAID: note: the result of this 'mw.local_slice' differs along {"x"}

mw.mesh @mesh = <["x"=2]>

func.func @main(%w: tensor<f32> {mw.param}) -> tensor<f32> {
  %values = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %v = mw.reshard %values <@mesh, [{"x"}]> : tensor<4xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.generic {
      indexing_maps = [affine_map<(i) -> ()>, affine_map<(i) -> (i)>, affine_map<(i) -> ()>],
      iterator_types = ["reduction"]}
      ins(%w, %v : tensor<f32>, tensor<4xf32>) outs(%zero : tensor<f32>) {
  ^bb0(%weight: f32, %value: f32, %sum: f32):
    %next = math.fma %weight, %value, %sum : f32
    linalg.yield %next : f32
  } -> tensor<f32>
  return %loss : tensor<f32>
}
