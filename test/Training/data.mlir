// RUN: rm -rf %t && mkdir %t && cd %t && %python %S/Inputs/batches.py . > cycled
// RUN: head -n 5 cycled > expected
// RUN: mw-run %s --steps 5 --check --emit model
// DEFINE: %{train} = mw-launch model --inputs start.safetensors

// A file of steps, a file for each step, and a mix of both give NumPy's losses.
// RUN: %{train} --data all.safetensors | diff - expected
// RUN: %{train} --data each | diff - expected
// RUN: %{train} --data mixed | diff - expected
// RUN: %{train} --data each --steps 7 --cycle | diff - cycled
// RUN: %{train} --data mixed --check | grep "check passed"
// RUN: %if mpi %{ %{train} --data mixed --backend=mpi | diff - expected %}
// RUN: %if cuda %{ %mock-gpu mw-run %s --backend=nccl --steps 5 --inputs start.safetensors --data mixed | diff - expected %}

// A run goes on at the right batch, from an output and from a checkpoint.
// RUN: %{train} --data each --steps 2 --output two.safetensors > resumed
// RUN: mw-launch model --data each --steps 1 --inputs two.safetensors --save three >> resumed
// RUN: mw-ckpt reshard three -o moved --tp 1
// RUN: mw-launch model --data each --steps 1 --load moved --save four >> resumed
// RUN: mw-launch model --data each --steps 3 --load four --cycle >> resumed
// RUN: diff resumed cycled
// RUN: not mw-launch model --data each --load four 2>&1 | grep "each holds 5 batch(es), too few for 5 step(s) after the first 4"
// RUN: not mw-launch model --load four 2>&1 | grep "'x' is not in four.* pass --data or --inputs again"
// RUN: not mw-launch model --inputs two.safetensors 2>&1 | grep "has no tensor 'x'.* had --data"

// New data has a count of its own, beside that of the steps.
// RUN: mw-launch model --data each --steps 1 --load four --first-batch 0 --save five | grep "step 5:"
// RUN: grep '"next_batch": 1,' five/checkpoint_metadata.json

// Dynamic extents may differ from step to step.
// RUN: sed 's/tensor<4x/tensor<?x/; s/\[{"dp"}, /[{}, /' %s | mw-run - --steps 3 --data ragged --check | grep "check passed"

// RUN: not %{train} --data each --steps 6 2>&1 | grep "too few for 6 step(s); --cycle"
// RUN: not mw-launch model --data misspelt.safetensors 2>&1 | grep "data.mlir:.* 'y' is not in the data"
// RUN: mw-launch model --data misspelt.safetensors --random-inputs 2>&1 | grep "warning: .* such as 'Y'"
// RUN: not %{train} --data uneven.safetensors 2>&1 | grep "'y' in uneven.safetensors holds 4 step(s), but 'x' holds 5"
// RUN: not %{train} --data wide.safetensors 2>&1 | grep "is a tensor<5x4x3xf64>, but the program takes a tensor<4x3xf32>"
// RUN: not %{train} --data trained.safetensors 2>&1 | grep "'w' is trained"
// RUN: not %{train} --data gap --steps 1 2>&1 | grep "gap/2.safetensors has no tensor 'y'"
// RUN: not %{train} --data late --steps 1 2>&1 | grep "late/2.safetensors has the tensor 'y', but"
// RUN: not %{train} --data model 2>&1 | grep "the folder has no .safetensors file"
// RUN: not %{train} --data each --output each/out.safetensors 2>&1 | grep "names a part of --data"
// RUN: not %{train} --data all.safetensors --output ./all.safetensors 2>&1 | grep "names a part of --data"
// RUN: not %{train} --cycle 2>&1 | grep "need --data"
// RUN: not mw-run %s --data each 2>&1 | grep "needs a program that trains"

mw.mesh @mesh = <["dp"=2, "tp"=2]>

!x = tensor<4x3xf32>
!y = tensor<4xf32>
!w = tensor<3xf32>

func.func @main(
    %x: !x {mw.name = "x", mw.sharding = #mw.sharding<@mesh, [{"dp"}, {"tp"}]>},
    %y: !y {mw.name = "y"}, %w: !w {mw.name = "w", mw.param}) -> tensor<f32> {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>,
                       affine_map<(i, j) -> (j)>, affine_map<(i, j) -> ()>],
      iterator_types = ["reduction", "reduction"]}
      ins(%x, %y, %w : !x, !y, !w) outs(%zero : tensor<f32>) {
  ^bb0(%a: f32, %b: f32, %c: f32, %sum: f32):
    %ab = arith.mulf %a, %b : f32
    %abc = arith.mulf %ab, %c : f32
    %next = arith.addf %sum, %abc : f32
    linalg.yield %next : f32
  } -> tensor<f32>
  return %loss : tensor<f32>
}

func.func @update(%w: !w, %gradient: !w) -> !w {
  %rate = arith.constant dense<-0.125> : !w
  %new = math.fma %rate, %gradient, %w : !w
  return %new : !w
}
