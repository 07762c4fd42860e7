// RUN: mw-run %s --check --print | tr -d '[]' | FileCheck %s
// RUN: sed 's/{"x"}, {"y"}/{"x"}, {"z"}/' %s | not mw-run - 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: sed 's/{"x"}, {"y"}/{"x"}, {"x"}/' %s | not mw-run - 2>&1 | FileCheck %s --check-prefix=TWICE
// RUN: sed 's/{"x"}, {"y"}/{"x"}, {"y"}, {}/' %s | not mw-run - 2>&1 | FileCheck %s --check-prefix=RANK

// CHECK: result0: tensor<5x4xi32> = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19{{$}}

mw.mesh @mesh = <["x"=2, "y"=3]>

func.func @main() -> tensor<5x4xi32> {
  %t = arith.constant dense<[[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11], [12, 13, 14, 15], [16, 17, 18, 19]]> : tensor<5x4xi32>
  // UNKNOWN: :[[@LINE+3]]:8: error: {{.*}} unknown axis "z"
  // TWICE: :[[@LINE+2]]:8: error: {{.*}} the axis "x" twice
  // RANK: :[[@LINE+1]]:8: error: {{.*}} has 3 dimensions, but the tensor has rank 2
  %0 = mw.reshard %t <@mesh, [{"x"}, {"y"}]> : tensor<5x4xi32>
  %1 = mw.reshard %0 <@mesh, [{}, {}]> : tensor<5x4xi32>
  return %1 : tensor<5x4xi32>
}
