// RUN: mw-opt %s --split-input-file --verify-diagnostics --mw-fuse-chunks

// expected-error @+1 {{'mw.chunks' must be like {dim = 1, sizes = [64, 64, 64]}, not [4, 4]}}
func.func private @main(tensor<8xf32> {mw.chunks = [4, 4]})

// -----

// expected-error @+1 {{the chunks add up to 7, but dimension 0 has extent 8}}
func.func private @main(tensor<8xf32> {mw.chunks = {dim = 0, sizes = [4, 3]}})

// -----

// expected-error @+1 {{a chunk's size must be positive, not 0}}
func.func private @main() -> (tensor<8xf32> {mw.chunks = {dim = 0, sizes = [8, 0]}})

// -----

// expected-error @+1 {{a tensor of rank 1 has no dimension 1}}
func.func private @main(tensor<8xf32> {mw.chunks = {dim = 1, sizes = [4, 4]}})

// -----

// expected-error @+1 {{dimension 0 must be static}}
func.func private @main(tensor<?xf32> {mw.chunks = {dim = 0, sizes = [4, 4]}})

// -----

// expected-error @+1 {{'mw.chunks' needs a ranked tensor}}
func.func private @main(f32 {mw.chunks = {dim = 0, sizes = [1]}})

// -----

// expected-error @+1 {{all chunks must be consecutive and alike, but chunk 1 is not}}
func.func private @main(tensor<4xf32> {mw.chunks = {dim = 0, index = 0, sizes = [4, 4]}})

// -----

mw.mesh @mesh = <["x"=2]>
// expected-error @+1 {{argument 1 of @main must be a tensor that is sharded like argument 0}}
func.func @main(
    %q: tensor<4xf32> {mw.chunks = {dim = 0, index = 0, sizes = [4, 4]}, mw.sharding = #mw.sharding<@mesh, [{"x"}]>},
    %k: tensor<4xf32> {mw.chunks = {dim = 0, index = 1, sizes = [4, 4]}}) {
  return
}
