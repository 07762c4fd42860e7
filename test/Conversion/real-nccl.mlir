// REQUIRES: nccl

// Lowered code declares the entry points as the C compiler does from nccl.h,
// and links against libnccl with nothing but the runtime's functions beside it.

// RUN: mw-opt %s --mw-nccl-pipeline --mw-cpu-pipeline | mlir-translate --mlir-to-llvmir -o %t.ll
// RUN: grep '^declare .* @nccl' %t.ll | sort > %t.ours
// RUN: count 9 < %t.ours
// RUN: clang %nccl_include -S -emit-llvm -Xclang -no-enable-noundef-analysis %S/Inputs/embedder.c -o - \
// RUN:   | grep '^declare .* @nccl' | sed 's/ #[0-9]*$//; s/(\.\.\.)/()/' | sort | diff - %t.ours
// RUN: clang %nccl_include -Wno-override-module -shared -fPIC -Wl,--no-undefined %t.ll %S/Inputs/embedder.c %nccl_library -o %t.so

mw.mesh @mesh = <["x"=2]>

func.func @main(%t: tensor<2x2xf32>)
    -> (tensor<4x1xf32> {mw.sharding = #mw.sharding<@mesh, [{}, {"x"}]>})
    attributes {mw.partitioned = @mesh} {
  %0 = mw.all_reduce sum %t @mesh {"x"} : tensor<2x2xf32>
  %1 = mw.all_gather %0 @mesh [{"x"}, {}] : tensor<2x2xf32> -> tensor<4x2xf32>
  %2 = mw.reduce_scatter sum %1 @mesh [{"x"}, {}] : tensor<4x2xf32> -> tensor<2x2xf32>
  %3 = mw.broadcast %2 @mesh {"x"} : tensor<2x2xf32>
  %4 = mw.permute %3 @mesh {"x"} to {"x"} shift 1 : tensor<2x2xf32>
  %5 = mw.all_to_all %4 @mesh concat [{"x"}, {}] split [{}, {"x"}] : tensor<2x2xf32> -> tensor<4x1xf32>
  return %5 : tensor<4x1xf32>
}
