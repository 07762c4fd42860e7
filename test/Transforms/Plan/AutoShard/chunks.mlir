// The uses of the two chunks would each like another layout, but the argument has only one, and must be split.
// DEFINE: %{machine} = machine=%S/Inputs/slow.json
// RUN: mw-opt %s --mw-prepare --mw-auto-shard="%{machine} parameter-limit=1024" -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: mw-opt %t.mlir --mw-pipeline=%{machine} --mw-report=file=%t.json -o /dev/null
// RUN: %python %S/Inputs/check_estimate.py %t.json
// RUN: mw-run %t.mlir --check

// CHECK: %arg0: tensor<16x16xf32> {{.*}}index = 0{{[^#]*}}#mw.sharding<[[LAYOUT:[^>]*]]>
// CHECK-SAME: %arg1: tensor<16x16xf32> {{[^#]*}}#mw.sharding<[[LAYOUT]]>

mw.mesh @mesh = <["x"=2]>
!t = tensor<16x16xf32>

func.func @main(%w: tensor<16x32xf32> {mw.chunks = {dim = 1, sizes = [16, 16]}, mw.param})
    -> (!t {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>}, !t {mw.sharding = #mw.sharding<@mesh, [{}, {"x"}]>}) {
  %0 = tensor.extract_slice %w[0, 0] [16, 16] [1, 1] : tensor<16x32xf32> to !t
  %1 = tensor.extract_slice %w[0, 16] [16, 16] [1, 1] : tensor<16x32xf32> to !t
  return %0, %1 : !t, !t
}
